//! This module gathers the full view of one run: its timeline, log, findings, proofs and traffic.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_work::pipeline::{CommitSummary, Progress};
use ringwall_work::store::{EgressSummary, Finding, RunId, Store};
use serde::Serialize;

use super::caches::RunCaches;
use super::card::Card;
use super::log;
use super::scan::{InboxScan, ProjectItem};
use super::timeline::{StepBar, timeline};
use crate::inbox::InboxKind;

/// A run's log first shows this many of its latest events, and grows by at most as many at a time.
const LOG_EVENTS: u32 = 500;

#[derive(Serialize)]
pub(super) struct RunDetail {
    #[serde(flatten)]
    card: Card,
    /// This is the number of the last event that the card's lines cover. `is_cut` says whether
    /// earlier events are left out.
    seq: i64,
    is_cut: bool,
    held: Vec<ProjectItem>,
    timeline: Vec<StepBar>,
    hosts: Vec<HostTraffic>,
    findings: Vec<Finding>,
    commits: Vec<CommitSummary>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
struct HostTraffic {
    name: String,
    allowed: u64,
    refused: u64,
    sent: u64,
    received: u64,
}

impl RunDetail {
    pub(super) fn load(
        store: &Store,
        caches: &RunCaches,
        id: RunId,
        after: Option<i64>,
    ) -> Result<RunDetail> {
        let run =
            store.run(id)?.with_context(|| Failure::usage(format!("there is no run {id}")))?;
        let entries = match after {
            Some(seq) => store.events(id, seq, LOG_EVENTS)?,
            None => store.last_events(id, LOG_EVENTS)?,
        };
        let mut progress = Progress::load(store, id)?;
        let sandboxes = progress.steps.iter_mut().flat_map(|step| &mut step.sandboxes);
        for egress in sandboxes.filter(|egress| egress.policy_digest.is_none()) {
            match caches.tallies.read(&run, &egress.sandbox) {
                Ok(so_far) => *egress = so_far.unwrap_or_else(|| egress.clone()),
                Err(error) => progress.warnings.push(format!("{error:#}")),
            }
        }
        let mut detail = RunDetail {
            seq: entries.last().map(|entry| entry.seq).or(after).unwrap_or(0),
            is_cut: after.is_none() && entries.len() == LOG_EVENTS as usize,
            held: Vec::new(),
            timeline: timeline(&progress, &run, store.pauses(id)?),
            hosts: hosts(progress.steps.iter().flat_map(|step| &step.sandboxes)),
            findings: progress.findings.clone(),
            commits: progress
                .tips
                .as_ref()
                .map_or_else(Vec::new, |tips| caches.commits.read(&run, tips)),
            warnings: progress.warnings.clone(),
            card: Card::of(run, &progress),
        };
        detail.card.lines = log::lines(&progress, &entries);
        Ok(detail)
    }

    /// Adds the connections that the run's sandboxes hold.
    pub(super) fn with_held(self, scan: &InboxScan) -> RunDetail {
        let sandboxes = || self.timeline.iter().flat_map(|bar| &bar.step.sandboxes);
        let is_of_run = |held: &&ProjectItem| match &held.item.kind {
            InboxKind::Connection { sandbox, .. } => {
                sandboxes().any(|egress| egress.sandbox == *sandbox)
            }
            _ => false,
        };
        RunDetail { held: scan.held.iter().filter(is_of_run).cloned().collect(), ..self }
    }
}

/// Sums up the traffic by host. The hosts that were sent the most bytes come first.
fn hosts<'a>(sandboxes: impl Iterator<Item = &'a EgressSummary>) -> Vec<HostTraffic> {
    let mut hosts: BTreeMap<&String, HostTraffic> = BTreeMap::new();
    for egress in sandboxes {
        let mut add = |counts: &'a BTreeMap<String, u64>,
                       total: fn(&mut HostTraffic) -> &mut u64| {
            for (name, count) in counts {
                let new = || HostTraffic { name: name.clone(), ..HostTraffic::default() };
                let total = total(hosts.entry(name).or_insert_with(new));
                *total = total.saturating_add(*count);
            }
        };
        add(&egress.contacted, |host| &mut host.allowed);
        add(&egress.refused, |host| &mut host.refused);
        add(&egress.sent, |host| &mut host.sent);
        add(&egress.received, |host| &mut host.received);
    }
    let mut hosts: Vec<_> = hosts.into_values().collect();
    hosts.sort_by_key(|host| std::cmp::Reverse((host.sent, host.allowed, host.refused)));
    hosts
}
