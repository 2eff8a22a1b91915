//! Starts a sandbox's containers. What does not depend on something else happens side by side.

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use ringwall_sandbox::engine::{Description, Stdio, Streams};
use ringwall_sandbox::failed_proof;
use ringwall_sandbox::paths::INIT;
use ringwall_sandbox::secrets::Secrets;
use ringwall_sandbox::services::has_copies;
use tokio::sync::oneshot;

use crate::client::{Client, ContainerId, strings};
use crate::containers::Containers;
use crate::instance::{ContainerIds, DockerInstance};
use crate::{Docker, copies, labels, network, secrets, siblings};

pub(crate) async fn start(
    docker: &Docker,
    sandbox: &Description,
    secrets: &Secrets,
) -> Result<(DockerInstance, Streams)> {
    let client = docker.client().await?;
    let containers = &docker.containers(sandbox).await?;
    let has_copies = has_copies(sandbox.policy.policy());
    let volumes = containers.volumes.iter().map(|volume| {
        client.create_volume(&volume.name, volume.labels.clone(), volume.options.clone())
    });
    try_join_all(volumes).await?;

    // Each of these runs to its end, so that nothing is made after a failure was cleared up.
    let (wall_is_up, wall_id) = oneshot::channel();
    let cell = async move {
        // Podman creates no container that shares the network of one that does not exist yet.
        let wall = containers.create(client, "wall", &containers.wall).await?;
        let wall_started = async {
            client.start(&wall).await?;
            // The send fails only if the proxy does not wait for the wall.
            let _ = wall_is_up.send(wall.clone());
            anyhow::Ok(())
        };
        let (started, agent) =
            tokio::join!(wall_started, containers.create(client, "agent", &containers.agent));
        let agent = started.and(agent)?;
        // Nor does it attach to one before that network is there.
        let streams = match containers.agent.stdio {
            Stdio::Logged => Streams::empty(),
            stdio => with_last_words(client, &wall, client.attach(&agent, stdio).await).await?,
        };
        if !has_copies {
            with_last_words(client, &wall, client.start(&agent).await).await?;
        }
        anyhow::Ok((wall, agent, streams))
    };
    // The proxy reads its secrets as it starts, and they go in through the wall.
    let has_secrets = async {
        if secrets.is_empty() {
            return Ok(());
        }
        secrets::deliver(client, secrets, &wall_id.await?, sandbox.user).await
    };
    let (cell, proxy) = tokio::join!(cell, start_proxy(client, sandbox, containers, has_secrets));
    let ((wall, agent, streams), proxy) = (cell?, proxy?);
    if has_copies {
        prove_cell(client, containers).await?;
        copies::start(docker, sandbox, containers, &wall).await?;
        with_last_words(client, &wall, client.start(&agent).await).await?;
    }
    let parts = ContainerIds { wall, proxy, agent };
    let Description { project, folder, stdio, .. } = sandbox;
    let instance =
        DockerInstance::new(client, project, folder, parts, *stdio, containers.transfers.clone());
    Ok((instance, streams))
}

async fn start_proxy(
    client: &Client,
    sandbox: &Description,
    containers: &Containers,
    has_secrets: impl Future<Output = Result<()>>,
) -> Result<ContainerId> {
    let _network = network::hold(client, sandbox).await?;
    let proxy = containers.create(client, "proxy", &containers.proxy).await?;
    siblings::join(client, sandbox.project.root(), &proxy, sandbox.policy.policy()).await?;
    has_secrets.await?;
    client.start(&proxy).await?;
    Ok(proxy)
}

/// A wall that could not set the cell up is gone by now, and only its own last lines say why.
async fn with_last_words<T>(client: &Client, wall: &ContainerId, of_agent: Result<T>) -> Result<T> {
    let Err(error) = of_agent else { return of_agent };
    let said = client.log_tail(wall).await.unwrap_or_default();
    Err(error.context(format!("cannot start the agent. The wall's last words:\n{said}")))
}

/// Copies of services start before the agent, and no untrusted code starts before a proof.
async fn prove_cell(client: &Client, containers: &Containers) -> Result<()> {
    let mut prover = containers.agent.clone();
    prover.entrypoint = Some(strings(&[INIT, "prove"]));
    prover.stdio = Stdio::Logged;
    prover.labels = labels::of_part(&prover.labels, "prover");
    let id = containers.create(client, "prover", &prover).await?;
    client.start(&id).await?;
    if client.wait(&id).await? != 0 {
        bail!(failed_proof(&client.log_tail(&id).await?));
    }
    Ok(())
}
