//! This module defines the events of the event log. They are a stored format: add to it, and never
//! change a meaning.

use jiff::Timestamp;
pub use ringwall_base::error::Cause;
use ringwall_base::git::{Branch, Commit};
use serde::{Deserialize, Serialize};

use super::{Delivery, EgressSummary, Finding, Outcome, StepReport};
use crate::harness::{Activity, Usage};
use crate::unit::UnitId;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    /// This is always a run's first event. The run is queued until a runner takes it up.
    Created(Subject),
    /// A runner took the run up with these stages, for the first time or again.
    TakenUp {
        stages: Vec<Stage>,
    },
    /// The work's last commit changed, and no step changed it.
    Moved {
        head: Commit,
        base: Commit,
        why: Move,
    },
    /// The work includes everything that the branch had at `tip`.
    Followed {
        tip: Commit,
    },
    /// The branch was rewritten while the work went on, and is now at `tip`. The work waits for a
    /// person.
    HandedOver {
        tip: Commit,
    },
    StepStarted(StepStart),
    /// A sandbox of this step is about to run untrusted code.
    SandboxStarted {
        step: u32,
        sandbox: String,
        /// This is true if the sandbox runs the project's `setup`, and so calls no model.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        setup: bool,
    },
    /// This step has what the project's `setup` made earlier, in that sandbox.
    SetupReused {
        step: u32,
        sandbox: String,
    },
    /// This shows what the harness is doing. No decision depends on it, so it may be left out or
    /// pruned.
    Activity {
        step: u32,
        activity: Activity,
    },
    /// One start of a harness has ended. Once a start has an `outcome`, that work is never paid for
    /// again.
    Paid {
        step: u32,
        usage: Usage,
        seconds: f64,
        session: Option<String>,
        outcome: Option<Outcome>,
    },
    /// The step's latest attempt does not count, and the agent is told why.
    Refused {
        step: u32,
        reason: String,
    },
    SandboxEnded {
        step: u32,
        egress: EgressSummary,
        /// The proxy measured this beyond what [`Event::Paid`] has: calls that ended later, or that
        /// were made under a runner that was killed.
        #[serde(default)]
        unpaid: Usage,
    },
    StepEnded {
        step: u32,
        report: StepReport,
    },
    /// The run waits for a rate limit, a shared service, a CI check or a person. Waiting uses up
    /// neither retries nor the run's time.
    Waiting {
        reason: String,
        until: Option<Timestamp>,
    },
    Working,
    Warned {
        text: String,
    },
    /// A person answered the question that this step asked.
    Answered {
        step: u32,
        answer: Answer,
    },
    /// A person has seen the flagged choices so far.
    ChoicesRead,
    /// A person has seen why the run stopped, and leaves it there.
    Dismissed,
    /// The work was sent back with findings from outside the pipeline, such as a failed CI check or
    /// a person's review.
    SentBack {
        findings: Vec<Finding>,
    },
    Delivery {
        fact: Delivery,
    },
    /// Someone asked whichever runner has the run to stop it.
    CancelRequested,
    Stopped {
        stop: Stop,
    },
    /// A newer Ringwall wrote this event, and it is safe to skip.
    #[serde(other)]
    Unknown,
}

/// A subject says what a run is about.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// This is the command that made the run, such as `work` or `agent`.
    pub command: String,
    pub unit: Option<UnitId>,
    pub variant: Option<String>,
    pub title: String,
    pub branch: Branch,
    /// This is what the user asked for, in addition to a spec or in place of one.
    pub task: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    pub role: String,
    pub phase: Phase,
    /// The terms are what the stage demands, such as the gates' commands. A pass under other terms
    /// does not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<String>,
}

/// Stages run in the order of their phases, whatever order the policy lists them in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Setup and the gates run on the commit that the work starts from.
    #[serde(rename = "baseline")]
    Preflight,
    Specify,
    SpecReview,
    Plan,
    PlanReview,
    /// The implementer and the tester work side by side.
    Build,
    /// The project's own authors work, one after another.
    Extend,
    Gates,
    Review,
    Land,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    /// The runner wrote the unit's record. Gates and reviews that passed still count.
    Record,
    /// The same change is on a newer base. Reviews still count, and the gates run again.
    Rebase,
    /// A person changed the spec. Every stage runs again.
    Spec,
    /// The commits changed in any other way. Gates and reviews that passed no longer count.
    Commits,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepStart {
    /// Steps are numbered from 1 in each run.
    pub step: u32,
    pub stage: Stage,
    pub round: u32,
    pub commit: Commit,
    pub harness: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// A yes lets the work go on as it is, and a no sends it back.
    pub yes: bool,
    pub text: String,
}

/// A stop says why no runner is working on a run. The run can be taken up again after any of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Stop {
    /// Every stage passed, and what there was to land is on the branch.
    Done,
    /// A person must decide.
    Parked {
        reason: String,
    },
    /// The run depends on a unit that is not done.
    Blocked {
        reason: String,
    },
    Failed {
        cause: Cause,
        reason: String,
    },
    /// The run was paused, as `--step` asks.
    Paused,
    Interrupted,
    Cancelled,
}

impl Event {
    pub fn step(&self) -> Option<u32> {
        match self {
            Event::StepStarted(StepStart { step, .. })
            | Event::SandboxStarted { step, .. }
            | Event::SetupReused { step, .. }
            | Event::Activity { step, .. }
            | Event::Paid { step, .. }
            | Event::Refused { step, .. }
            | Event::SandboxEnded { step, .. }
            | Event::StepEnded { step, .. }
            | Event::Answered { step, .. } => Some(*step),
            _ => None,
        }
    }
}

impl Stop {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Stop::Parked { reason } | Stop::Blocked { reason } | Stop::Failed { reason, .. } => {
                Some(reason)
            }
            _ => None,
        }
    }
}
