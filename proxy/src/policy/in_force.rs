//! Shares the policy in force with every task, and tells live connections when it changes.

use std::net::SocketAddr;
use std::sync::Arc;

use ringwall_policy::{Decision, Permit, Question};
use tokio::sync::watch;

use super::load::LoadedPolicy;

/// A connection or request that is cut by a change of policy gets this error.
pub(crate) const REVOKED: &str = "the policy changed and no longer allows it";

/// The holder of this is woken by each change of policy.
pub(crate) type PolicyChanges = watch::Receiver<Arc<LoadedPolicy>>;

/// Any part of the proxy can read the policy through this. Only this folder can replace it.
pub(crate) struct PolicyInForce(watch::Sender<Arc<LoadedPolicy>>);

impl PolicyInForce {
    pub(crate) fn new(loaded: LoadedPolicy) -> Self {
        Self(watch::Sender::new(Arc::new(loaded)))
    }

    /// Lends the policy for a moment. Use [`Self::get`] to keep it across an `await`.
    pub(crate) fn borrow(&self) -> watch::Ref<'_, Arc<LoadedPolicy>> {
        self.0.borrow()
    }

    pub(crate) fn get(&self) -> Arc<LoadedPolicy> {
        self.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> PolicyChanges {
        self.0.subscribe()
    }

    pub(super) fn replace(&self, loaded: LoadedPolicy) {
        self.0.send_replace(Arc::new(loaded));
    }

    /// Says whether what `permit` allowed may go on. All of these must hold:
    ///
    /// - The policy still allows `question`, and by the same route.
    /// - A connection that passes through untouched has not become one that must be inspected.
    /// - The `vetted` address that was dialled, if there is one, may still be dialled.
    pub(crate) fn still_allows(
        &self,
        question: Question<'_>,
        permit: &Permit,
        vetted: Option<SocketAddr>,
    ) -> bool {
        let loaded = self.borrow();
        let Decision::Allow(renewed) = loaded.policy.decide(question) else { return false };
        let escapes_inspection = renewed.is_inspected()
            && !permit.is_inspected()
            && !matches!(question, Question::Request { .. });
        renewed.route() == permit.route()
            && !escapes_inspection
            && vetted.is_none_or(|address| loaded.policy.vet(&renewed, address.ip(), &[]).is_ok())
    }

    /// Waits until [`Self::still_allows`] no longer holds.
    pub(crate) async fn revoked(
        &self,
        question: Question<'_>,
        permit: &Permit,
        vetted: Option<SocketAddr>,
    ) {
        let mut changes = self.subscribe();
        while self.still_allows(question, permit, vetted) && changes.changed().await.is_ok() {}
    }
}
