//! This module brings a newly accepted policy to the sandboxes that already run.

mod edit;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_sandbox::accept::Snapshot;

pub use self::edit::{allow, warn_of_receiver, write};
use crate::compose;
use crate::engine;

/// Brings `accepted` to the project's Compose file and to every running sandbox.
pub async fn put_in_force(project: &Project, accepted: &Snapshot) -> Result<()> {
    let refreshed = compose::refresh(project, accepted).await;
    reload_running(project, accepted).await.and(refreshed)
}

/// Returns once every running sandbox follows `accepted`, or fails and names those that do not.
pub async fn reload_running(project: &Project, accepted: &Snapshot) -> Result<()> {
    if !project.state().may_have_running_sandboxes()? {
        return Ok(());
    }
    let engine = engine::chosen();
    // An abandoned sandbox has no runner that would bring it the new policy.
    ringwall_sandbox::remove_abandoned(&*engine, project).await?;
    ringwall_sandbox::remove_orphans(&*engine, project, |_| true).await?;
    let running = ringwall_sandbox::running(&*engine, project).await?;
    let results = join_all(running.iter().map(|live| live.reload(accepted))).await;

    let mut refusals = Vec::new();
    for (live, result) in running.iter().zip(results) {
        let id = live.folder.id();
        match result {
            Ok(()) => ui::note(format_args!("It is in force in sandbox {id}.")),
            Err(error) => refusals.push(format!("sandbox {id} keeps its last policy: {error:#}")),
        }
    }
    if !refusals.is_empty() {
        bail!(Failure::no(refusals.join("\n")).hint("the next start follows the new policy"));
    }
    Ok(())
}
