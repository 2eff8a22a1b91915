//! This module finds whether a change of rules widens them.
//!
//! The comparison errs in one direction only: a change that is not known to be harmless widens.
//! It takes time in proportion to the number of rules.

mod change;
mod hosts;
mod services;

use std::collections::{BTreeSet, HashSet};
use std::iter::successors;

use ipnet::IpNet;

pub use self::change::{Effect, RequestsOf, RuleChange, UploadLimitChange};
use crate::entry::Entry;
use crate::index::Index;
use crate::rules::{Mode, Rules};

/// A comparison holds the changes between two sets of rules, by the part that they are about.
#[derive(Debug)]
pub struct Comparison<'a> {
    /// These changes are to allow entries, deny entries and the restrictions on names.
    pub hosts: Vec<RuleChange<'a>>,
    pub services: Vec<RuleChange<'a>>,
    pub secret_hosts: Vec<RuleChange<'a>>,
    pub ceiling: Vec<RuleChange<'a>>,
    pub blocked: Vec<RuleChange<'a>>,
    pub mode: Vec<RuleChange<'a>>,
    pub learn: Vec<RuleChange<'a>>,
    pub private_ranges: Vec<RuleChange<'a>>,
    pub setup_allow: Vec<RuleChange<'a>>,
}

impl<'a> Comparison<'a> {
    pub fn between(old_index: &'a Index, new_index: &'a Index) -> Self {
        use RuleChange::*;
        let old = old_index.rules();
        // A new field of `Rules` does not compile until it is compared. The first five fields are
        // compared through the indexes.
        let Rules {
            allow: _,
            deny: _,
            services: _,
            withheld_services: _,
            secret_hosts: _,
            ceiling,
            blocked,
            mode,
            learn,
            private_ranges,
            setup_allow,
        } = new_index.rules();
        let opened = outside(private_ranges, &old.private_ranges).map(RangeOpened);
        let closed = outside(&old.private_ranges, private_ranges).map(RangeClosed);
        Self {
            hosts: hosts::compare(old_index, new_index),
            services: services::compare(old_index, new_index),
            secret_hosts: hosts::compare_secret_hosts(old_index, new_index),
            ceiling: compare_ceilings(old.ceiling.as_deref(), ceiling.as_deref()),
            blocked: members(&old.blocked, blocked, Blocked, Unblocked),
            mode: switch(old.mode == Mode::Ask, *mode == Mode::Ask, AskingStarted, AskingStopped),
            learn: switch(old.learn, *learn, LearningStarted, LearningStopped),
            private_ranges: opened.chain(closed).collect(),
            setup_allow: members(&old.setup_allow, setup_allow, SetupAllowed, SetupDisallowed),
        }
    }

    /// Returns false only if the new rules allow nothing that the old ones refused.
    pub fn widens(&self) -> bool {
        let Self {
            hosts,
            services,
            secret_hosts,
            ceiling,
            blocked,
            mode,
            learn,
            private_ranges,
            setup_allow,
        } = self;
        [hosts, services, secret_hosts, ceiling, blocked, mode, learn, private_ranges, setup_allow]
            .into_iter()
            .flatten()
            .any(|change| change.effect() == Effect::Widens)
    }
}

fn compare_ceilings<'a>(old: Option<&'a [Entry]>, new: Option<&'a [Entry]>) -> Vec<RuleChange<'a>> {
    use RuleChange::{CeilingImposed, CeilingLowered, CeilingRaised, CeilingRemoved};
    match (old, new) {
        (Some(old), Some(new)) => members(old, new, CeilingRaised, CeilingLowered),
        _ => switch(old.is_some(), new.is_some(), CeilingImposed, CeilingRemoved),
    }
}

fn switch<C>(was_on: bool, is_on: bool, turned_on: C, turned_off: C) -> Vec<C> {
    match (was_on, is_on) {
        (false, true) => vec![turned_on],
        (true, false) => vec![turned_off],
        _ => Vec::new(),
    }
}

/// Returns a change for each member that a list has gained, and then for each that it has lost.
fn members<'a, T: Ord, C>(
    old: &'a [T],
    new: &'a [T],
    gained: fn(&'a T) -> C,
    lost: fn(&'a T) -> C,
) -> Vec<C> {
    let [old, new] = [old, new].map(BTreeSet::from_iter);
    let gains = new.difference(&old).copied().map(gained);
    gains.chain(old.difference(&new).copied().map(lost)).collect()
}

/// Returns the ranges that no single one of `others` holds.
fn outside(ranges: &[IpNet], others: &[IpNet]) -> impl Iterator<Item = IpNet> {
    let others: HashSet<_> = others.iter().collect();
    let is_held = |range: &IpNet| {
        successors(Some(*range), IpNet::supernet).any(|wider| others.contains(&wider))
    };
    BTreeSet::from_iter(ranges.iter().copied().filter(|range| !is_held(range))).into_iter()
}
