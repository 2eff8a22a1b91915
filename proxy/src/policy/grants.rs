//! Keeps the grants that a person has given to this sandbox. They are saved, so they outlive a
//! restart.

use std::io;
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use ringwall_policy::Entry;
use serde::{Deserialize, Serialize};

use super::load::LoadedPolicy;
use crate::state::StateFolder;

const FILE: &str = "grants.json";

pub(crate) struct Grants {
    state: &'static StateFolder,
    grants: Vec<Grant>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) entry: String,
    /// Without an end time, the grant lasts until the sandbox ends.
    until: Option<Timestamp>,
}

impl Grant {
    pub(super) fn has_expired(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

impl Grants {
    pub(crate) fn open(state: &'static StateFolder) -> anyhow::Result<Self> {
        let saved = state.read(FILE)?.map(|text| serde_json::from_str(&text));
        Ok(Self { state, grants: saved.transpose().context(FILE)?.unwrap_or_default() })
    }

    /// Returns the policy of `file` with the grants that have not expired.
    pub(crate) fn apply_to(&self, file: &LoadedPolicy) -> LoadedPolicy {
        let now = Timestamp::now();
        let live = self.grants.iter().filter(|grant| !grant.has_expired(now));
        let entries: Vec<Entry> = live.filter_map(|grant| grant.entry.parse().ok()).collect();
        if entries.is_empty() {
            return file.clone();
        }
        LoadedPolicy { policy: Arc::new(file.policy.with_grants(entries)), ..file.clone() }
    }

    /// Adds a grant, in place of any earlier one for the same entry.
    pub(super) fn insert(&mut self, entry: &Entry, until: Option<Timestamp>) {
        let entry = entry.to_string();
        self.grants.retain(|grant| grant.entry != entry);
        self.grants.push(Grant { entry, until });
    }

    /// Removes and returns the grants for which `has_ended` holds.
    pub(super) fn remove(&mut self, has_ended: impl Fn(&Grant) -> bool) -> Vec<Grant> {
        self.grants.extract_if(.., |grant| has_ended(grant)).collect()
    }

    pub(super) fn save(&self) -> io::Result<()> {
        self.state.write(FILE, &serde_json::to_vec(&self.grants)?, 0o600)
    }
}
