//! Finds and removes a project's sandboxes, whichever process or Compose started them.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::{HeldLock, SandboxFolder};
use ringwall_base::sweeper;

use crate::engine::{Engine, Found, Journal};
use crate::{Live, audit};

/// This is how often a runner looks whether a sweeper has removed a sandbox.
const CLAIM_POLL: Duration = Duration::from_millis(50);

/// This project's sandboxes whose agent runs. The one that logged last comes first.
pub async fn running(engine: &dyn Engine, project: &Project) -> Result<Vec<Live>> {
    let with_folder = |Found { id, labels, instance }| {
        Some(Live { folder: project.state().existing_sandbox(&id)?, labels, instance })
    };
    let mut running: Vec<_> =
        engine.running(project).await?.into_iter().filter_map(with_folder).collect();
    running.sort_by_cached_key(|live| Reverse(live.folder.last_logged()));
    Ok(running)
}

/// The same as [`running`], and it needs no engine where every sandbox is known to have ended.
pub async fn running_if_any(engine: &dyn Engine, project: &Project) -> Result<Vec<Live>> {
    match running(engine, project).await {
        Err(_) if !project.state().may_have_running_sandboxes()? => Ok(Vec::new()),
        found => found,
    }
}

/// The running sandbox whose id starts with `id`, or all of them. None at all is an error.
pub async fn chosen(engine: &dyn Engine, project: &Project, id: Option<&str>) -> Result<Vec<Live>> {
    let mut found = running(engine, project).await?;
    let wanted = id.map(|id| project.state().sandbox(id)).transpose()?;
    found.retain(|live| wanted.as_ref().is_none_or(|wanted| wanted.id() == live.folder.id()));
    if found.is_empty() {
        bail!(Failure::usage(match wanted {
            Some(folder) => format!("sandbox {} is not running", folder.id()),
            None => "this project has no running sandbox".to_owned(),
        }));
    }
    Ok(found)
}

/// Removes this project's sandboxes that no runner has any more. Success means that none of them runs,
/// but for those whose command waits to be adopted.
pub async fn remove_abandoned(engine: &dyn Engine, project: &Project) -> Result<()> {
    remove_unclaimed(engine, project, remains(engine, project).await?).await
}

/// Removes those of the sandboxes that wait to be adopted for which `is_meant` holds.
pub async fn remove_orphans(
    engine: &dyn Engine,
    project: &Project,
    is_meant: impl Fn(&Live) -> bool,
) -> Result<()> {
    // Where no sandbox has a journal, no engine need answer.
    if !project.state().sandboxes()?.iter().any(is_adoptable) {
        return Ok(());
    }
    for live in running(engine, project).await?.iter().filter(|live| is_meant(live)) {
        if is_adoptable(&live.folder)
            && let Some(_lock) = live.folder.claim()?
        {
            remove(engine, project, &live.folder).await?;
        }
    }
    Ok(())
}

/// Returns once a sandbox that its runner has let go of has ended, so that its log is complete. If a
/// sweeper is removing it, this waits for that.
pub async fn await_end(
    engine: &dyn Engine,
    project: &Project,
    folder: &SandboxFolder,
) -> Result<()> {
    while !has_ended(folder) {
        match folder.claim()? {
            Some(_lock) => return remove(engine, project, folder).await,
            None => tokio::time::sleep(CLAIM_POLL).await,
        }
    }
    Ok(())
}

/// Takes a sandbox's lock, which a sweeper may hold for a moment.
pub(crate) async fn await_claim(folder: &SandboxFolder) -> Result<HeldLock> {
    loop {
        match folder.claim()? {
            Some(lock) => return Ok(lock),
            None => tokio::time::sleep(CLAIM_POLL).await,
        }
    }
}

/// Does what [`remove_abandoned`] does, but leaves to the sweeper those that have ended.
pub(crate) async fn end_abandoned(engine: &dyn Engine, project: &Project) -> Result<()> {
    let mut folders = remains(engine, project).await?;
    folders.retain(|folder| !(has_ended(folder) && sweeper::leave(project)));
    remove_unclaimed(engine, project, folders).await
}

async fn remains(engine: &dyn Engine, project: &Project) -> Result<Vec<SandboxFolder>> {
    let ids = engine.remains(project).await?;
    // A sandbox with no folder here is another user's, and Compose's has no runner to outlive.
    let folders = ids.iter().filter_map(|id| project.state().existing_sandbox(id));
    Ok(folders.filter(|folder| !folder.is_compose()).collect())
}

async fn remove_unclaimed(
    engine: &dyn Engine,
    project: &Project,
    folders: Vec<SandboxFolder>,
) -> Result<()> {
    let mut unclaimed = Vec::new();
    for folder in folders {
        unclaimed.extend(folder.claim()?.map(|lock| (folder, lock)));
    }
    if unclaimed.iter().any(|(folder, _)| is_adoptable(folder)) {
        let running = engine.running(project).await?;
        let runs = |folder: &SandboxFolder| running.iter().any(|found| found.id == folder.id());
        unclaimed.retain(|(folder, _)| !(is_adoptable(folder) && runs(folder)));
    }
    let removals = unclaimed.into_iter().map(|(folder, lock)| async move {
        remove(engine, project, &folder).await.map(|()| drop(lock))
    });
    try_join_all(removals).await.map(drop)
}

/// Ends a sandbox, notes where its log ended, and has the rest of it removed.
pub(crate) async fn end(
    engine: &dyn Engine,
    project: &Project,
    folder: &SandboxFolder,
) -> Result<()> {
    if !sweeper::leave(project) {
        return remove(engine, project, folder).await;
    }
    engine.end(project, folder).await?;
    note_end(folder)
}

/// Removes all that the engine has of a sandbox, and notes where its log ended.
pub(crate) async fn remove(
    engine: &dyn Engine,
    project: &Project,
    folder: &SandboxFolder,
) -> Result<()> {
    engine.remove(project, folder.id()).await?;
    // A head that was noted earlier must stay, or it would vouch for a log that has changed since.
    if has_ended(folder) { Ok(()) } else { note_end(folder) }
}

fn note_end(folder: &SandboxFolder) -> Result<()> {
    Journal::remove(folder)?;
    folder.end(audit::head(&folder.audit_path())?)
}

fn is_adoptable(folder: &SandboxFolder) -> bool {
    Journal::number_in(folder).is_some()
}

fn has_ended(folder: &SandboxFolder) -> bool {
    folder.stored_record().is_ok_and(|record| record.ended.is_some())
}
