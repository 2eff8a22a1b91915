//! This module compares the sandboxes that are derived from the project's.
//!
//! A role's share follows the project's own decisions, so it cannot widen unless they do. But the
//! gates lack the models' presets, and setup has hosts of its own. A change that gives the
//! project's sandbox nothing can give those two more.

use std::collections::HashSet;

use ringwall_rules::{Comparison, Effect, Entry, Index, RoleShare, RuleChange};

use super::changes::Changes;
use crate::policy::Policy;
use crate::presets;

impl Changes {
    /// Notes the hosts that are new to the gates. `of_project` holds the changes to the project's
    /// hosts, which are not repeated.
    pub(super) fn hosts_of_gates(&mut self, old: &Policy, new: &Policy, of_project: &[RuleChange]) {
        if new.work.gates.is_empty() {
            return;
        }
        let share = RoleShare { presets: Some(presets::of_gates()), ..RoleShare::default() };
        let [old, new] = [old, new].map(|policy| Index::new(policy.index().narrow(&share)));
        let of_gates = Comparison::between(&old, &new).hosts;
        let shown: HashSet<_> = newly_allowed(of_project).collect();
        for entry in newly_allowed(&of_gates).filter(|entry| !shown.contains(entry)) {
            let text = format!("allows {entry} to the gates too, which a model's preset does not");
            self.note(Effect::Widens, "network.allow", text);
        }
    }

    /// Notes the changes to services. `of_project` holds them as the project's sandbox meets them,
    /// but a service that is removed may also uncover a host that only setup is allowed.
    pub(super) fn services(&mut self, old: &Policy, new: &Policy, of_project: &[RuleChange]) {
        if of_project.is_empty() {
            return;
        }
        let [old, new] = [old, new].map(Policy::with_setup_hosts);
        self.rules(&Comparison::between(old.index(), new.index()).services);
    }
}

fn newly_allowed<'a>(changes: &[RuleChange<'a>]) -> impl Iterator<Item = &'a Entry> {
    changes.iter().filter_map(|change| match change {
        RuleChange::Allowed { rule, .. } => Some(&rule.entry),
        _ => None,
    })
}
