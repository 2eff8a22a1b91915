//! A run's loop asks its progress what comes next, does that, and records what happened.
//!
//! A [`Run`] owns its parts, and lends out each by itself:
//!
//! - [`RunLog`] has the run's events and its progress.
//! - [`Halts`] notices what stops the run from outside.
//! - [`RunBranch`] keeps the run's commits in step with its branch.
//! - [`Clones`] has the clones of the run's steps.
//! - [`ProtectedPaths`] says which changes need a person's yes.

mod branch;
mod clones;
mod failure;
mod halt;
mod land;
mod log;
mod notify;
mod protected;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, shell_word};
use ringwall_base::project::Project;
use ringwall_base::{sweeper, ui};
use tokio::sync::Mutex;

pub use self::branch::RunBranch;
pub(super) use self::branch::pin_name;
use self::clones::Clones;
pub(super) use self::clones::{StageClone, keep_if_needed, read_anew, workspace_name};
pub use self::failure::check_disks;
pub(super) use self::halt::CHECK_INTERVAL;
pub use self::halt::{Halt, Halts};
pub(super) use self::land::land;
pub use self::log::RunLog;
pub use self::protected::ProtectedPaths;
use super::own_thread::on_own_thread;
use super::progress::Next;
use super::stages::has_agent;
use super::status::notes;
use super::{Batch, Job, ProjectContext, Tips, step};
use crate::setup;
use crate::store::{Cause, Event, Move, Phase, RunFilter, RunId, Stage, StepStart, Stop, Store};
use crate::workspace::{Workspace, WorkspaceFolder, sweep};

/// A run that this process holds, with the sole right to its branch.
pub struct Run {
    pub batch: Arc<Batch>,
    pub job: Job,
    /// Steps that ran side by side take turns at this lock to join their commits to the work.
    pub(super) joining: Mutex<()>,
    /// This is dropped before `log`, so that whoever sees the run let go finds its branch free too.
    _branch_lock: Workspace,
    pub log: RunLog,
}

impl Run {
    /// Takes hold of the job's run, or makes a run if the job has none.
    pub fn queue(batch: &Arc<Batch>, job: Job) -> Result<Arc<Run>> {
        let store = &batch.store;
        let project = &batch.context.project;
        let resumed = job
            .run
            .map(|run| store.lock_run(run)?.with_context(|| worked_on(&job.subject.branch, run)));
        let resumed = resumed.transpose()?;
        let branch_lock = lock_branch(store, project, &job)?;
        let hold = resumed.map_or_else(|| store.create(project, &job.subject), Ok)?;
        let log = RunLog::open(batch, hold)?;
        Ok(Arc::new(Run {
            batch: batch.clone(),
            job,
            joining: Mutex::new(()),
            _branch_lock: branch_lock,
            log,
        }))
    }

    pub fn halts(&self) -> Halts<'_> {
        Halts { batch: &self.batch.halts, log: &self.log }
    }

    pub fn branch(&self) -> RunBranch<'_> {
        RunBranch { context: &self.batch.context, job: &self.job, log: &self.log }
    }

    pub fn protected_paths(&self) -> ProtectedPaths<'_> {
        let deliverer = &*self.batch.deliverer;
        ProtectedPaths { context: &self.batch.context, job: &self.job, deliverer }
    }

    pub(super) fn clones(&self) -> Clones<'_> {
        Clones { sandboxes: &self.batch.sandboxes, branch: self.branch() }
    }

    /// Works until every stage has passed and the work is delivered, or something stops the run.
    pub async fn drive(self: &Arc<Self>) -> Result<Stop> {
        let Batch { context, store, .. } = &*self.batch;
        self.log.record(Event::TakenUp { stages: self.job.stages.clone() })?;
        let stop =
            (self.take_steps().await).unwrap_or_else(|error| failure::stop_for(error, &self.batch));
        if let Stop::Failed { cause: Cause::Disk, .. } = stop {
            // The log may have room for the stop only once the clone that filled the disk is gone.
            let _ = sweeper::finish(&context.project);
        }
        self.log.record(Event::Stopped { stop: stop.clone() })?;
        if stop == Stop::Done {
            self.clones().empty_all().await?;
            setup::forget_own(&context.project, &self.log.id().to_string())?;
        }
        let progress = self.log.progress();
        notes::write_receipt(&context.project, store, &progress)?;
        if let Err(error) = notify::announce(context, store, &progress).await {
            self.log.warn(format!("the notify hook failed: {error:#}"))?;
        }
        self.batch.deliverer.report(self, &stop).await?;
        Ok(stop)
    }

    /// Drives a run that only reads, on these commits. A scratch branch exists for just that long.
    pub async fn drive_at(self: &Arc<Self>, tips: Tips) -> Result<Stop> {
        let repository = &self.batch.context.repository;
        let branch = &self.job.subject.branch;
        let is_scratch = self.job.subject.has_scratch_branch();
        if is_scratch {
            let put = repository.git(["branch", "--force", branch.as_str(), tips.head.as_str()]);
            put.run().with_context(|| format!("cannot make {branch}"))?;
        }
        if self.log.progress().tips.is_none() {
            self.branch().move_to(tips, Move::Commits)?;
        }
        let stop = self.drive().await;
        if is_scratch {
            repository.git(["update-ref", "-d", &branch.reference()]).run()?;
        }
        stop
    }

    async fn take_steps(self: &Arc<Self>) -> Result<Stop> {
        let Batch { context, deliverer, stepwise, .. } = &*self.batch;
        self.halts().check()?;
        for warning in context.roles().check(&self.job.stages)? {
            self.log.warn(warning)?;
        }
        deliverer.prepare(self).await?;
        self.branch().follow()?;
        self.clones().release_replaced(&self.batch.reader).await?;
        let mut is_first = true;
        loop {
            self.halts().check()?;
            let steps = match self.log.progress().next(context.pipeline().rounds) {
                Next::Stop(Stop::Done) => match deliverer.deliver(self).await? {
                    Some(stop) => return Ok(stop),
                    None => continue,
                },
                Next::Stop(stop) => return Ok(stop),
                Next::Resume(steps) => steps,
                // What a person committed meanwhile must pass the gates and the reviews too.
                Next::Start(stages)
                    if stages[0].phase == Phase::Land && self.branch().follow()? =>
                {
                    continue;
                }
                Next::Start(stages)
                    if *stepwise && !is_first && !may_go_on(self.halts(), &stages[0]).await? =>
                {
                    return Ok(Stop::Paused);
                }
                Next::Start(stages) => (stages.into_iter())
                    .map(|stage| start_step(context, &self.log, stage))
                    .collect::<Result<_>>()?,
            };
            is_first = false;
            let on_threads = steps.into_iter().map(|start| {
                let run = self.clone();
                on_own_thread(async move || step::take(&run, &start).await)
            });
            // Each step runs to its end, so that none is dropped while its sandbox is up.
            let taken = join_all(on_threads).await;
            if taken.iter().any(Result::is_err) {
                // A step that panicked has left its sandbox up, and the step's error says more.
                let launcher = &self.batch.sandboxes.launcher;
                let _ = sweep(launcher.engine(), launcher.project()).await;
            }
            notes::write_progress(context, &self.log.progress())?;
            taken.into_iter().collect::<Result<()>>()?;
        }
    }
}

/// Takes the sole right to the job's branch. It fails if another run has the branch, or if a clone
/// of the branch has work that has not landed.
fn lock_branch(store: &Store, project: &Project, job: &Job) -> Result<Workspace> {
    let name = &job.subject.branch;
    let Some(lock) = WorkspaceFolder::named(project, name.as_str()).take()? else {
        let filter = RunFilter {
            project: Some(project.key()),
            branch: Some(name.as_str()),
            ..RunFilter::default()
        };
        let mut others = store.runs(&filter)?.into_iter().filter(|run| Some(run.id) != job.run);
        bail!(match others.find(|run| run.state.is_live()) {
            Some(run) => worked_on(name, run.id),
            None => Failure::no(format!("{name} is in use by another run")).hint(format!(
                "wait for it, or end it with `ringwall stop {}`",
                shell_word(name.as_str())
            )),
        });
    };
    if lock.folder().clone_record()?.is_some() {
        let message = format!("a clone of {name} from `ringwall run` has work that has not landed");
        bail!(Failure::decide(message).hint(format!(
            "finish it with `ringwall run --branch {0}`, or give it up with \
             `ringwall clean {0} --force`",
            shell_word(name.as_str())
        )));
    }
    Ok(lock)
}

fn worked_on(branch: &Branch, run: RunId) -> Failure {
    Failure::no(format!("{branch} is being worked on already, as {run}")).hint(format!(
        "follow it with `ringwall logs --follow {run}`, or end it with `ringwall stop {run}`"
    ))
}

/// Records that a new step of `stage` starts from the work's last commit.
fn start_step(context: &ProjectContext, log: &RunLog, stage: Stage) -> Result<StepStart> {
    let role_agent = has_agent(&stage).then(|| context.roles().load(&stage.role)).transpose()?;
    let agent = role_agent.map(|role_agent| role_agent.agent);
    let progress = log.progress();
    let start = StepStart {
        step: progress.steps.len() as u32 + 1,
        round: progress.round,
        commit: log.tips()?.head,
        model: agent.as_ref().and_then(|agent| agent.model.clone()),
        harness: agent.map(|agent| agent.name),
        stage,
    };
    log.record(Event::StepStarted(start.clone()))?;
    Ok(start)
}

/// Asks the user whether to go on with `stage`. With nobody to ask, the answer is no.
async fn may_go_on(halts: Halts<'_>, stage: &Stage) -> Result<bool> {
    let question = format!("Go on with {}?", stage.name);
    let asked = tokio::task::spawn_blocking(move || ui::confirm(question));
    Ok(halts.unless_halted(async { asked.await? }).await? == Some(true))
}
