//! What becomes of a step's clone. It is deleted only if the run has taken all that it holds.

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};

use super::Run;
use crate::store::RunId;
use crate::workspace::{CloneReaders, KeptClone, Leftover, Received, Unsound, Workspace};

impl Run {
    /// Empties the workspace of a step that writes. `read` is what the clone was found to hold, if
    /// no sandbox has had it since.
    pub(super) async fn release(
        &self,
        workspace: &Workspace,
        read: Option<Received>,
    ) -> Result<()> {
        let (readers, repository) = (self.batch.readers(), &self.batch.context.repository);
        if workspace.folder().has_clone() {
            let head = self.log.tips()?.head;
            workspace.recover(repository, &self.job.subject.branch, &head)?;
            let read = match read {
                Some(read) => Ok(read),
                None => read_anew(&readers, repository, workspace).await,
            };
            let is_taken = |tip: &Commit| repository.contains(&head, tip);
            if let Some(kept) = keep_if_needed(&readers, repository, workspace, read, is_taken)? {
                let (holds, command) = (kept.holds.join("; "), kept.command.unwrap_or_default());
                self.log
                    .warn(format!("a step's clone is kept, since {holds}. `{command}` opens it"))?;
            }
        }
        workspace.discard(readers.launcher.engine()).await
    }

    /// Releases the clones of the runs that this one replaces, since nothing can resume those.
    pub(super) async fn release_replaced(&self) -> Result<()> {
        for kept in KeptClone::idle(&self.batch.context.project)? {
            let run = kept.run.as_ref().and_then(|run| run.parse::<RunId>().ok());
            if let Some(run) = run.filter(|_| !kept.is_set_aside)
                && self.job.subject.is_whole_pipeline()
                && self.batch.store.replacement(run)? == Some(self.log.progress().id)
                && let Some(workspace) = kept.folder.take()?
            {
                self.release(&workspace, None).await?;
            }
        }
        Ok(())
    }
}

/// Reads a clone whose last sandbox may have been cut short.
pub(super) async fn read_anew(
    readers: &CloneReaders,
    repository: &Repository,
    workspace: &Workspace,
) -> Result<Received> {
    workspace.vacate(readers.launcher.engine()).await?;
    workspace.after_setup(readers, repository).await?;
    workspace.folder().receive(readers, repository).await
}

/// Sets a clone aside if it holds anything but commits that are taken, or could not be read.
pub(super) fn keep_if_needed(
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
    let (project, holds) = (readers.launcher.project(), Leftover::named(&leftovers));
    workspace
        .set_aside(project, repository, workspace.folder().readable_name(), Some(holds))
        .map(Some)
}
