//! What the log records. This is a stored format: add to it, and never change a meaning.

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
    /// Always first. The run is queued until it is taken up.
    Created(Subject),
    /// A runner took it up, for the first time or again, with these stages.
    TakenUp {
        stages: Vec<Stage>,
    },
    /// The work's last commit changed, other than by a step.
    Moved {
        head: Commit,
        base: Commit,
        why: Move,
    },
    /// The work has all that the branch had at `tip`.
    Followed {
        tip: Commit,
    },
    /// The branch, now at `tip`, was rewritten under the work, which waits for a person.
    HandedOver {
        tip: Commit,
    },
    StepStarted(StepStart),
    /// A sandbox of this step is about to run untrusted code.
    SandboxStarted {
        step: u32,
        sandbox: String,
        /// It runs the project's `setup`, and so calls no model.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        setup: bool,
    },
    /// What the harness is doing. No decision depends on it, so it may be left out or pruned.
    Activity {
        step: u32,
        activity: Activity,
    },
    /// One start of a harness is over. Once it has an `outcome`, it is never paid for again.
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
    },
    StepEnded {
        step: u32,
        report: StepReport,
    },
    /// For a rate limit, a shared service, a check or a person. It uses no retries and no time.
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
    /// Findings from outside the pipeline, such as a failed check or a person's review.
    SentBack {
        findings: Vec<Finding>,
    },
    Delivery {
        fact: Delivery,
    },
    /// Asks whichever runner has the run to stop it.
    CancelRequested,
    Stopped {
        stop: Stop,
    },
    /// Written by a newer Ringwall, and safe to skip.
    #[serde(other)]
    Unknown,
}

/// What a run is about.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// The command that made it, such as `work` or `agent`.
    pub command: String,
    pub unit: Option<UnitId>,
    pub variant: Option<String>,
    pub title: String,
    pub branch: Branch,
    /// What the user asked for, besides or in place of a spec.
    pub task: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    pub role: String,
    pub phase: Phase,
    /// What it demands, such as the gates' commands. A pass under other terms does not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<String>,
}

/// Stages run in this order, whatever order the policy lists them in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Setup and gates on the first commit.
    #[serde(rename = "baseline")]
    Preflight,
    Specify,
    SpecReview,
    Plan,
    PlanReview,
    /// The implementer and the tester, side by side.
    Build,
    /// A project's own roles that write, one after another.
    Extend,
    Gates,
    Review,
    Land,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    /// The runner wrote the record. Gates and reviews hold.
    Record,
    /// The same change is on a newer base. Reviews hold, and gates run again.
    Rebase,
    /// A person changed the spec. Every stage runs again.
    Spec,
    /// Anything else. Gates and reviews lapse.
    Commits,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepStart {
    /// Counts from 1 in each run.
    pub step: u32,
    pub stage: Stage,
    pub round: u32,
    pub commit: Commit,
    pub harness: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// Yes lets the work go on as it is. No sends it back.
    pub yes: bool,
    pub text: String,
}

/// Why no runner is working on a run. Each of these can be taken up again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Stop {
    /// Every stage passed, and what there was to land is on the branch.
    Done,
    /// A person must decide.
    Parked {
        reason: String,
    },
    /// A unit that it depends on is not done.
    Blocked {
        reason: String,
    },
    Failed {
        cause: Cause,
        reason: String,
    },
    /// By `--step`.
    Paused,
    Interrupted,
    Cancelled,
}

impl Event {
    pub fn step(&self) -> Option<u32> {
        match self {
            Event::StepStarted(StepStart { step, .. })
            | Event::SandboxStarted { step, .. }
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
