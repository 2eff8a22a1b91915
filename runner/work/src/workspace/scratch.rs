//! A scratch workspace serves one gate or one run of setup. It never holds work, so it is never kept.

use anyhow::{Context, Result};
use ringwall_base::project::Project;
use ringwall_base::state::random_id;
use ringwall_sandbox::engine::Engine;

use super::trash::empty_trash;
use super::{Workspace, WorkspaceFolder};

const SCRATCH: &str = "scratch";

impl Workspace {
    /// Takes a new scratch workspace. [`sweep`] deletes one that was not discarded.
    pub fn scratch(project: &Project) -> Result<Workspace> {
        let folder =
            WorkspaceFolder::inside(project, SCRATCH, format!("{SCRATCH}-{}", random_id()?));
        folder.take()?.context("another runner has the new workspace")
    }
}

/// Removes the sandboxes and the scratch workspaces that no runner has any more, and what waits to
/// be deleted.
pub async fn sweep(engine: &dyn Engine, project: &Project) -> Result<()> {
    ringwall_sandbox::remove_abandoned(engine, project).await?;
    for folder in WorkspaceFolder::all_inside(project, SCRATCH)? {
        if let Some(abandoned) = folder.take()? {
            abandoned.discard(engine).await?;
        }
    }
    empty_trash(project)
}
