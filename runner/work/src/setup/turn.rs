//! This module lets one process at a time make what several need.

use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use ringwall_base::project::Project;

/// This is how often a step looks whether another has ended the work that both need.
const LOCK_POLL: Duration = Duration::from_millis(50);

/// Takes the right to make the thing of this `kind` that has the hexadecimal `key`. If another has
/// that right, this calls `on_wait` once, and waits.
pub async fn take_turn(
    project: &Project,
    kind: &str,
    key: &str,
    on_wait: impl FnOnce() -> Result<()>,
) -> Result<File> {
    // Keys share a few hundred locks, so that the locks' files need no pruning.
    let name = format!("{kind}-{}", &key[..2]);
    let mut on_wait = Some(on_wait);
    loop {
        if let Some(lock) = project.state().try_lock(&name)? {
            return Ok(lock);
        }
        on_wait.take().map_or(Ok(()), |on_wait| on_wait())?;
        tokio::time::sleep(LOCK_POLL).await;
    }
}
