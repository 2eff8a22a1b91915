//! This module lets the proxy reach siblings on the project's Compose network. The proxy joins that
//! network; the cell never does.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ringwall_policy::{Destination, Policy};
use ringwall_sandbox::accept::Snapshot;
use tokio::sync::watch;

use crate::client::{Client, ContainerId, ListedContainer};

const COMPOSE_FOLDER: &str = "com.docker.compose.project.working_dir";
const COMPOSE_SERVICE: &str = "com.docker.compose.service";

/// A sibling may be started after the sandbox, and is found this soon.
const POLL: Duration = Duration::from_secs(2);

/// Puts the proxy on a network of each of the project's Compose containers that `policy` names.
pub(crate) async fn join(
    client: &Client,
    root: &Path,
    proxy: &ContainerId,
    policy: &Policy,
) -> Result<()> {
    let names = sibling_names(policy);
    if names.is_empty() {
        return Ok(());
    }
    let containers = client.containers(&[]).await?;
    let own = containers.iter().filter(|container| container.id == *proxy);
    let mut joined: BTreeSet<_> = own.flat_map(|proxy| &proxy.networks).collect();
    let is_sibling = |container: &&ListedContainer| {
        let folder = container.labels.get(COMPOSE_FOLDER);
        let known_as = container.labels.get(COMPOSE_SERVICE).into_iter().chain([&container.name]);
        container.running
            && known_as.into_iter().any(|name| names.contains(&*name.to_lowercase()))
            && folder.is_some_and(|folder| {
                Path::new(folder).canonicalize().is_ok_and(|real| real == root)
            })
    };
    for sibling in containers.iter().filter(is_sibling) {
        // The three built-in networks have no names to look up, and are not the project's own.
        let networks = sibling.networks.iter();
        let usable = networks.filter(|name| !["host", "none", "bridge"].contains(&name.as_str()));
        if !sibling.networks.iter().any(|network| joined.contains(network))
            && let Some(network) = usable.min()
        {
            client.join_network(proxy, network).await?;
            joined.insert(network);
        }
    }
    Ok(())
}

/// Keeps the proxy on the siblings' networks, as the policy changes and siblings come and go.
pub(crate) async fn follow(
    client: &Client,
    root: &Path,
    proxy: &ContainerId,
    mut policy: watch::Receiver<Snapshot>,
) -> Infallible {
    loop {
        let _ = tokio::time::timeout(POLL, policy.changed()).await;
        let now = policy.borrow().clone();
        // A sibling or the proxy may be restarting, so an error is left for the next pass to mend.
        let _ = join(client, root, proxy, now.policy()).await;
    }
}

fn sibling_names(policy: &Policy) -> BTreeSet<&str> {
    let names = policy.services.iter().filter_map(|service| match &service.to {
        Destination::Sibling(name, _) => Some(name.as_str()),
        _ => None,
    });
    names.collect()
}
