//! This module says in plain words what a change of policy widens or narrows.
//!
//! The comparison errs in one direction only: a change that is not known to be harmless widens.
//! Every struct of [`Settings`] is taken apart without `..`, so a new key does not compile until
//! this module says what a change to it means.

mod changes;
mod derived;
mod forge;
mod models;
mod network;
mod rules;
mod sandbox;
mod secrets;
#[cfg(test)]
mod tests;
mod work;

use std::fmt::{self, Display};

use ringwall_rules::Comparison;
pub use ringwall_rules::Effect;

pub use self::changes::Change;
use self::changes::Changes;
use crate::policy::Policy;
use crate::settings::Settings;

/// A diff holds the changes between two policies. Those that widen come first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    changes: Vec<Change>,
}

impl Diff {
    /// Compares two policies, in time that is proportional to the number of rules.
    pub fn between(old: &Policy, new: &Policy) -> Self {
        let Comparison {
            hosts,
            services,
            secret_hosts,
            ceiling,
            blocked,
            mode,
            learn,
            private_ranges,
            setup_allow,
        } = Comparison::between(old.index(), new.index());
        // A field that is skipped, here or in a table, is a network rule that was compared above.
        let Settings {
            network,
            services: _,
            withheld_services: _,
            secrets,
            withheld: _,
            account_hosts: _,
            models,
            sandbox,
            setup,
            proof,
            work,
            forge,
            snapshot,
        } = &**new;
        let mut changes = Changes::default();
        changes.rules(&hosts);
        changes.hosts_of_gates(old, new, &hosts);
        changes.network(&old.network, network, &mode, &private_ranges);
        changes.services(old, new, &services);
        changes.models(old.models.as_ref(), models.as_ref());
        changes.secrets("the agent", &old.secrets, secrets);
        changes.rules(&secret_hosts);
        changes.sandbox(&old.sandbox, sandbox);
        changes.setup(old.setup.as_ref(), setup.as_ref(), &setup_allow);
        changes.rules(&blocked);
        changes.proof(&old.proof, proof);
        changes.work(&old.work, work);
        if old.models.is_some() {
            changes.providers_of_steps(&old.work, work);
        }
        changes.forge(&old.forge, forge);
        changes.snapshot(&old.snapshot, snapshot, &learn);
        changes.rules(&ceiling);
        changes.found.sort_by_key(|change| change.effect);
        Self { changes: changes.found }
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn widenings(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.effect == Effect::Widens)
    }

    pub fn widens(&self) -> bool {
        self.widenings().next().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }
}

/// A diff is shown with one change on each line.
impl Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.changes.iter().map(Change::to_string).collect::<Vec<_>>().join("\n"))
    }
}
