//! A flow is the account of one admitted connection. It counts the connection's bytes, charges them
//! to the upload limits, and writes the closing record.

use std::io;
use std::time::Instant;

use ringwall_policy::{Decision, Permit, Question};
use ringwall_protocol::audit::{CloseFields, Fields};

use super::cause::Cause;
use super::decision_log::{DecisionLog, Recorded};
use super::plan::Dialled;
use super::subject::Subject;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::policy::PolicyInForce;
use crate::quota::{UploadError, UploadLimits, Uploads};

/// Every flow reports to these. They stand behind one pointer, to keep an idle connection small.
pub(crate) struct Accounts {
    policy: &'static PolicyInForce,
    uploads: &'static Uploads,
    log: &'static Log,
    metrics: &'static Metrics,
    decisions: &'static DecisionLog,
}

impl Accounts {
    pub(crate) fn new(
        policy: &'static PolicyInForce,
        uploads: &'static Uploads,
        log: &'static Log,
        metrics: &'static Metrics,
        decisions: &'static DecisionLog,
    ) -> Self {
        Self { policy, uploads, log, metrics, decisions }
    }
}

/// Dropping a flow writes the connection's closing record.
pub(crate) struct Flow {
    accounts: &'static Accounts,
    permit: Permit,
    allowed_by: Recorded,
    is_from_proof: bool,
    started: Instant,
    /// The dialler sets this once it has connected.
    pub(crate) dialled: Option<Dialled>,
    /// The limits are found at the first write, and again after each change of policy.
    limits: Option<UploadLimits>,
    pub(crate) sent: u64,
    pub(crate) received: u64,
    error: Option<Box<str>>,
}

impl Flow {
    pub(super) fn new(
        accounts: &'static Accounts,
        permit: Permit,
        allowed_by: Recorded,
        is_from_proof: bool,
    ) -> Self {
        Self {
            accounts,
            permit,
            allowed_by,
            is_from_proof,
            started: Instant::now(),
            dialled: None,
            limits: None,
            sent: 0,
            received: 0,
            error: None,
        }
    }

    pub(crate) fn permit(&self) -> &Permit {
        &self.permit
    }

    /// Takes `count` bytes from the upload limits. Call it before the bytes are sent.
    pub(crate) fn charge(&mut self, count: usize) -> io::Result<()> {
        let uploads = self.accounts.uploads;
        let charged = match self.limits.as_ref().filter(|limits| limits.is_current(uploads)) {
            Some(limits) => limits.charge(count),
            None => self.find_limits().and_then(|limits| self.limits.insert(limits).charge(count)),
        };
        charged.map_err(|error| {
            let cause = Cause::from(error);
            self.fail(&cause);
            let refused = self.accounts.decisions.refuse(Subject::of(self.permit.target()), cause);
            io::Error::new(io::ErrorKind::QuotaExceeded, refused.explanation)
        })
    }

    /// Finds the limits that the policy in force sets for this target.
    fn find_limits(&self) -> Result<UploadLimits, UploadError> {
        let loaded = self.accounts.policy.borrow();
        match loaded.policy.decide(Question::Connection(self.permit.target())) {
            Decision::Allow(renewed) => self.accounts.uploads.limits(&loaded.policy, &renewed),
            _ => self.accounts.uploads.limits(&loaded.policy, &self.permit),
        }
    }

    /// Says whether the policy in force still allows this connection, at the address it has.
    pub(crate) fn is_still_allowed(&self) -> bool {
        let question = Question::Connection(self.permit.target());
        let vetted = self.dialled.and_then(Dialled::vetted);
        self.accounts.policy.still_allows(question, &self.permit, vetted)
    }

    /// Returns a future that ends when [`Self::is_still_allowed`] no longer holds.
    pub(crate) fn revoked(&self) -> impl Future<Output = ()> + use<> {
        let policy = self.accounts.policy;
        let permit = self.permit.clone();
        let vetted = self.dialled.and_then(Dialled::vetted);
        async move { policy.revoked(Question::Connection(permit.target()), &permit, vetted).await }
    }

    /// Notes why the connection ended early. Only the first reason is kept.
    pub(crate) fn fail(&mut self, error: &dyn std::fmt::Display) {
        self.error.get_or_insert_with(|| error.to_string().into());
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.accounts.metrics.sent.inc_by(self.sent);
        self.accounts.metrics.received.inc_by(self.received);
        self.accounts.log.note(Fields::Close(CloseFields {
            target: self.permit.target().to_string(),
            proof: self.is_from_proof,
            address: self.dialled.and_then(Dialled::address),
            error: self.error.take().map(String::from),
            of: self.allowed_by.seq(),
            bytes_sent: self.sent,
            bytes_received: self.received,
            duration_ms: self.started.elapsed().as_millis() as u64,
        }));
    }
}
