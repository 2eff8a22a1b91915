//! The clones of a run's steps. A clone is deleted only if the run has taken all that it holds.

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};

use super::RunBranch;
use crate::pipeline::BatchSandboxes;
use crate::pipeline::stages::writes;
use crate::store::{RunId, Stage, Store};
use crate::workspace::{CloneReaders, KeptClone, Leftover, Received, Unsound, Workspace};

/// Finds and releases the clones of one run.
#[derive(Clone, Copy)]
pub(in crate::pipeline) struct Clones<'a> {
    pub(super) sandboxes: &'a BatchSandboxes,
    pub(super) branch: RunBranch<'a>,
}

/// The place of one stage's clone. It belongs to the stage and not to a step, so that a step that
/// failed leaves its work to the next attempt.
pub(in crate::pipeline) struct StageClone<'a> {
    pub(in crate::pipeline) workspace: Workspace,
    stage: &'a Stage,
    clones: Clones<'a>,
}

pub(in crate::pipeline) fn workspace_name(run: RunId, stage: &Stage) -> String {
    format!("{run} {}", stage.name)
}

impl<'a> Clones<'a> {
    pub(in crate::pipeline) fn of_stage(self, stage: &'a Stage) -> Result<StageClone<'a>> {
        let RunBranch { context, log, .. } = self.branch;
        let workspace = Workspace::named(&context.project, &workspace_name(log.id(), stage))?;
        Ok(StageClone { workspace, stage, clones: self })
    }

    /// Empties the place of each stage, since a crash just after a step's end leaves its clone.
    pub(super) async fn empty_all(self) -> Result<()> {
        for stage in &self.branch.job.stages {
            self.of_stage(stage)?.empty(None).await?;
        }
        Ok(())
    }

    /// Releases the clones of the runs that this one replaces, since nothing can resume those.
    pub(super) async fn release_replaced(self, store: &Store) -> Result<()> {
        let RunBranch { context, job, log } = self.branch;
        for kept in KeptClone::idle(&context.project)? {
            let run = kept.run.as_ref().and_then(|run| run.parse::<RunId>().ok());
            if let Some(run) = run.filter(|_| !kept.is_set_aside)
                && job.subject.is_whole_pipeline()
                && store.replacement(run)? == Some(log.id())
                && let Some(workspace) = kept.folder.take()?
            {
                self.release(&workspace, None).await?;
            }
        }
        Ok(())
    }

    /// Deletes an author's clone, or sets it aside if it holds work that the run has not taken.
    async fn release(self, workspace: &Workspace, read: Option<Received>) -> Result<()> {
        let RunBranch { context, job, log } = self.branch;
        let readers = self.sandboxes.readers();
        let repository = &context.repository;
        if workspace.folder().has_clone() {
            let head = log.tips()?.head;
            workspace.recover(repository, &job.subject.branch, &head)?;
            let read = match read {
                Some(read) => Ok(read),
                None => read_anew(&readers, repository, workspace).await,
            };
            let progress = log.progress();
            let is_taken = |tip: &Commit| {
                let mut reports = progress.steps.iter().flat_map(|step| &step.report);
                let signed = reports.rfind(|report| report.unsigned.as_ref() == Some(tip));
                let copy = signed.and_then(|report| report.head.as_ref());
                repository.contains(&head, copy.unwrap_or(tip))
            };
            if let Some(kept) = keep_if_needed(&readers, repository, workspace, read, is_taken)? {
                let holds = kept.holds.join("; ");
                let command = kept.command.unwrap_or_default();
                log.warn(format!("a step's clone is kept, since {holds}. `{command}` opens it"))?;
            }
        }
        workspace.discard(readers.launcher.engine()).await
    }
}

impl StageClone<'_> {
    /// Makes a clone of `commit`, unless there is one, and says whether it is new.
    pub(in crate::pipeline) async fn make_at(&self, commit: &Commit) -> Result<bool> {
        let RunBranch { context, job, .. } = self.clones.branch;
        self.workspace.recover(&context.repository, &job.subject.branch, commit)?;
        if self.workspace.folder().clone_record()?.is_some_and(|record| record.base == *commit) {
            return Ok(false);
        }
        self.empty(None).await?;
        self.workspace.make(&context.repository, &job.subject.branch, commit)?;
        Ok(true)
    }

    /// Ends any sandbox that an earlier runner left on the clone.
    pub(in crate::pipeline) async fn vacate(&self) -> Result<()> {
        self.workspace.vacate(self.clones.sandboxes.launcher.engine()).await
    }

    /// Removes the clone, and keeps any work in it. What gates and reviewers leave is no work.
    /// `read` is what the clone was found to hold, if no sandbox has had it since.
    pub(in crate::pipeline) async fn empty(&self, read: Option<Received>) -> Result<()> {
        if writes(self.stage) {
            self.clones.release(&self.workspace, read).await
        } else {
            self.discard().await
        }
    }

    /// Deletes the clone, whatever it holds.
    pub(in crate::pipeline) async fn discard(&self) -> Result<()> {
        self.workspace.discard(self.clones.sandboxes.launcher.engine()).await
    }
}

/// Reads a clone whose last sandbox may have been cut short.
pub(in crate::pipeline) async fn read_anew(
    readers: &CloneReaders,
    repository: &Repository,
    workspace: &Workspace,
) -> Result<Received> {
    workspace.vacate(readers.launcher.engine()).await?;
    workspace.after_setup(readers, repository).await?;
    workspace.folder().receive(readers, repository).await
}

/// Sets a clone aside if it holds anything but commits that are taken, or could not be read.
pub(in crate::pipeline) fn keep_if_needed(
    readers: &CloneReaders,
    repository: &Repository,
    workspace: &Workspace,
    read: Result<Received>,
    is_taken: impl Fn(&Commit) -> Result<bool>,
) -> Result<Option<KeptClone>> {
    let base = workspace.folder().clone_record()?.map(|record| record.base);
    let leftovers = match read {
        Ok(Received { tip, leftovers }) if Some(&tip) == base.as_ref() || is_taken(&tip)? => {
            leftovers
        }
        Ok(Received { leftovers, .. }) => [vec![Leftover::Untaken], leftovers].concat(),
        Err(error) if error.is::<Unsound>() => {
            vec![Leftover::Unread(error.root_cause().to_string())]
        }
        Err(error) => return Err(error),
    };
    if leftovers.is_empty() {
        return Ok(None);
    }
    let project = readers.launcher.project();
    let holds = Leftover::named(&leftovers);
    workspace
        .set_aside(project, repository, workspace.folder().readable_name(), Some(holds))
        .map(Some)
}
