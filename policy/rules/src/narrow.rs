//! This module narrows rules to a role's share. Whatever the share says, the result allows no more
//! than the whole.

use std::collections::HashSet;

use crate::entry::{Entry, Pattern};
use crate::index::Index;
use crate::name::HostName;
use crate::rules::Rules;

/// A share says which part of a project's rules a role keeps. The default keeps all of them.
#[derive(Clone, Debug, Default)]
pub struct RoleShare {
    /// The role reaches no host outside these entries.
    pub allow: Option<Vec<Entry>>,
    /// The role is denied these names too.
    pub deny: Vec<Pattern>,
    /// The role keeps only the services with these names.
    pub services: Option<Vec<HostName>>,
    /// The role loses the rules that came from any other preset.
    pub presets: Option<Vec<String>>,
}

impl Index {
    /// Returns what is left of these rules for a role with `share`.
    pub fn narrow(&self, share: &RoleShare) -> Rules {
        let RoleShare { allow, deny, services, presets } = share;
        let mut rules = self.rules().clone();
        rules.deny.extend_from_slice(deny);
        if let Some(names) = services {
            let dropped = rules.services.extract_if(.., |service| !names.contains(&service.name));
            rules.withheld_services.extend(dropped);
        }
        if let Some(entries) = allow {
            self.keep_hosts(&mut rules, entries);
        }
        if let Some(names) = presets {
            // A preset's rule is restricted only where no other rule covers its host.
            rules.allow.retain(|rule| rule.preset.as_ref().is_none_or(|name| names.contains(name)));
        }
        rules
    }

    /// Makes `entries` the ceiling, so that they also bind what is granted, asked about or learned.
    fn keep_hosts(&self, rules: &mut Rules, entries: &[Entry]) {
        let patterns: HashSet<_> = entries.iter().map(|entry| &entry.pattern).collect();
        let overlapping = patterns.into_iter().flat_map(|pattern| self.overlapping(pattern));
        let kept: HashSet<_> = overlapping.map(|node| &node.pattern).collect();
        // A rule for another port stays, since its restrictions bind the name on every port.
        rules.allow.retain(|rule| kept.contains(&rule.entry.pattern));
        let mut ceiling: Vec<_> =
            entries.iter().flat_map(|entry| self.under_ceiling(entry)).collect();
        // Sorting makes the same rules and share always give equal results.
        ceiling.sort_unstable();
        rules.ceiling = Some(ceiling);
    }
}
