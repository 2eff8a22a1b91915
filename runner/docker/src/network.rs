//! The engine network that a project's proxies dial out from.

use std::fs::File;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::{make_private_folder, state_home};
use ringwall_sandbox::engine::Description;

use crate::client::Client;
use crate::labels;

pub(crate) fn name(sandbox: &Description) -> String {
    let own = || format!("ringwall-{}", sandbox.project.key());
    sandbox.options.network.clone().unwrap_or_else(own)
}

/// Makes sure that the sandbox's network is there, and stays until the returned lock is dropped.
///
/// A network outlives its sandboxes, which makes the next start quicker. But an engine has
/// addresses for only about thirty, so making one first removes this user's idle ones.
pub(crate) async fn hold(client: &Client, sandbox: &Description) -> Result<File> {
    let name = name(sandbox);
    let shared = lock(File::lock_shared).await?;
    if client.has_network(&name).await? {
        return Ok(shared);
    }
    if sandbox.options.network.is_some() {
        let message = format!("the engine has no network called `{name}`");
        bail!(Failure::usage(message).hint("`docker network ls` lists them"));
    }
    drop(shared);
    let exclusive = lock(File::lock).await?;
    if !client.has_network(&name).await? {
        let owner = state_home()?.display().to_string();
        for network in client.networks(&[(labels::STATE, &owner)]).await? {
            // The engine refuses to remove one that is in use.
            let _ = client.remove_network(&network).await;
        }
        let mut labels = labels::of_project(&sandbox.project);
        labels.insert(labels::STATE.to_owned(), owner);
        client.create_network(&name, labels).await?;
    }
    Ok(exclusive)
}

/// Removes the project's own network, unless the project still has a container.
pub(crate) async fn remove_if_idle(client: &Client, project: &Project) -> Result<()> {
    let ours = [(labels::PROJECT, project.key())];
    if client.containers(&ours).await?.is_empty() {
        for network in client.networks(&ours).await? {
            client.remove_network(&network).await?;
        }
    }
    Ok(())
}

async fn lock(take: fn(&File) -> std::io::Result<()>) -> Result<File> {
    let folder = state_home()?;
    make_private_folder(&folder)?;
    let path = folder.join("networks.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(tokio::task::spawn_blocking(move || take(&file).map(|()| file)).await??)
}
