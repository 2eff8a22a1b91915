//! How each command that puts agents to work starts.

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_work::pipeline::Crew;
use ringwall_work::store::Store;

use crate::moved;

/// The current project's crew, once the checkout's policy is accepted, and the event log.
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
