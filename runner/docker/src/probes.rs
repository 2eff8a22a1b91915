//! Trials for `ringwall doctor`. The engine's machine may be a virtual one, so containers are asked.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::state;
use ringwall_sandbox::engine::{Access, Chunk, Labels, Stdio};
use serde::Deserialize;

use crate::Docker;
use crate::client::{Container, Features, Info, Mount};

/// Ends a probe that hangs, or whose doctor was killed. The wall is ready within a second.
const PROBE_SECONDS: &str = "60";

const WALL_READY: &str = "the cell is ready";

/// What `ringwall-init features` prints.
#[derive(Deserialize)]
pub struct Confinement {
    pub landlock: Option<u32>,
    pub seccomp: bool,
}

/// Gives what the engine says of itself.
pub async fn description(docker: &Docker) -> Result<(Info, Features)> {
    let client = docker.client().await?;
    Ok((client.info().await?, client.features().await?))
}

pub async fn has_network(docker: &Docker, name: &str) -> Result<bool> {
    docker.client().await?.has_network(name).await
}

/// Makes a network, and removes it again.
pub async fn network(docker: &Docker) -> Result<()> {
    let client = docker.client().await?;
    let name = format!("ringwall-doctor-{}", state::random_id()?);
    client.create_network(&name, Labels::new()).await?;
    client.remove_network(&name).await
}

/// Has a wall set up a cell in the appliance `image`.
pub async fn wall(docker: &Docker, image: &str) -> Result<()> {
    let container = Container {
        capabilities: vec!["NET_ADMIN"],
        mounts: vec![Mount::Tmpfs { target: "/run".into(), options: "size=1m".into() }],
        ..probe(image, &["ringwall-proxy", "wall", "--socket", "/run/wall.sock"])
    };
    output_until(docker, "wall", &container, WALL_READY).await.map(drop)
}

/// Shows that the engine sees two folders of this machine.
///
/// The engine refuses a mount whose source it lacks. The project's folder alone would not do: a
/// machine that the engine shares with others may have one of that name.
pub async fn mounts(docker: &Docker, image: &str, project: &Path, fresh: &Path) -> Result<()> {
    let mounts = [(project, "/project"), (fresh, "/state")];
    let mounts = mounts.map(|(source, target)| Mount::bind(source, target, Access::Read));
    let container = Container { mounts: mounts.into(), ..probe(image, &["echo", "mounted"]) };
    output_until(docker, "mounts", &container, "mounted").await.map(drop)
}

/// Asks init which kinds of confinement work in a container.
pub async fn confinement(docker: &Docker, image: &str) -> Result<Confinement> {
    let container = probe(image, &["ringwall-init", "features"]);
    let output = output_until(docker, "init", &container, "}").await?;
    serde_json::from_str(&output).with_context(|| format!("init printed {output:?}"))
}

fn probe(image: &str, command: &[&str]) -> Container {
    let arguments = ["timeout", PROBE_SECONDS].into_iter().chain(command.iter().copied());
    Container {
        image: image.into(),
        entrypoint: Some(arguments.map(str::to_owned).collect()),
        stdio: Stdio::Pipes,
        ..Container::default()
    }
}

/// Runs a container until it prints `mark`, and gives what it printed.
async fn output_until(
    docker: &Docker,
    role: &str,
    container: &Container,
    mark: &str,
) -> Result<String> {
    let client = docker.client().await?;
    let name = format!("ringwall-doctor-{}-{role}", state::random_id()?);
    let id = client.create(&name, container).await?;
    let watch = async {
        let mut streams = client.attach(&id, container.stdio).await?;
        client.start(&id).await?;
        let mut output = String::new();
        while !output.contains(mark) {
            match streams.output.next().await? {
                Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) => {
                    output.push_str(&String::from_utf8_lossy(&bytes));
                }
                None => bail!("the probe of the {role} failed: {}", output.trim()),
            }
        }
        Ok(output)
    };
    let output = watch.await;
    client.remove(&id).await?;
    output
}
