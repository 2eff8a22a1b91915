//! A step is one execution of a stage.
//!
//! [`take`] puts together the parts that the step needs, and gives them to the code for its kind:
//! [`author`], [`reviewer`] or [`gates`]. Each step has a thread of its own, so all of this may block.

mod allowance;
mod attempts;
mod author;
mod briefing;
mod command;
mod egress;
mod findings;
mod gates;
mod outcome;
mod preflight;
mod reviewer;
mod sandboxes;
mod services;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use ringwall_base::error::cause_of;
use ringwall_base::state::SandboxFolder;
use ringwall_base::sweeper;
use ringwall_policy::Detail;
use ringwall_sandbox::waiting::{self, Onlooker};
use tokio::sync::MutexGuard;

use self::allowance::StepAllowance;
use self::attempts::Attempts;
use self::author::Author;
use self::briefing::Briefing;
pub use self::egress::EgressTally;
pub use self::findings::REVIEW_THREADS;
use self::gates::Gates;
use self::reviewer::Reviewer;
pub(super) use self::sandboxes::make_home;
use self::sandboxes::{StepSandboxes, StepSetup};
use super::run::{check_disks, land};
use super::stages::writes;
use super::{Job, Run, RunLog, Step, step_folder};
use crate::harness::Activity;
use crate::store::{Cause, Event, Phase, StepReport, StepStart, StepVerdict};
use crate::workspace::{Received, discard_folder};

/// This much of the end of a command's output is kept. A failure's cause is nearly always there,
/// and the rest would only fill a prompt.
pub const MAX_OUTPUT_BYTES: usize = 16_000;

/// This is enough for an accident. It is low because an agent's code may be able to end its own
/// sandbox.
const MAX_RERUNS: u32 = 2;

/// This error ends a step as failed. Taking the run up again starts a new step.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct StepFailed(Cause, String);

/// A step that is under way, with its place in the run's log.
struct RunningStep<'a> {
    job: &'a Job,
    log: &'a RunLog,
    start: &'a StepStart,
    /// The step's prompts, replies and home are kept in this folder.
    folder: PathBuf,
    /// The ends of sandboxes are recorded one at a time, so that no cost is counted twice.
    ending: Mutex<()>,
    /// Setup failed so for one of the step's gates, and the gates that waited for it do not try again.
    failed_setup: OnceLock<StepSetup>,
    /// An earlier runner has left the step's agent at work in this sandbox.
    orphan: Mutex<Option<SandboxFolder>>,
    /// This is told when an engine waits, on any of the step's threads.
    onlooker: Arc<dyn Onlooker>,
}

/// What a step has come to, before that is in the log.
struct Finished<'a> {
    report: StepReport,
    /// What the clone holds, if the step's commits were taken.
    received: Option<Received>,
    /// The right to join commits to the work, which must be kept until the report is in the log.
    joining: Option<MutexGuard<'a, ()>>,
}

/// Takes a step that has been started, or goes on with one that was cut short, and records its end.
pub(super) async fn take(run: &Arc<Run>, start: &StepStart) -> Result<()> {
    waiting::watched(run.clone(), Box::pin(take_watched(run, start))).await
}

async fn take_watched(run: &Arc<Run>, start: &StepStart) -> Result<()> {
    let batch = &*run.batch;
    let context = &*batch.context;
    let project = &context.project;
    if check_disks(project).is_err() {
        // What earlier steps have left may be all that fills the disk.
        sweeper::finish(project)?;
        check_disks(project)?;
    }
    let folder = project.state().folder(step_folder(project, run.log.id(), start))?;
    let step = &RunningStep {
        job: &run.job,
        log: &run.log,
        start,
        folder,
        ending: Mutex::default(),
        failed_setup: OnceLock::new(),
        orphan: Mutex::default(),
        onlooker: run.clone(),
    };
    let clone = &run.clones().of_stage(&start.stage)?;
    let sandboxes = StepSandboxes {
        context,
        batch: &batch.sandboxes,
        spending: &batch.spending,
        step,
        halts: run.halts(),
        workspace: &clone.workspace,
    };
    let allowance = StepAllowance { work: &context.policy().work, spending: &batch.spending, step };
    let briefing =
        Briefing { context, store: &batch.reader, step, protected: run.protected_paths() };
    let attempts = || Attempts::new(context, step, sandboxes, allowance);

    if !sandboxes.find_orphan().await? {
        clone.vacate().await?;
        sandboxes.close_logs().await?;
    }
    let mut kills = 0;
    let finished = loop {
        let finished = match start.stage.phase {
            Phase::Preflight | Phase::Gates => {
                let own = batch.deliverer.own_gates(&run.job);
                let gates = Gates { context, step, sandboxes, allowance };
                // Each gate runs again by itself.
                break gates.run(own).await.map(Finished::from);
            }
            Phase::Specify | Phase::Plan | Phase::Build | Phase::Extend => {
                let branch = run.branch();
                let author = Author { context, step, clone, sandboxes, briefing, branch };
                author.run(attempts(), &run.joining).await
            }
            Phase::SpecReview | Phase::PlanReview | Phase::Review => {
                let planning_prompt = batch.deliverer.planning_prompt(&run.job);
                let reviewer =
                    Reviewer { context, step, clone, sandboxes, briefing, planning_prompt };
                reviewer.run(attempts()).await.map(Finished::from)
            }
            Phase::Land => land(run.branch(), run.protected_paths()).map(Finished::from),
        };
        if !step.runs_again(&finished, &mut kills)? {
            break finished;
        }
    };
    // A step that has failed for good leaves no agent at work. After any other error it is taken up again.
    if finished.as_ref().is_err_and(|error| error.is::<StepFailed>())
        && step.take_orphan().is_some()
    {
        clone.vacate().await?;
        sandboxes.close_logs().await?;
    }
    let Finished { report, received, joining } = finished.or_else(|error| {
        let StepFailed(cause, reason) = error.downcast()?;
        let verdict = StepVerdict::Failed { cause, reason };
        anyhow::Ok(StepReport { verdict, ..StepReport::default() }.into())
    })?;
    let keeps_clone = matches!(report.verdict, StepVerdict::Failed { .. }) && writes(&start.stage);
    run.log.record(Event::StepEnded { step: start.step, report })?;
    drop(joining);
    if context.history.detail < Detail::Standard {
        discard_folder(project, &step.home())?;
    }
    if !keeps_clone {
        clone.empty(received).await?;
    }
    sweeper::start();
    Ok(())
}

impl RunningStep<'_> {
    /// Returns what the log says of this step so far.
    fn logged(&self) -> Result<Step> {
        self.log.progress().step(self.start.step).cloned().context("the step is not in the log")
    }

    /// Says whether the agent has yet to be started, so that its clone and its home are to be readied.
    fn awaits_agent(&self) -> Result<bool> {
        let has_orphan = self.orphan.lock().unwrap_or_else(PoisonError::into_inner).is_some();
        Ok(!has_orphan && self.logged()?.outcome.is_none())
    }

    fn take_orphan(&self) -> Option<SandboxFolder> {
        self.orphan.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Returns the folder that is the home of the step's agent.
    fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    fn record_activity(&self, activity: Activity) -> Result<()> {
        self.log.record(Event::Activity { step: self.start.step, activity })
    }

    fn record_activities(&self, activities: impl IntoIterator<Item = Activity>) -> Result<()> {
        activities.into_iter().try_for_each(|activity| self.record_activity(activity))
    }

    /// Records why an attempt at the step does not count.
    fn refuse(&self, reason: String) -> Result<()> {
        self.log.record(Event::Refused { step: self.start.step, reason })
    }

    /// Says whether the work that ended with `result` is to run again, because its sandbox was
    /// ended from outside. That uses no round and no retry, and is counted in `kills`.
    fn runs_again<T>(&self, result: &Result<T>, kills: &mut u32) -> Result<bool> {
        let Err(error) = result else { return Ok(false) };
        if cause_of(error) != Cause::Killed {
            return Ok(false);
        }
        *kills += 1;
        if *kills > MAX_RERUNS {
            return Ok(false);
        }
        let StepStart { step, stage, .. } = self.start;
        let again = format!("step {step}, {}, runs again ({kills} of {MAX_RERUNS})", stage.name);
        self.log.warn(format!("{again}: {error}")).map(|()| true)
    }
}

impl From<StepReport> for Finished<'_> {
    fn from(report: StepReport) -> Self {
        Finished { report, received: None, joining: None }
    }
}
