//! What a command wants done, before any run is made for it.

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};

use super::stages::{one_role, whole_pipeline, writes};
use super::{Crew, Progress};
use crate::store::{Cause, RunFilter, RunId, RunState, Stage, Stop, Store, Subject};
use crate::unit::{self, Unit, UnitId, UnitStatus, Variant};

const WORK: &str = "work";
const AGENT: &str = "agent";

#[derive(Clone, Debug)]
pub struct Job {
    pub subject: Subject,
    pub stages: Vec<Stage>,
    /// The units that it builds on.
    pub after: Vec<UnitId>,
    /// The run to go on with, if there is one.
    pub run: Option<RunId>,
}

impl Job {
    /// The whole pipeline on a unit. `None` if there is nothing left to do.
    pub fn of_unit(
        crew: &Crew,
        store: &Store,
        unit: &Unit,
        variant: Option<&str>,
        restart: bool,
    ) -> Result<Option<Job>> {
        let branch = variant
            .map_or(Ok(unit.branch.clone()), |it| it.parse::<Variant>()?.of(&unit.branch))?;
        let subject =
            Subject { variant: variant.map(str::to_owned), branch, ..subject(WORK, unit) };
        let (id, status) = (&unit.id, unit.record.status());
        let stages = whole_pipeline(crew.policy());
        let mut job =
            Job { subject, stages, after: super::order::blockers(crew, unit)?, run: None };
        // A finished run is over for good once a person has taken its work off the branch again.
        let has_work = is_implemented_on(&crew.repository, &job.subject.branch, id)?;
        let goes_on = |earlier: &Progress| has_work || earlier.stop != Some(Stop::Done);
        job.run = job.earlier(crew, store)?.filter(|it| !restart && goes_on(it)).map(|it| it.id);
        match status {
            UnitStatus::Draft => bail!(
                Failure::decide(format!("{id} is a draft, and only a person can approve it")).hint(
                    format!("read its spec, then run `ringwall unit approve {}`", id.number())
                )
            ),
            UnitStatus::Cancelled => bail!(Failure::no(format!("{id} is cancelled"))),
            // Commits on its branch since the review still need one, until the unit is merged.
            UnitStatus::Implemented if job.run.is_none() || is_merged(crew, id)? => {
                return Ok(None);
            }
            _ => {}
        }
        job.refuse_trunk(crew).map(Some)
    }

    /// One role, on a unit's branch or on `branch`.
    pub fn of_role(
        crew: &Crew,
        store: &Store,
        role: &str,
        on: Result<&Unit, Branch>,
        task: Option<String>,
    ) -> Result<Job> {
        let stages = one_role(role, crew.policy());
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
        if let Some(earlier) = job.earlier(crew, store)?.filter(|it| it.stages == job.stages) {
            job.run = is_open(earlier.id)?.then_some(earlier.id);
        }
        job.refuse_trunk(crew)
    }

    /// Goes on with a run that a person names, unless another has replaced it.
    pub fn resuming(crew: &Crew, store: &Store, run: RunId) -> Result<Job> {
        let progress = Progress::load(store, run)?;
        super::decisions::refuse_if_replaced(store, &progress)?;
        Self::of_run(crew, &progress)
    }

    /// Goes on with a run, under the policy as it is now.
    pub(super) fn of_run(crew: &Crew, progress: &Progress) -> Result<Job> {
        let subject = progress.subject.clone();
        let unit = subject.unit.as_ref().map(|id| unit::find(&crew.repository, &id.to_string()));
        let (stages, after) = match unit.transpose()? {
            Some(unit) if unit.record.status() == UnitStatus::Cancelled => {
                bail!(Failure::no(format!("{} is cancelled", unit.id)))
            }
            Some(unit) if is_merged(crew, &unit.id)? => {
                bail!(Failure::no(format!("{} is implemented and merged", unit.id)))
            }
            Some(unit) if subject.command == WORK => {
                (whole_pipeline(crew.policy()), super::order::blockers(crew, &unit)?)
            }
            _ => (progress.stages.clone(), Vec::new()),
        };
        Ok(Job { subject, stages, after, run: Some(progress.id) })
    }

    /// The tip of its branch, which is cut if need be.
    pub(super) fn cut(&self, crew: &Crew) -> Result<Commit> {
        let (repository, branch) = (&crew.repository, &self.subject.branch);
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

    /// The latest run of the same command on its branch, unless that branch has been deleted since.
    fn earlier(&self, crew: &Crew, store: &Store) -> Result<Option<Progress>> {
        let Subject { command, branch, task, .. } = &self.subject;
        let (project, name) = (Some(crew.project.key()), Some(branch.as_str()));
        let runs = store.runs(&RunFilter { project, branch: name, ..RunFilter::default() })?;
        let Some(run) = runs.iter().find(|run| run.command == *command) else { return Ok(None) };
        let progress = Progress::load(store, run.id)?;
        let has_branch = progress.tips.is_none() || crew.repository.tip(branch)?.is_some();
        Ok((has_branch && progress.subject.task == *task).then_some(progress))
    }

    fn refuse_trunk(self, crew: &Crew) -> Result<Job> {
        if self.subject.branch == crew.trunk && self.stages.iter().any(writes) {
            let message = format!("no role may write the default branch, {}", crew.trunk);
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

/// Whether the default branch says that the unit is implemented.
pub(super) fn is_merged(crew: &Crew, id: &UnitId) -> Result<bool> {
    is_implemented_at(&crew.repository, &crew.trunk, crew.trunk_tip()?, id)
}

pub(super) fn is_implemented_on(
    repository: &Repository,
    branch: &Branch,
    id: &UnitId,
) -> Result<bool> {
    let Some(tip) = repository.tip(branch)? else { return Ok(false) };
    is_implemented_at(repository, branch, tip, id)
}

fn is_implemented_at(
    repository: &Repository,
    branch: &Branch,
    tip: Commit,
    id: &UnitId,
) -> Result<bool> {
    let place = unit::UnitLocation::Branch(branch.clone(), tip);
    let record = place.read(repository, &id.file(unit::RECORD))?;
    let record = record.and_then(|text| unit::UnitRecord::parse(&text).ok());
    Ok(record.is_some_and(|record| record.status() == UnitStatus::Implemented))
}

impl Subject {
    /// Only the whole pipeline can make a unit implemented.
    pub(super) fn is_whole_pipeline(&self) -> bool {
        self.command == WORK
    }
}
