//! Trials for `ringwall doctor`. An engine can be wrong about itself, and its machine may be a virtual
//! one, so containers are asked. They run as a sandbox's do: as the user, and confined by init.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::state;
use ringwall_base::user::User;
use ringwall_protocol::page::Report;
use ringwall_sandbox::engine::{Access, Chunk, Labels, Limits, Stdio};
use ringwall_sandbox::paths::{HOME, INIT, PROXY, WORKSPACE};

use crate::Docker;
use crate::client::{Container, Mount, strings};

/// This ends a probe that hangs. Each is done within a second on most machines.
const DEADLINE: Duration = Duration::from_secs(120);

const WALL_READY: &str = "the cell is ready";

/// These are small enough for any machine.
const LIMITS: Limits = Limits { memory: 256 << 20, cpus: 0.5, pids: 64 };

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
    // The wall does not end by itself, and must not outlast a doctor that is killed.
    let seconds = DEADLINE.as_secs().to_string();
    let container = Container {
        user: None,
        capabilities: vec!["NET_ADMIN"],
        mounts: vec![Mount::tmpfs("/run", "size=1m")],
        ..probe(image, &["timeout", &seconds, PROXY, "wall", "--socket", "/run/wall.sock"])
    };
    output_until(docker, "wall", &container, WALL_READY).await.map(drop)
}

/// Gives init's checks of a container that has no limits and none of this machine's files.
pub async fn confinement(docker: &Docker, image: &str) -> Result<Report> {
    report(docker, "init", &features(image)).await
}

/// Gives init's checks of a container that has limits.
pub async fn limits(docker: &Docker, image: &str) -> Result<Report> {
    report(docker, "limits", &Container { limits: Some(LIMITS), ..features(image) }).await
}

/// Gives init's checks of a container that has `project` as its workspace.
pub async fn checkout(docker: &Docker, image: &str, project: &Path) -> Result<Report> {
    let mounts = vec![Mount::bind(project, WORKSPACE, Access::Write)];
    report(docker, "checkout", &Container { mounts, ..features(image) }).await
}

/// Has a confined container make the file `name` in `folder`, which is mounted from this machine.
pub async fn make_file(docker: &Docker, image: &str, folder: &Path, name: &str) -> Result<()> {
    let script = format!("touch {HOME}/{name} && echo written");
    let container = Container {
        mounts: vec![Mount::bind(folder, HOME, Access::Write)],
        ..probe(image, &[INIT, "confine", "--", "sh", "-c", &script])
    };
    output_until(docker, "mounts", &container, "written").await.map(drop)
}

fn features(image: &str) -> Container {
    probe(image, &[INIT, "features"])
}

fn probe(image: &str, command: &[&str]) -> Container {
    Container {
        image: image.into(),
        entrypoint: Some(strings(command)),
        user: Some(User::current().to_string()),
        stdio: Stdio::Pipes,
        ..Container::default()
    }
}

async fn report(docker: &Docker, role: &str, container: &Container) -> Result<Report> {
    let output = output_until(docker, role, container, "]}\n").await?;
    // The engine may have printed warnings of its own first.
    let last = output.lines().next_back().unwrap_or_default();
    serde_json::from_str(last).with_context(|| format!("init printed {output:?}"))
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
    let (id, mut streams) = client.start_attached(&name, container).await?;
    let watch = async {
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
    let output = tokio::time::timeout(DEADLINE, watch).await;
    client.remove(&id).await?;
    output.with_context(|| format!("the probe of the {role} did not end"))?
}
