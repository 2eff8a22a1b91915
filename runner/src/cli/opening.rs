//! This module opens the project and the event log for the commands that put agents to work.

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_work::pipeline::Crew;
use ringwall_work::store::Store;

use crate::moved;

/// Opens the current project and the event log, once the checkout's policy is accepted.
pub(super) fn open(consent: Consent) -> Result<(Crew, Store)> {
    open_under(Project::current()?, |project| accept::load(project, consent))
}

pub(super) fn open_under(
    project: Project,
    policy: impl FnOnce(&Project) -> Result<Snapshot>,
) -> Result<(Crew, Store)> {
    moved::warn_of_unclaimed(&project);
    let policy = policy(&project)?;
    Ok((Crew::new(project, policy)?, Store::open()?))
}
