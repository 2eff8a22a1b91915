//! Ends the transfers of sandboxes and offline containers, whichever runner began them.

use std::fs::File;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;

use super::Transfers;
use super::manifest::{self, Manifest};
use crate::client::Client;

/// Fetches what a sandbox wrote, if its files were copied to the volume called `name`. None of its code
/// may still run.
pub(crate) async fn finish(client: &Client, name: &str) -> Result<()> {
    let Ok(folder) = File::open(manifest::folder(name)?) else { return Ok(()) };
    // Another runner may be doing the same, and the folders may be in new use once it has done so.
    let _alone = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await??;
    let Some(manifest) = Manifest::read(name)? else { return Manifest::forget(name) };
    let is_compose = manifest.is_of_compose();
    let is_elsewhere = manifest.endpoint != client.address();
    if is_elsewhere && !is_compose && client.volume(name).await?.is_none() {
        let message =
            format!("a sandbox's changes are still in the engine at {}", manifest.endpoint);
        let give_up = format!("to give them up, delete {}", manifest::folder(name)?.display());
        bail!(Failure::system(message).hint("start that engine, and try again").hint(give_up));
    }
    let transfers = Transfers::new(client, manifest, Vec::new())?;
    transfers.fetch_all().await?;
    transfers.withdraw_live_files().await?;
    transfers.close().await?;
    // Compose may start the same sandbox again.
    if is_compose { Ok(()) } else { Manifest::forget(name) }
}

/// Does that for each sandbox with this label, and removes the copies of such offline containers.
pub(crate) async fn finish_labelled(client: &Client, label: (&str, &str)) -> Result<()> {
    for manifest in Manifest::labelled(&[label])? {
        match manifest.is_of_sandbox() {
            true => finish(client, &manifest.volume).await?,
            false => remove_copies(client, &manifest.volume).await?,
        }
    }
    Ok(())
}

/// Removes the copies that were made for offline containers with this label, whose runner was killed.
pub(crate) async fn remove_offline_copies(client: &Client, label: (&str, &str)) -> Result<()> {
    for manifest in Manifest::labelled(&[label])?.iter().filter(|found| !found.is_of_sandbox()) {
        remove_copies(client, &manifest.volume).await?;
    }
    Ok(())
}

async fn remove_copies(client: &Client, volume: &str) -> Result<()> {
    // The engine refuses while a live runner's ferry has the volume.
    if client.remove_volume(volume).await.is_ok() { Manifest::forget(volume) } else { Ok(()) }
}
