//! Finds and removes sandboxes by the labels on their containers and volumes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use ringwall_base::project::Project;
use ringwall_base::state::{ProjectState, SandboxFolder};
use ringwall_sandbox::engine::{Found, Stdio};

use crate::client::{Client, ListedContainer};
use crate::instance::{ContainerIds, DockerInstance};
use crate::labels;
use crate::transfer::{FILES, Transfers};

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
        Some(Transfers::of(client, &folder).map(|transfers| {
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
    let folder = project.state().existing_sandbox(sandbox);
    let mut tries = 1;
    while let Err(error) = remove_listed(client, &ours, folder.as_ref()).await {
        if tries == REMOVAL_TRIES {
            return Err(error);
        }
        tries += 1;
        tokio::time::sleep(REMOVAL_PAUSE).await;
    }
    Ok(())
}

async fn remove_listed(
    client: &Client,
    ours: &[(&str, &str)],
    folder: Option<&SandboxFolder>,
) -> Result<()> {
    let (containers, volumes) = tokio::try_join!(client.containers(ours), client.volumes(ours))?;
    let removals = containers.iter().map(|container| remove_container(client, container));
    join_all(removals).await.into_iter().collect::<Result<()>>()?;
    if let Some(folder) = folder {
        finish_transfers(client, folder).await?;
    }
    try_join_all(volumes.iter().map(|(name, _)| client.remove_volume(name))).await.map(drop)
}

/// Fetches what a sandbox wrote, if its files were copied to the engine. None of its code may still run.
pub(crate) async fn finish_transfers(client: &Client, folder: &SandboxFolder) -> Result<()> {
    if !Transfers::exist(folder) {
        return Ok(());
    }
    // Another runner may be doing the same, and its folders may be in new use once it has done so.
    let lock = File::create(folder.path().join("transfers.lock"))?;
    let _alone = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    let Some(transfers) = Transfers::of(client, folder)? else { return Ok(()) };
    transfers.fetch_all().await?;
    transfers.close().await?;
    // Compose may start the same sandbox again.
    if folder.is_compose() { Ok(()) } else { Transfers::forget(folder) }
}

/// Finds the sandboxes whose copied files have all of `wanted` as labels.
pub(crate) async fn transfers_labelled(
    client: &Client,
    wanted: &[(&str, &str)],
) -> Result<Vec<(SandboxFolder, Arc<Transfers>)>> {
    let mut found = Vec::new();
    for (_, labels) in client.volumes(&[wanted, &[(labels::PART, FILES)]].concat()).await? {
        let Some((project, id)) = labels.get(labels::PROJECT).zip(labels.get(labels::SANDBOX))
        else {
            continue;
        };
        if let Some(folder) = ProjectState::of(project)?.existing_sandbox(id) {
            found.extend(Transfers::of(client, &folder)?.map(|transfers| (folder, transfers)));
        }
    }
    Ok(found)
}

/// Removes the copies that were made for offline containers with this label, whose runner was killed.
pub(crate) async fn remove_offline_copies(client: &Client, label: (&str, &str)) -> Result<()> {
    for (name, labels) in client.volumes(&[label, (labels::PART, FILES)]).await? {
        if !labels.contains_key(labels::SANDBOX) {
            // The engine refuses while a live runner's ferry has the volume.
            let _ = client.remove_volume(&name).await;
        }
    }
    Ok(())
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
