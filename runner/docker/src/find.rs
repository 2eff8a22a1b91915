//! Finds and removes sandboxes by the labels on their containers and volumes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use ringwall_base::project::Project;
use ringwall_sandbox::engine::{Found, Stdio};

use crate::client::{Client, ListedContainer};
use crate::instance::{ContainerIds, DockerInstance};
use crate::labels;
use crate::transfer::{self, Transfers};

/// The proxy needs a moment to write out its last records.
pub(crate) const PROXY_GRACE: Duration = Duration::from_secs(10);

/// The engine finishes calls whose caller has gone, so a container can appear after the listing.
/// Its volume then cannot be removed, and the next try finds it.
const REMOVAL_TRIES: u32 = 10;
const REMOVAL_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn running(client: &Client, project: &Project) -> Result<Vec<Found>> {
    let containers = client.containers(&[(labels::PROJECT, project.key())]).await?;
    let mut by_part: BTreeMap<(&str, &str), &ListedContainer> = BTreeMap::new();
    for container in &containers {
        let label = |name| container.labels.get(name).map_or("", String::as_str);
        if container.running || label(labels::PART) != "agent" {
            by_part.insert((label(labels::SANDBOX), label(labels::PART)), container);
        }
    }
    let found = |(&(id, _), agent): (&(&str, &str), &&ListedContainer)| {
        let container = |part| Some(by_part.get(&(id, part))?.id.clone());
        let parts = ContainerIds {
            wall: container("wall")?,
            proxy: container("proxy")?,
            agent: agent.id.clone(),
        };
        let folder = project.state().existing_sandbox(id)?;
        Some(Transfers::of(client, project, id).map(|transfers| {
            let instance =
                DockerInstance::new(client, project, &folder, parts, Stdio::Logged, transfers);
            Found { id: id.to_owned(), labels: agent.labels.clone(), instance: Arc::new(instance) }
        }))
    };
    by_part.iter().filter(|((_, part), _)| *part == "agent").filter_map(found).collect()
}

pub(crate) async fn remains(client: &Client, project: &Project) -> Result<BTreeSet<String>> {
    let ours = [(labels::PROJECT, project.key())];
    let (containers, volumes) = tokio::try_join!(client.containers(&ours), client.volumes(&ours))?;
    let all = containers.into_iter().map(|container| container.labels);
    let all = all.chain(volumes.into_iter().map(|(_, labels)| labels));
    Ok(all.filter_map(|mut labels| labels.remove(labels::SANDBOX)).collect())
}

pub(crate) async fn busy_projects(client: &Client) -> Result<BTreeSet<String>> {
    let agents = client.containers(&[(labels::PART, "agent")]).await?;
    Ok(agents.into_iter().filter_map(|mut agent| agent.labels.remove(labels::PROJECT)).collect())
}

pub(crate) async fn remove(client: &Client, project: &Project, sandbox: &str) -> Result<()> {
    let ours = [(labels::PROJECT, project.key()), (labels::SANDBOX, sandbox)];
    let copies = transfer::volume_name(project, sandbox);
    let mut tries = 1;
    while let Err(error) = remove_listed(client, &ours, &copies).await {
        if tries == REMOVAL_TRIES {
            return Err(error);
        }
        tries += 1;
        tokio::time::sleep(REMOVAL_PAUSE).await;
    }
    Ok(())
}

async fn remove_listed(client: &Client, ours: &[(&str, &str)], copies: &str) -> Result<()> {
    let (containers, volumes) = tokio::try_join!(client.containers(ours), client.volumes(ours))?;
    let removals = containers.iter().map(|container| remove_container(client, container));
    join_all(removals).await.into_iter().collect::<Result<()>>()?;
    transfer::finish(client, copies).await?;
    try_join_all(volumes.iter().map(|(name, _)| client.remove_volume(name))).await.map(drop)
}

async fn remove_container(client: &Client, container: &ListedContainer) -> Result<()> {
    let is_proxy = container.labels.get(labels::PART).is_some_and(|part| part == "proxy");
    if container.running && is_proxy {
        client.signal(&container.id, "SIGTERM").await?;
        // However it ends, it is removed next.
        let _ = tokio::time::timeout(PROXY_GRACE, client.wait(&container.id)).await;
    }
    client.remove(&container.id).await
}
