//! A job is what a command wants done, before any run is made for it.

mod order;
mod scope;
pub mod stages;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};

pub use self::order::{blockers, in_order};
pub use self::scope::Scope;
use self::stages::{one_role, whole_pipeline, writes};
use super::context::is_implemented_at;
use super::{Progress, ProjectContext};
use crate::store::{Cause, RunFilter, RunId, RunState, Stage, Stop, Store, Subject};
use crate::unit::{self, Unit, UnitId, UnitStatus, Variant};

const WORK: &str = "work";
const AGENT: &str = "agent";

/// Every run needs a branch. One whose name starts like this exists only while its run does.
pub const SCRATCH: &str = "ringwall.scratch/";

#[derive(Clone, Debug)]
pub struct Job {
    pub subject: Subject,
    pub stages: Vec<Stage>,
    /// The units that this job's unit builds on.
    pub after: Vec<UnitId>,
    /// The run to go on with, if there is one.
    pub run: Option<RunId>,
}

impl Job {
    /// Makes the job that takes a unit through the whole pipeline, unless nothing is left to do.
    pub fn of_unit(
        context: &ProjectContext,
        store: &Store,
        unit: &Unit,
        variant: Option<&str>,
        restart: bool,
    ) -> Result<Option<Job>> {
        let branch = variant
            .map_or(Ok(unit.branch.clone()), |name| name.parse::<Variant>()?.of(&unit.branch))?;
        let subject =
            Subject { variant: variant.map(str::to_owned), branch, ..subject(WORK, unit) };
        let id = &unit.id;
        let status = unit.record.status();
        let stages = whole_pipeline(context.policy());
        let mut job = Job { subject, stages, after: blockers(context, unit)?, run: None };
        // A finished run is over for good once a person has taken its work off the branch again.
        let has_work = is_implemented_on(&context.repository, &job.subject.branch, id)?;
        let goes_on = |earlier: &Progress| has_work || earlier.stop != Some(Stop::Done);
        job.run =
            job.earlier(context, store)?.filter(|run| !restart && goes_on(run)).map(|run| run.id);
        match status {
            UnitStatus::Draft => bail!(
                Failure::decide(format!("{id} is a draft, and only a person can approve it")).hint(
                    format!("read its spec, then run `ringwall unit approve {}`", id.number())
                )
            ),
            UnitStatus::Cancelled => bail!(Failure::no(format!("{id} is cancelled"))),
            // Until the unit is merged, commits made on its branch since the review need a review
            // too.
            UnitStatus::Implemented if job.run.is_none() || context.upstream.has_merged(id)? => {
                return Ok(None);
            }
            _ => {}
        }
        job.refuse_trunk(context).map(Some)
    }

    /// Makes the job that runs one role. `on` is a unit, or else a branch that has no unit.
    pub fn of_role(
        context: &ProjectContext,
        store: &Store,
        role: &str,
        on: Result<&Unit, Branch>,
        task: Option<String>,
    ) -> Result<Job> {
        let stages = one_role(role, context.policy());
        let subject = match on {
            Ok(unit) if unit.record.status().is_frozen() && stages.iter().any(writes) => {
                bail!(Failure::no(format!(
                    "{} is {}, which is final",
                    unit.id,
                    unit.record.status()
                )));
            }
            Ok(unit) => Subject { task, ..subject(AGENT, unit) },
            Err(branch) => {
                let title =
                    task.as_deref().and_then(|task| task.lines().next()).unwrap_or(role).into();
                Subject { command: AGENT.into(), unit: None, variant: None, title, branch, task }
            }
        };
        let mut job = Job { subject, stages, after: Vec::new(), run: None };
        let is_open = |run: RunId| -> Result<bool> {
            let summary = store.run(run)?.context("the run is gone")?;
            let has_verdict = summary.cause.as_deref() == Some(Cause::Rounds.into());
            Ok(summary.state != RunState::Done && !has_verdict)
        };
        if let Some(earlier) = job.earlier(context, store)?.filter(|run| run.stages == job.stages) {
            job.run = is_open(earlier.id)?.then_some(earlier.id);
        }
        job.refuse_trunk(context)
    }

    /// Goes on with a run that a person names, unless another has replaced it.
    pub fn resuming(context: &ProjectContext, store: &Store, run: RunId) -> Result<Job> {
        let progress = Progress::load(store, run)?;
        super::status::inbox::refuse_if_replaced(store, &progress)?;
        Self::of_run(context, &progress)
    }

    /// Goes on with a run, under the policy as it is now.
    pub fn of_run(context: &ProjectContext, progress: &Progress) -> Result<Job> {
        let subject = progress.subject.clone();
        let unit = subject.unit.as_ref().map(|id| unit::find(&context.repository, &id.to_string()));
        let (stages, after) = match unit.transpose()? {
            Some(unit) if unit.record.status() == UnitStatus::Cancelled => {
                bail!(Failure::no(format!("{} is cancelled", unit.id)))
            }
            Some(unit) if context.upstream.has_merged(&unit.id)? => {
                bail!(Failure::no(format!("{} is implemented and merged", unit.id)))
            }
            Some(unit) if subject.command == WORK => {
                (whole_pipeline(context.policy()), blockers(context, &unit)?)
            }
            _ => (progress.stages.clone(), Vec::new()),
        };
        Ok(Job { subject, stages, after, run: Some(progress.id) })
    }

    /// Returns the tip of the job's branch, and makes the branch if it does not exist.
    pub fn cut(&self, context: &ProjectContext) -> Result<Commit> {
        let repository = &context.repository;
        let branch = &self.subject.branch;
        if let Some(tip) = repository.tip(branch)? {
            return Ok(tip);
        }
        let start = match &self.subject.unit {
            Some(id) => unit::find(repository, &id.to_string())?.cut(repository)?,
            None => repository
                .resolve(&format!("refs/remotes/origin/{branch}"))?
                .map_or_else(|| repository.head(), Ok)?,
        };
        if repository.tip(branch)?.is_none() {
            repository.create_branch(branch, &start)?;
        }
        Ok(start)
    }

    /// Finds the latest run of the same command on the job's branch, unless that branch has been
    /// deleted since.
    fn earlier(&self, context: &ProjectContext, store: &Store) -> Result<Option<Progress>> {
        let Subject { command, branch, task, .. } = &self.subject;
        let runs = store.runs(&RunFilter::on_branch(context.project.key(), branch.as_str()))?;
        let Some(run) = runs.iter().find(|run| run.command == *command) else { return Ok(None) };
        let progress = Progress::load(store, run.id)?;
        let has_branch = progress.tips.is_none() || context.repository.tip(branch)?.is_some();
        Ok((has_branch && progress.subject.task == *task).then_some(progress))
    }

    fn refuse_trunk(self, context: &ProjectContext) -> Result<Job> {
        if self.subject.branch == context.upstream.default_branch && self.stages.iter().any(writes)
        {
            let message = format!(
                "no role may write the default branch, {}",
                context.upstream.default_branch
            );
            bail!(Failure::usage(message).hint("name another with --branch"));
        }
        Ok(self)
    }
}

fn subject(command: &str, unit: &Unit) -> Subject {
    Subject {
        command: command.to_owned(),
        unit: Some(unit.id.clone()),
        variant: None,
        title: unit.record.title().map_or(unit.id.to_string(), str::to_owned),
        branch: unit.branch.clone(),
        task: None,
    }
}

/// Says whether the unit's record on `branch` says "implemented".
pub(super) fn is_implemented_on(
    repository: &Repository,
    branch: &Branch,
    id: &UnitId,
) -> Result<bool> {
    let Some(tip) = repository.tip(branch)? else { return Ok(false) };
    is_implemented_at(repository, &unit::UnitLocation::Branch(branch.clone(), tip), id)
}

impl Subject {
    /// Says whether this is a run of `ringwall work`. Only such a run can make a unit implemented.
    pub fn is_whole_pipeline(&self) -> bool {
        self.command == WORK
    }

    pub(super) fn has_scratch_branch(&self) -> bool {
        self.branch.as_str().starts_with(SCRATCH)
    }
}
