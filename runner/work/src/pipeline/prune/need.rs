//! This module decides what must be kept of a run, however old it is. What cannot be judged is
//! kept.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::git::{Branch, Repository};
use ringwall_base::project::Project;

use crate::pipeline::Progress;
use crate::pipeline::job::is_implemented_on;
use crate::pipeline::run::pin_name;
use crate::pipeline::run::workspace_name;
use crate::store::{RunId, RunState, RunSummary, Stop};
use crate::unit::{self, ListedUnit, UnitId, UnitStatus};
use crate::workspace::WorkspaceFolder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    /// The whole run stays, for this reason.
    All(&'static str),
    /// The run's facts stay. A command would go on from them, and `watch` would do the work again
    /// without them.
    Facts,
    Nothing,
}

/// A series is the runs of one command on one branch. That command looks only at the latest of
/// them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    root: PathBuf,
    branch: String,
    command: String,
    /// Each reviewer of a pull request has runs of its own.
    reviewer: Option<String>,
}

/// One project, as it is now.
pub(super) struct LiveProject {
    pub(super) project: Project,
    /// This holds `None` if the checkout is gone, or is on a disk that is not mounted.
    repository: OnceCell<Option<Repository>>,
    units: OnceCell<Option<Vec<ListedUnit>>>,
}

impl Series {
    pub(super) fn of(run: &RunSummary) -> Series {
        let RunSummary { root, branch, command, stage, .. } = run.clone();
        Series { reviewer: stage.filter(|_| command == "review"), root, branch, command }
    }
}

impl LiveProject {
    pub(super) fn of(project: Project) -> LiveProject {
        LiveProject { project, repository: OnceCell::new(), units: OnceCell::new() }
    }

    pub(super) fn need(
        &self,
        run: &RunSummary,
        progress: &Progress,
        is_latest: bool,
    ) -> Result<Need> {
        if run.state.is_live() {
            return Ok(Need::All("it is running"));
        }
        if matches!(run.state, RunState::Parked | RunState::Paused) || run.unread > 0 {
            return Ok(Need::All(
                "it waits for you; see `ringwall inbox`, or end it with `ringwall stop RUN`",
            ));
        }
        for stage in &progress.stages {
            if WorkspaceFolder::named(&self.project, &workspace_name(run.id, stage))
                .clone_record()?
                .is_some()
            {
                return Ok(Need::All("it has a clone; `ringwall clean --force` gives that up"));
            }
        }
        if progress.has_unlanded && !self.is_elsewhere(run.id)? {
            return Ok(Need::All("its commits are on no branch; see `git log ringwall/runs/RUN`"));
        }
        Ok(if self.may_go_on(progress, is_latest)? { Need::Facts } else { Need::Nothing })
    }

    pub(super) fn unpin(&self, run: RunId) -> Result<()> {
        self.repository()
            .map_or(Ok(()), |repository| repository.git(["update-ref", "-d", &pin_name(run)]).run())
    }

    /// Says whether a branch or a tag has the run's commits, or a person has let them go.
    fn is_elsewhere(&self, run: RunId) -> Result<bool> {
        let Some(repository) = self.repository() else { return Ok(false) };
        let Some(head) = repository.resolve(&pin_name(run))? else { return Ok(true) };
        let alone = ["rev-list", "-1", head.as_str(), "--not", "--branches", "--tags", "--remotes"];
        Ok(repository.git(alone).text()?.is_empty())
    }

    fn may_go_on(&self, progress: &Progress, is_latest: bool) -> Result<bool> {
        let subject = &progress.subject;
        let was_delivered = progress.is_pull_over();
        let has_open_pull = progress.pull().is_some() && !was_delivered;
        // Only the forge knows whether a pull request that was reviewed is still open.
        if subject.has_scratch_branch() {
            return Ok(is_latest);
        }
        // `watch` has yet to validate that merge.
        if is_latest && was_delivered && progress.was_cut_short() {
            return Ok(true);
        }
        if !is_latest && !has_open_pull {
            return Ok(false);
        }
        let is_done = progress.stop == Some(Stop::Done) && !has_open_pull;
        match (self.repository(), &subject.unit) {
            (None, _) => Ok(!is_done),
            (Some(repository), Some(id)) if subject.is_whole_pipeline() => {
                // Without its run, `watch` would review Ringwall's own pull request.
                Ok(has_open_pull
                    && has(repository, &subject.branch)?
                    && !is_implemented_on(repository, &repository.default_branch()?, id)?
                    || !self.is_settled(repository, id, was_delivered)?)
            }
            (Some(repository), _) => {
                Ok((!is_done || subject.command == "review") && has(repository, &subject.branch)?)
            }
        }
    }

    /// Says whether the unit would be left alone by every command, even if it had no run.
    fn is_settled(
        &self,
        repository: &Repository,
        id: &UnitId,
        was_delivered: bool,
    ) -> Result<bool> {
        let Some(units) = self.units.get_or_init(|| unit::list(repository).ok()) else {
            return Ok(false);
        };
        let trunk = repository.default_branch()?;
        let status = match units.iter().find(|found| found.id == *id).map(|found| &found.unit) {
            Some(Ok(unit)) => unit.record.status(),
            Some(Err(_)) => return Ok(false),
            // The branch that is checked out may only be older than the unit.
            None => {
                let tip = repository.tip(&trunk)?;
                let record = tip.map(|tip| repository.read(&tip, &id.file(unit::RECORD)));
                if record.transpose()?.flatten().is_none() {
                    return Ok(true);
                }
                UnitStatus::Approved
            }
        };
        Ok(status == UnitStatus::Cancelled
            || status == UnitStatus::Implemented && was_delivered
            || is_implemented_on(repository, &trunk, id)?)
    }

    fn repository(&self) -> Option<&Repository> {
        self.repository.get_or_init(|| Repository::around(self.project.root()).ok()).as_ref()
    }
}

fn has(repository: &Repository, branch: &Branch) -> Result<bool> {
    Ok(repository.tip(branch)?.is_some())
}
