//! This module gathers the full view of one run: its timeline, log, findings, proofs and traffic.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::git::Commit;
use ringwall_base::project::Project;
use ringwall_work::pipeline::{EgressTally, Made, Progress, Step, Tips};
use ringwall_work::store::{EgressSummary, Finding, RunId, RunSummary};
use serde::Serialize;

use super::card::Card;
use super::survey::{Survey, Waiting};
use super::{Portal, log};
use crate::inbox::Kind;

/// A run's log first shows this many of its latest events, and grows by at most as many at a time.
const LOG_EVENTS: u32 = 500;

/// Each cache is emptied past this size, which is more runs or running sandboxes than open pages
/// show. The limit matters because each tally keeps a file open.
const MAX_KEPT: usize = 32;

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    card: Card,
    /// This is the number of the last event that the card's lines cover. `is_cut` says whether
    /// earlier events are left out.
    seq: i64,
    is_cut: bool,
    held: Vec<Waiting>,
    timeline: Vec<Bar>,
    hosts: Vec<Host>,
    findings: Vec<Finding>,
    commits: Vec<Made>,
    warnings: Vec<String>,
}

/// This is a step with its place in the run's working time, in seconds.
#[derive(Serialize)]
struct Bar {
    #[serde(flatten)]
    step: Step,
    offset: f64,
    length: f64,
    is_running: bool,
    unpriced: u32,
}

#[derive(Default, Serialize)]
struct Host {
    name: String,
    allowed: u64,
    refused: u64,
    sent: u64,
    received: u64,
}

/// This cache holds the traffic counted so far for each sandbox whose end is not yet in the event
/// log.
#[derive(Default)]
pub(super) struct Tallies(Mutex<HashMap<String, EgressTally>>);

/// This cache holds the commits of the runs that pages show. A run's base and head determine them,
/// so git is asked only once.
#[derive(Default)]
pub(super) struct Commits(Mutex<HashMap<(Commit, Commit), Vec<Made>>>);

impl Portal {
    pub(super) fn detail(&self, id: RunId, after: Option<i64>) -> Result<Detail> {
        let store = &self.store;
        let run =
            store.run(id)?.with_context(|| Failure::usage(format!("there is no run {id}")))?;
        let entries = match after {
            Some(seq) => store.events(id, seq, LOG_EVENTS)?,
            None => store.last_events(id, LOG_EVENTS)?,
        };
        let mut progress = Progress::load(store, id)?;
        let sandboxes = progress.steps.iter_mut().flat_map(|step| &mut step.sandboxes);
        for egress in sandboxes.filter(|egress| egress.policy_digest.is_none()) {
            match self.tallies.read(&run, &egress.sandbox) {
                Ok(so_far) => *egress = so_far.unwrap_or_else(|| egress.clone()),
                Err(error) => progress.warnings.push(format!("{error:#}")),
            }
        }
        let mut detail = Detail {
            seq: entries.last().map(|entry| entry.seq).or(after).unwrap_or(0),
            is_cut: after.is_none() && entries.len() == LOG_EVENTS as usize,
            held: Vec::new(),
            timeline: timeline(&progress, &run, store.pauses(id)?),
            hosts: hosts(progress.steps.iter().flat_map(|step| &step.sandboxes)),
            findings: progress.findings.clone(),
            commits: progress.tips.as_ref().map_or_else(Vec::new, |it| self.commits.read(&run, it)),
            warnings: progress.warnings.clone(),
            card: Card::of(run, &progress),
        };
        detail.card.lines = log::lines(&progress, &entries);
        Ok(detail)
    }
}

impl Detail {
    /// Adds the connections that the run's sandboxes hold.
    pub(super) fn with_held(self, survey: &Survey) -> Detail {
        let sandboxes = || self.timeline.iter().flat_map(|bar| &bar.step.sandboxes);
        let is_its = |held: &&Waiting| match &held.item.kind {
            Kind::Connection { sandbox, .. } => sandboxes().any(|it| it.sandbox == *sandbox),
            _ => false,
        };
        Detail { held: survey.held.iter().filter(is_its).cloned().collect(), ..self }
    }
}

impl Commits {
    fn read(&self, run: &RunSummary, tips: &Tips) -> Vec<Made> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (tips.base.clone(), tips.head.clone());
        if let Some(commits) = kept().get(&key) {
            return commits.clone();
        }
        // A failure is not cached, because the repository may be readable again at the next
        // request.
        let Some(commits) = Made::between(&run.root, tips) else { return Vec::new() };
        let mut kept = kept();
        if kept.len() > MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, commits.clone());
        commits
    }
}

impl Tallies {
    /// Returns the sandbox's traffic so far, or `None` if the project or the sandbox's folder is
    /// gone.
    fn read(&self, run: &RunSummary, sandbox: &str) -> Result<Option<EgressSummary>> {
        let project = Project::at(&run.root).ok();
        let Some(folder) = project.and_then(|it| it.state().existing_sandbox(sandbox)) else {
            return Ok(None);
        };
        let mut tallies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if tallies.len() > MAX_KEPT {
            tallies.clear();
        }
        tallies
            .entry(sandbox.to_owned())
            .or_insert_with(|| EgressTally::of(&folder))
            .read()
            .map(Some)
    }
}

/// Lays the steps out in time. Time in which no step ran is left out, since a night's wait for an
/// answer would make all the bars tiny.
fn timeline(progress: &Progress, run: &RunSummary, mut pauses: Vec<Range<Timestamp>>) -> Vec<Bar> {
    let (mut bars, mut idle, mut busy_until) = (Vec::new(), 0.0, 0.0_f64);
    pauses.pop_if(|_| run.state.is_live());
    let since_start = |time: Timestamp| {
        let paused =
            pauses.iter().map(|it| time.min(it.end).duration_since(it.start).as_secs_f64());
        time.duration_since(run.started).as_secs_f64() - paused.map(|it| it.max(0.0)).sum::<f64>()
    };
    for step in &progress.steps {
        let is_running = run.state.is_live() && !step.is_over();
        let unended = if step.is_over() { step.started } else { Timestamp::now() };
        let (start, end) = (since_start(step.started), since_start(step.ended.unwrap_or(unended)));
        idle += (start - busy_until).max(0.0);
        busy_until = busy_until.max(end);
        let length = (end - start).max(0.0);
        bars.push(Bar {
            step: step.clone(),
            offset: start - idle,
            length,
            is_running,
            unpriced: step.unpriced(),
        });
    }
    bars
}

/// Sums up the traffic by host. The hosts that were sent the most bytes come first.
fn hosts<'a>(sandboxes: impl Iterator<Item = &'a EgressSummary>) -> Vec<Host> {
    let mut hosts: BTreeMap<&String, Host> = BTreeMap::new();
    for egress in sandboxes {
        let mut add = |counts: &'a BTreeMap<String, u64>, total: fn(&mut Host) -> &mut u64| {
            for (name, count) in counts {
                let new = || Host { name: name.clone(), ..Host::default() };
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
