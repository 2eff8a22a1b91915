//! This module compares allow entries, deny entries and the restrictions on names.
//!
//! Every name behaves as the most specific pattern of either policy that matches it. So comparing
//! what binds each of those patterns compares every name.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::change::{RequestsOf, RuleChange, UploadLimitChange};
use crate::entry::{Entry, Pattern};
use crate::index::{Allowance, Covering, Index};

/// This holds what binds one pattern in the old rules and in the new ones.
struct Compared<'a> {
    pattern: &'a Pattern,
    old: Covering<'a>,
    new: Covering<'a>,
}

pub(super) fn compare<'a>(old: &'a Index, new: &'a Index) -> Vec<RuleChange<'a>> {
    let patterns: BTreeSet<_> = old.listed_patterns().chain(new.listed_patterns()).collect();
    let mut changes = Vec::new();
    let mut reached = Vec::new();
    for pattern in patterns {
        let compared = Compared { pattern, old: old.covering(pattern), new: new.covering(pattern) };
        compared.allowances(&mut changes);
        changes.extend(compared.denial());
        // A restriction on names that cannot be reached restricts nothing.
        if compared.new.may_be_reached() {
            reached.push(compared);
        }
    }
    let mut seen_requests = HashSet::new();
    for compared in &reached {
        changes.extend(compared.inspection());
        changes.extend(compared.records());
        changes.extend(compared.requests(&mut seen_requests));
    }
    compare_upload_limits(&reached, &mut changes);
    changes
}

/// A host with a secret refuses other people's credentials, and that ends with its last secret.
pub(super) fn compare_secret_hosts<'a>(old: &'a Index, new: &Index) -> Vec<RuleChange<'a>> {
    let mut freed: Vec<_> = old.rules().secret_hosts.iter().collect();
    freed.retain(|host| !new.covering(host).has_secret());
    if freed.is_empty() {
        return Vec::new();
    }
    let reached = new.listed_patterns().filter(|pattern| new.covering(pattern).may_be_reached());
    let above_reached: HashSet<_> = reached.flat_map(|pattern| pattern.name().parents()).collect();
    freed.retain(|host| {
        new.covering(host).may_be_reached()
            || matches!(host, Pattern::Below(name) if above_reached.contains(name.as_str()))
    });
    freed.into_iter().map(RuleChange::AnyCredentialAllowed).collect()
}

impl<'a> Compared<'a> {
    fn allowances(&self, changes: &mut Vec<RuleChange<'a>>) {
        let old = self.old.own(self.pattern);
        let new = self.new.own(self.pattern);
        for allowance in new.iter().flat_map(|node| &node.allowances) {
            let entry = &allowance.rule.entry;
            match old.and_then(|node| node.allowance(allowance.transport)) {
                None => changes.push(self.added(allowance)),
                Some(before) if before.is_optional == allowance.is_optional => {}
                Some(_) if allowance.is_optional => changes.push(RuleChange::MadeOptional(entry)),
                Some(_) => changes.push(RuleChange::MadeNeeded(entry)),
            }
        }
        for allowance in old.iter().flat_map(|node| &node.allowances) {
            if new.and_then(|node| node.allowance(allowance.transport)).is_none() {
                changes.push(self.removed(allowance));
            }
        }
    }

    fn added(&self, Allowance { rule, .. }: &'a Allowance) -> RuleChange<'a> {
        let entry = &rule.entry;
        if let Some(denial) = self.new.denial() {
            RuleChange::ListedButDenied { entry, denial }
        } else if let Some(wider) = self.old.allowance(entry.port, entry.protocol) {
            RuleChange::ListedWithin { entry, wider }
        } else {
            RuleChange::Allowed {
                rule,
                requests: self.new.requests().map(|(_, requests)| requests),
                upload_limit: self.new.upload_limit().map(|(_, limit)| limit),
            }
        }
    }

    fn removed(&self, Allowance { rule, .. }: &'a Allowance) -> RuleChange<'a> {
        let entry = &rule.entry;
        match self.new.allowance(entry.port, entry.protocol) {
            Some(wider) => RuleChange::DroppedWithin { entry, wider },
            None => RuleChange::Disallowed(entry),
        }
    }

    /// A deny entry also binds what is granted later, so it counts even where nothing is allowed.
    fn denial(&self) -> Option<RuleChange<'a>> {
        let pattern = self.pattern;
        let lists_it = |side: &Covering| side.own(pattern).is_some_and(|node| node.is_denied);
        if lists_it(&self.old) == lists_it(&self.new) {
            return None;
        }
        Some(match (self.old.denial(), self.new.denial()) {
            (_, None) => RuleChange::NoLongerDenied(pattern),
            (None, _) => RuleChange::Denied(pattern),
            (_, Some(denial)) => RuleChange::StillDenied { pattern, denial },
        })
    }

    fn inspection(&self) -> Option<RuleChange<'a>> {
        match (self.old.inspection(), self.new.inspection()) {
            (Some(_), None) => Some(RuleChange::NoLongerInspected(self.pattern)),
            (None, Some(_)) if self.old.may_be_reached() => {
                Some(RuleChange::Inspected(self.pattern))
            }
            _ => None,
        }
    }

    /// The ports count, since a role may be allowed one of them and not another.
    fn records(&self) -> Option<RuleChange<'a>> {
        let [old, new] = [&self.old, &self.new]
            .map(|side| BTreeSet::from_iter(side.srv_entries().map(Entry::transport)));
        if !new.is_subset(&old) {
            return Some(RuleChange::RecordsOpened(self.pattern));
        }
        (new.is_empty() && !old.is_empty()).then_some(RuleChange::RecordsClosed(self.pattern))
    }

    /// Many patterns can fall under the same old and new `requests`. `seen` holds the pairs that
    /// were compared already, by the patterns that they are written for.
    fn requests(&self, seen: &mut HashSet<(&'a Pattern, &'a Pattern)>) -> Vec<RuleChange<'a>> {
        let pattern = self.pattern;
        let ((old_owner, old), (new_owner, new)) = match (self.old.requests(), self.new.requests())
        {
            (Some((lifted, _)), None) => {
                return vec![RuleChange::RequestsLifted { pattern, lifted }];
            }
            (None, Some((_, requests))) if self.old.may_be_reached() => {
                return vec![RuleChange::RequestsImposed { pattern, requests }];
            }
            (Some(old), Some(new)) if seen.insert((old.0, new.0)) => (old, new),
            _ => return Vec::new(),
        };
        if !old_owner.covers(new_owner) {
            return vec![RuleChange::RequestsReplaced { old: old_owner, new: new_owner }];
        }
        let of = RequestsOf::Hosts(new_owner);
        let mut changes = RuleChange::gained_requests(of, old, new);
        if old_owner == new_owner {
            changes.extend(RuleChange::lost_requests(of, old, new));
        } else if changes.is_empty() {
            let pattern = new_owner;
            let wider = old_owner;
            changes.push(RuleChange::RequestsTightened { pattern, requests: new, wider });
        }
        changes
    }
}

/// The names under one limit share it. A name that gets a limit of its own leaves the shared one,
/// so the two new limits are added up before they are compared with the old one.
fn compare_upload_limits<'a>(reached: &[Compared<'a>], changes: &mut Vec<RuleChange<'a>>) {
    let mut successors = BTreeMap::<_, BTreeSet<_>>::new();
    for &Compared { pattern, ref old, ref new } in reached {
        match (old.upload_limit(), new.upload_limit()) {
            (Some(old), Some(new)) => drop(successors.entry(old).or_default().insert(new)),
            (None, Some(_)) if !old.may_be_reached() => {}
            (old, new) => {
                let [old, new] = [old, new].map(|limit| limit.map(|(_, bytes)| bytes));
                changes.extend(changed(UploadLimitChange {
                    pattern,
                    counted: Vec::new(),
                    old,
                    new,
                }));
            }
        }
    }
    for ((pattern, old), limits) in successors {
        let new = limits.iter().fold(0_u64, |sum, (_, bytes)| sum.saturating_add(*bytes));
        let counted = limits.iter().map(|&(owner, _)| owner).filter(|&owner| owner != pattern);
        let counted = counted.collect();
        changes.extend(changed(UploadLimitChange {
            pattern,
            counted,
            old: Some(old),
            new: Some(new),
        }));
    }
}

fn changed(limits: UploadLimitChange<'_>) -> Option<RuleChange<'_>> {
    match (limits.old, limits.new) {
        (old, new) if old == new => None,
        (None, _) => Some(RuleChange::UploadsLowered(limits)),
        (Some(old), Some(new)) if new < old => Some(RuleChange::UploadsLowered(limits)),
        _ => Some(RuleChange::UploadsRaised(limits)),
    }
}
