//! A run's progress follows from its events, and says what comes next. The deciding does no I/O, so
//! a run that resumes decides exactly as one that never stopped.

mod apply;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::git::Commit;
use serde::Serialize;

use super::stages::{IMPLEMENT, SECURITY, TEST};
use crate::harness::Usage;
use crate::store::{
    Answer, Cause, Delivery, EgressSummary, Event, Finding, GateResult, LoggedEvent, Outcome,
    Phase, QuestionTopic, RunId, Stage, StepReport, StepStart, StepVerdict, Stop, Store, Subject,
};

/// All that follows from a run's events.
#[derive(Clone, Debug)]
pub struct Progress {
    pub id: RunId,
    pub subject: Subject,
    pub stages: Vec<Stage>,
    /// The work's last commit, and the one that its change is measured from. They are set once the
    /// run starts.
    pub tips: Option<Tips>,
    pub round: u32,
    pub steps: Vec<Step>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    /// What has happened on the forge.
    pub delivery: Vec<Delivery>,
    /// Why the run last stopped, unless it has been taken up since.
    pub stop: Option<Stop>,
    pub cancel_requested: bool,
    /// How many of `steps` the unit's record tells of, and how many have had their choices read.
    pub recorded: usize,
    pub read: usize,
    /// The work has commits that the branch has yet to get.
    pub(super) has_unlanded: bool,
    /// The branch's tip when the work last took it in, or landed on it.
    pub(super) followed: Option<Commit>,
    /// The branch's tip when the work was parked, unless the run has gone on since.
    pub(super) handed_over: Option<Commit>,
    /// The last event that was applied.
    pub seq: i64,
    /// The stages whose pass holds for the present commit.
    passed: BTreeSet<String>,
    /// How often the work, and the plan, were sent back since a person last stepped in.
    returns: u32,
    plan_returns: u32,
    /// The stop that a step has called for, until the run is taken up again on purpose.
    halt: Option<Stop>,
    /// How often the run has stopped for a full disk since a step last ended.
    full_disks: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Tips {
    pub base: Commit,
    pub head: Commit,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub start: StepStart,
    pub base: Option<Commit>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    #[serde(flatten)]
    pub usage: Usage,
    /// The time that the step's harness ran.
    pub seconds: f64,
    pub launches: u32,
    /// How many of the launches reported a cost.
    #[serde(skip)]
    priced: u32,
    pub session: Option<String>,
    /// Why earlier attempts did not count.
    pub refusals: Vec<String>,
    pub sandboxes: Vec<EgressSummary>,
    /// The step had what setup made earlier in these sandboxes.
    pub reused_setups: BTreeSet<String>,
    pub report: Option<StepReport>,
    pub answer: Option<Answer>,
    #[serde(skip)]
    pub answered: Option<Timestamp>,
    /// An answer that is paid for, and not yet judged.
    #[serde(skip)]
    pub(super) outcome: Option<Outcome>,
    /// The step's work, or its question, was about commits that have since been replaced.
    #[serde(skip)]
    lapsed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// These steps go on, after a crash or a signal cut them short.
    Resume(Vec<StepStart>),
    /// These stages start side by side.
    Start(Vec<Stage>),
    Stop(Stop),
}

impl Progress {
    pub fn load(store: &Store, run: RunId) -> Result<Progress> {
        let entries = store.facts(run, 0)?;
        let Some(LoggedEvent { event: Event::Created(subject), .. }) = entries.first() else {
            bail!(Failure::usage(format!("there is no run {run}")));
        };
        let mut progress = Progress::new(run, subject.clone());
        entries.into_iter().for_each(|entry| progress.apply(entry));
        Ok(progress)
    }

    fn new(id: RunId, subject: Subject) -> Progress {
        Progress {
            id,
            subject,
            stages: Vec::new(),
            tips: None,
            round: 1,
            steps: Vec::new(),
            findings: Vec::new(),
            warnings: Vec::new(),
            delivery: Vec::new(),
            stop: None,
            cancel_requested: false,
            recorded: 0,
            read: 0,
            has_unlanded: false,
            followed: None,
            handed_over: None,
            seq: 0,
            passed: BTreeSet::new(),
            returns: 0,
            plan_returns: 0,
            halt: None,
            full_disks: 0,
        }
    }

    /// Decides what the run does next. `rounds` is how often work may be sent back.
    pub fn next(&self, rounds: u32) -> Next {
        let unfinished = self.steps.iter().filter(|step| !step.is_over());
        let unfinished: Vec<_> = unfinished.map(|step| step.start.clone()).collect();
        if !unfinished.is_empty() {
            return Next::Resume(unfinished);
        }
        if let Some((_, _, question)) = self.questions().next() {
            return Next::Stop(Stop::Parked { reason: question.to_owned() });
        }
        if let Some(halt) = &self.halt {
            return Next::Stop(halt.clone());
        }
        let mut due = self.stages.iter().filter(|stage| !self.passed.contains(&stage.name));
        let Some(first) = due.next() else { return Next::Stop(Stop::Done) };
        let last = self.steps.iter().rev().find_map(|step| match step.verdict()? {
            StepVerdict::SentBack { reason, .. } => Some(reason),
            _ => None,
        });
        if let Some(reason) = last.filter(|_| self.returns.max(self.plan_returns) >= rounds) {
            let reason = format!("no round is left of {rounds}: {reason}");
            return Next::Stop(Stop::Failed { cause: Cause::Rounds, reason });
        }
        let beside = due.filter(|stage| (first.phase, stage.phase) == (Phase::Build, Phase::Build));
        let mut stages: Vec<_> = [first].into_iter().chain(beside).cloned().collect();
        // An implementer that objects to a test has nothing to do until the tester has answered.
        let objects = self.steps.iter().rfind(|step| step.start.stage.name == IMPLEMENT);
        if stages.len() > 1 && objects.is_some_and(|step| step.sent_back_to(TEST).is_some()) {
            stages.retain(|stage| stage.name == TEST);
        }
        Next::Start(stages)
    }

    /// Lists the questions that a person has yet to answer.
    pub fn questions(&self) -> impl Iterator<Item = (&Step, QuestionTopic, &str)> {
        let open = self.steps.iter().filter(|step| step.answer.is_none() && !step.lapsed);
        open.filter_map(|step| match step.verdict()? {
            StepVerdict::Asked { about, question } => Some((step, *about, question.as_str())),
            _ => None,
        })
    }

    pub fn step(&self, number: u32) -> Option<&Step> {
        self.steps.get((number as usize).checked_sub(1)?)
    }

    /// Lists the steps of one stage that have ended, the latest first.
    pub fn ended<'a>(&'a self, stage: &'a str) -> impl Iterator<Item = (&'a Step, &'a StepReport)> {
        let steps = self.steps.iter().rev().filter(move |step| step.start.stage.name == stage);
        steps.filter_map(|step| Some((step, step.report.as_ref()?)))
    }

    /// Returns the gates' latest results on the work. The preflight does not count, since it ran
    /// before there was any.
    pub fn gates(&self) -> &[GateResult] {
        let steps = self.steps.iter().filter(|step| step.start.stage.phase == Phase::Gates);
        let mut reports = steps.flat_map(|step| &step.report);
        reports.rfind(|report| !report.gates.is_empty()).map_or(&[], |report| &report.gates)
    }

    pub fn has_stage(&self, name: &str) -> bool {
        self.stages.iter().any(|stage| stage.name == name)
    }

    /// Says whether this stage's pass holds for the present commit.
    pub fn has_passed(&self, stage: &str) -> bool {
        self.passed.contains(stage)
    }

    pub fn usage(&self) -> Usage {
        self.steps.iter().fold(Usage::default(), |sum, step| sum + step.usage)
    }

    /// Returns the commits that the work is at. It fails if the run has not started.
    pub fn require_tips(&self) -> Result<&Tips> {
        self.tips.as_ref().context("the run has not started")
    }

    /// Says whether a crash, a signal or a fault of the machine ended the run.
    pub fn was_cut_short(&self) -> bool {
        let stop = self.stop.as_ref();
        stop.is_none_or(|stop| *stop == Stop::Interrupted || stop.exit() == Exit::SYSTEM)
    }

    /// If the run has stopped for a full disk, says how often it has since a step last ended.
    pub fn stops_for_disk(&self) -> Option<u32> {
        matches!(self.stop, Some(Stop::Failed { cause: Cause::Disk, .. }))
            .then_some(self.full_disks)
    }

    /// Returns the number and the URL of the run's pull request.
    pub fn pull(&self) -> Option<(u64, &str)> {
        self.delivery.iter().rev().find_map(|fact| match fact {
            Delivery::Opened { number, url } => Some((*number, url.as_str())),
            _ => None,
        })
    }

    /// Says whether the run has seen its pull request merged or closed.
    pub fn is_pull_over(&self) -> bool {
        self.delivery.iter().any(|fact| matches!(fact, Delivery::Merged | Delivery::Closed))
    }

    /// Returns the last commit that the forge is known to have on the run's branch.
    pub fn pushed(&self) -> Option<&Commit> {
        self.delivery.iter().rev().find_map(|fact| match fact {
            Delivery::Pushed { commit } => Some(commit),
            _ => None,
        })
    }

    /// Lists the files that the tester wrote.
    pub fn tests(&self) -> Vec<String> {
        self.ended(TEST).flat_map(|(_, report)| report.tests.clone()).collect()
    }
}

impl Step {
    fn new(start: StepStart, base: Option<Commit>, started: Timestamp) -> Step {
        Step {
            start,
            base,
            started,
            ended: None,
            usage: Usage::default(),
            seconds: 0.0,
            launches: 0,
            priced: 0,
            session: None,
            refusals: Vec::new(),
            sandboxes: Vec::new(),
            reused_setups: BTreeSet::new(),
            report: None,
            answer: None,
            answered: None,
            outcome: None,
            lapsed: false,
        }
    }

    /// Says whether `name` is the step's number, its stage or its role.
    pub fn answers_to(&self, name: &str) -> bool {
        let StepStart { step, stage, .. } = &self.start;
        name.parse() == Ok(*step) || [&stage.name, &stage.role].iter().any(|own| *own == name)
    }

    /// Counts the starts of the step's harness that have reported no cost, including those that
    /// were killed.
    pub fn unpriced(&self) -> u32 {
        let own = self.sandboxes.iter().filter(|sandbox| !sandbox.setup).count() as u32;
        let sandboxes = if self.start.harness.is_some() { own } else { 0 };
        self.launches.max(sandboxes) - self.priced
    }

    pub fn is_over(&self) -> bool {
        self.report.is_some() || self.lapsed
    }

    pub fn verdict(&self) -> Option<&StepVerdict> {
        self.report.as_ref().map(|report| &report.verdict)
    }

    /// Says whether a person has answered the step's question with a yes.
    pub fn has_yes(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.yes)
    }

    /// Says whether the step's report may tell of a security finding.
    pub fn touches_security(&self) -> bool {
        let mut findings = self.report.iter().flat_map(|report| &report.findings);
        self.start.stage.name == SECURITY || findings.any(|finding| finding.source == SECURITY)
    }

    /// Returns the step's reason, if it sent the work back to `stage`.
    pub(super) fn sent_back_to(&self, stage: &str) -> Option<&str> {
        match self.verdict()? {
            StepVerdict::SentBack { to, reason } if to.iter().any(|name| name == stage) => {
                Some(reason)
            }
            _ => None,
        }
    }
}
