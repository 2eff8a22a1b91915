//! This module opens the project and the event log for the commands that put agents to work.

use std::sync::Arc;

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_work::pipeline::ProjectContext;
use ringwall_work::store::Store;

use crate::moved;

/// Opens the current project and the event log, once the checkout's policy is accepted.
pub(super) fn open(consent: Consent) -> Result<(Arc<ProjectContext>, Store)> {
    open_under(Project::current()?, |project| accept::load(project, consent))
}

pub(super) fn open_under(
    project: Project,
    policy: impl FnOnce(&Project) -> Result<Snapshot>,
) -> Result<(Arc<ProjectContext>, Store)> {
    moved::warn_of_unclaimed(&project);
    let policy = policy(&project)?;
    Ok((Arc::new(ProjectContext::new(project, policy)?), Store::open()?))
}
