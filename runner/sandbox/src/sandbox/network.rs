//! The engine network that a project's proxies dial out from.

use std::fs::File;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::state::{make_private_folder, state_home};

use super::{Launcher, labels};

impl Launcher {
    pub fn network_name(&self) -> String {
        self.options.network.clone().unwrap_or_else(|| format!("ringwall-{}", self.project.key()))
    }

    /// Makes sure that the network is there, and stays until the returned lock is dropped.
    ///
    /// A network outlives its sandboxes, which makes the next start quicker. But an engine has
    /// addresses for only about thirty, so making one first removes this user's idle ones.
    pub(super) async fn hold_network(&self) -> Result<File> {
        let name = self.network_name();
        let shared = lock(File::lock_shared).await?;
        if self.engine.has_network(&name).await? {
            return Ok(shared);
        }
        if self.options.network.is_some() {
            let message = format!("the engine has no network called `{name}`");
            bail!(Failure::usage(message).hint("`docker network ls` lists them"));
        }
        drop(shared);
        let exclusive = lock(File::lock).await?;
        if !self.engine.has_network(&name).await? {
            let owner = state_home()?.display().to_string();
            for network in self.engine.networks(&[(labels::STATE, &owner)]).await? {
                // The engine refuses to remove one that is in use.
                let _ = self.engine.remove_network(&network).await;
            }
            let mut labels = labels::of_project(&self.project);
            labels.insert(labels::STATE.to_owned(), owner);
            self.engine.create_network(&name, labels).await?;
        }
        Ok(exclusive)
    }
}

async fn lock(take: fn(&File) -> std::io::Result<()>) -> Result<File> {
    let folder = state_home()?;
    make_private_folder(&folder)?;
    let path = folder.join("networks.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(tokio::task::spawn_blocking(move || take(&file).map(|()| file)).await??)
}
