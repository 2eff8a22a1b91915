//! This module opens the project and the event log for the commands that put agents to work.

use std::sync::Arc;

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_work::pipeline::ProjectContext;
use ringwall_work::store::Store;

use crate::moved;

/// Opens the current project and the event log, once the checkout's policy is accepted.
pub(super) fn open(consent: Consent) -> Result<(Arc<ProjectContext>, Store)> {
    open_under(Project::current()?, |project| accept::load(project, consent))
}

/// Opens the project's repository, for a command that commits to a unit's branch outside a run. The
/// accepted policy says whether those commits are signed.
pub(super) fn signing_repository(project: &Project) -> Result<Repository> {
    let repository = Repository::around(project.root())?;
    Ok(match accept::accepted(project)? {
        Some(accepted) => repository.with_signing(&accepted.policy().forge),
        None => repository,
    })
}

pub(super) fn open_under(
    project: Project,
    policy: impl FnOnce(&Project) -> Result<Snapshot>,
) -> Result<(Arc<ProjectContext>, Store)> {
    moved::warn_of_unclaimed(&project);
    let policy = policy(&project)?;
    Ok((Arc::new(ProjectContext::new(project, policy)?), Store::open()?))
}
