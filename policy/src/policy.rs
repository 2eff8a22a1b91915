//! This module joins a policy's settings to the index that decides by them.

use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use ringwall_rules::{
    Decision, Entry, HostName, Index, LookupPermit, Permit, Question, Rule, Unfit, VettedAddr,
};

use crate::settings::Settings;

/// A policy is a valid set of [`Settings`] that is ready to decide.
///
/// It dereferences to its settings for reading only, so they cannot drift from its index. The
/// default is the policy of a project with no file, which allows nothing.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) settings: Settings,
    pub(crate) index: Index,
}

impl Policy {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { index: Index::new(settings.rules()), settings }
    }

    /// Returns the index of this policy's network rules.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Decides whether a connection may be made, or a request sent.
    pub fn decide(&self, question: Question<'_>) -> Decision {
        self.index.decide(question)
    }

    /// Decides whether a DNS look-up of `host` is given an address.
    pub fn decide_lookup(&self, host: &HostName) -> Decision<LookupPermit> {
        self.index.decide_lookup(host)
    }

    /// Checks an address that the permit's name resolved to, as [`Index::vet`] does.
    pub fn vet(&self, permit: &Permit, ip: IpAddr, nearby: &[IpAddr]) -> Result<VettedAddr, Unfit> {
        self.index.vet(permit, ip, nearby)
    }

    /// Returns the allow entries, cut down to the ceiling and without those that are denied whole.
    pub fn allowed_entries(&self) -> Vec<Entry> {
        self.index.allowed_entries()
    }

    /// Returns this policy with more plain allow entries. Deny entries, restrictions and the
    /// ceiling bind those too.
    pub fn with_grants(&self, grants: impl IntoIterator<Item = Entry>) -> Self {
        let mut settings = self.settings.clone();
        settings.network.allow.extend(grants.into_iter().map(|entry| Arc::new(Rule::plain(entry))));
        Self::new(settings)
    }

    /// Returns this policy with the hosts of `setup_allow`, so that it allows all that any of the
    /// project's sandboxes reaches.
    pub fn with_setup_hosts(&self) -> Self {
        let setup = self.setup.iter().filter(|_| !self.snapshot.setup);
        self.with_grants(setup.flat_map(|setup| &setup.allow).cloned())
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Settings::default())
    }
}

impl Deref for Policy {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}
