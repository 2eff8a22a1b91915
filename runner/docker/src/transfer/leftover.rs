//! Ends the transfers of sandboxes and offline containers, whichever runner began them.

use std::fs::File;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::state::COMPOSE;

use super::Transfers;
use super::manifest::{self, Manifest};
use crate::client::Client;
use crate::labels;

/// Fetches what a sandbox wrote, if its files were copied to the volume called `name`. None of its code
/// may still run.
pub(crate) async fn finish(client: &Client, name: &str) -> Result<()> {
    let Ok(folder) = File::open(manifest::folder(name)?) else { return Ok(()) };
    // Another runner may be doing the same, and the folders may be in new use once it has done so.
    let _alone = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await??;
    let Some(manifest) = Manifest::read(name)? else { return Manifest::forget(name) };
    let is_compose = manifest.labels.get(labels::SANDBOX).is_some_and(|id| id == COMPOSE);
    let is_elsewhere = manifest.endpoint != client.platform().await?.endpoint;
    if is_elsewhere && !is_compose && client.volume(name).await?.is_none() {
        let message =
            format!("a sandbox's changes are still in the engine at {}", manifest.endpoint);
        let give_up = format!("to give them up, delete {}", manifest::folder(name)?.display());
        bail!(Failure::system(message).hint("start that engine, and try again").hint(give_up));
    }
    let transfers = Transfers::new(client, manifest, Vec::new())?;
    transfers.fetch_all().await?;
    transfers.close().await?;
    // Compose may start the same sandbox again.
    if is_compose { Ok(()) } else { Manifest::forget(name) }
}

/// Does that for each sandbox with this label, and removes the copies of such offline containers.
pub(crate) async fn finish_labelled(client: &Client, label: (&str, &str)) -> Result<()> {
    for manifest in Manifest::labelled(&[label])? {
        if manifest.labels.contains_key(labels::SANDBOX) {
            finish(client, &manifest.volume).await?;
        }
    }
    remove_offline_copies(client, label).await
}

/// Removes the copies that were made for offline containers with this label, whose runner was killed.
pub(crate) async fn remove_offline_copies(client: &Client, label: (&str, &str)) -> Result<()> {
    for Manifest { volume, labels, .. } in Manifest::labelled(&[label])? {
        // The engine refuses while a live runner's ferry has the volume.
        if !labels.contains_key(labels::SANDBOX) && client.remove_volume(&volume).await.is_ok() {
            Manifest::forget(&volume)?;
        }
    }
    Ok(())
}
