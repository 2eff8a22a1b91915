//! Sandboxes found by their labels, whichever process or Compose started them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::{join_all, try_join_all};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_protocol::control::{Request, Response, Status};

use super::describe::{CONTROL_SOCKET, INIT, PROXY, words};
use super::labels;
use crate::audit;
use crate::engine::{ContainerId, Engine, Exec, ExecId, Labels, Listed, Stdio, Streams};

/// The proxy needs a moment to write out its last records.
const PROXY_GRACE: Duration = Duration::from_secs(10);

/// The engine finishes calls whose caller has gone, so a container can appear after the listing.
/// Its volume then cannot be removed, and the next try finds it.
const REMOVAL_TRIES: u32 = 10;
const REMOVAL_PAUSE: Duration = Duration::from_secs(1);

/// Far more than the status of a proxy that holds as many connections as it may.
const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// A sandbox whose containers exist.
#[derive(Clone, Debug)]
pub struct Live {
    pub engine: Engine,
    pub folder: SandboxFolder,
    /// The agent's.
    pub labels: Labels,
    pub wall: ContainerId,
    pub proxy: ContainerId,
    pub agent: ContainerId,
}

/// This project's sandboxes whose agent runs.
pub async fn running(engine: &Engine, project: &Project) -> Result<Vec<Live>> {
    let containers = engine.containers(&[(labels::PROJECT, project.key())]).await?;
    let mut parts: BTreeMap<(&str, &str), &Listed> = BTreeMap::new();
    for container in &containers {
        let label = |name| container.labels.get(name).map_or("", String::as_str);
        if container.running || label(labels::PART) != "agent" {
            parts.insert((label(labels::SANDBOX), label(labels::PART)), container);
        }
    }
    let live = |folder: SandboxFolder| {
        let part = |part| parts.get(&(folder.id(), part)).copied();
        let (wall, proxy, agent) = (part("wall")?, part("proxy")?, part("agent")?);
        Some(Live {
            engine: engine.clone(),
            folder: folder.clone(),
            labels: agent.labels.clone(),
            wall: wall.id.clone(),
            proxy: proxy.id.clone(),
            agent: agent.id.clone(),
        })
    };
    // A project keeps the folder of every sandbox that it ever had, so they are not listed.
    let agents = parts.keys().filter(|(_, part)| *part == "agent");
    let mut folders: Vec<_> =
        agents.filter_map(|(id, _)| project.state().existing_sandbox(id)).collect();
    folders.sort_by_cached_key(|folder| Reverse(folder.last_logged()));
    Ok(folders.into_iter().filter_map(live).collect())
}

/// The same, and it needs no engine where every sandbox is known to have ended.
pub async fn running_if_any(project: &Project) -> Result<Vec<Live>> {
    match async { running(&Engine::connect().await?, project).await }.await {
        Err(_) if !project.state().may_have_running_sandboxes()? => Ok(Vec::new()),
        found => found,
    }
}

/// The running sandbox whose id starts with `id`, or all of them. None at all is an error.
pub async fn chosen(engine: &Engine, project: &Project, id: Option<&str>) -> Result<Vec<Live>> {
    let wanted = id.map(|id| project.state().sandbox(id)).transpose()?;
    let mut found = running(engine, project).await?;
    found.retain(|live| wanted.as_ref().is_none_or(|wanted| wanted.id() == live.folder.id()));
    if found.is_empty() {
        bail!(Failure::usage(match wanted {
            Some(folder) => format!("sandbox {} is not running", folder.id()),
            None => "this project has no running sandbox".to_owned(),
        }));
    }
    Ok(found)
}

/// Removes this project's sandboxes whose runner has died. Success means that none of them runs.
pub async fn remove_abandoned(engine: &Engine, project: &Project) -> Result<()> {
    let ours = [(labels::PROJECT, project.key())];
    let (containers, volumes) = tokio::try_join!(engine.containers(&ours), engine.volumes(&ours))?;
    let all = containers.iter().map(|container| &container.labels);
    let all = all.chain(volumes.iter().map(|(_, labels)| labels));
    let ids: BTreeSet<_> = all.filter_map(|labels| labels.get(labels::SANDBOX)).collect();
    // One with no folder here is another user's, and Compose has no runner to outlive.
    let folders = ids.into_iter().filter_map(|id| project.state().existing_sandbox(id));
    let removals = folders.filter(|folder| !folder.is_compose()).map(|folder| async move {
        match folder.claim()? {
            Some(_lock) => remove(engine, project, &folder).await,
            None => Ok(()),
        }
    });
    try_join_all(removals).await.map(drop)
}

/// Removes all that the engine has of a sandbox, and notes where its log ended.
pub async fn remove(engine: &Engine, project: &Project, folder: &SandboxFolder) -> Result<()> {
    let mut tries = 1;
    while let Err(error) = remove_listed(engine, project, folder).await {
        if tries == REMOVAL_TRIES {
            return Err(error);
        }
        tries += 1;
        tokio::time::sleep(REMOVAL_PAUSE).await;
    }
    folder.end(audit::head(&folder.audit_path())?)
}

async fn remove_listed(engine: &Engine, project: &Project, folder: &SandboxFolder) -> Result<()> {
    let ours = [(labels::PROJECT, project.key()), (labels::SANDBOX, folder.id())];
    let (containers, volumes) = tokio::try_join!(engine.containers(&ours), engine.volumes(&ours))?;
    let removals = containers.iter().map(|container| async {
        if container.running && container.labels.get(labels::PART).is_some_and(|p| p == "proxy") {
            engine.signal(&container.id, "SIGTERM").await?;
            // However it ends, it is removed next.
            let _ = tokio::time::timeout(PROXY_GRACE, engine.wait(&container.id)).await;
        }
        engine.remove(&container.id).await
    });
    join_all(removals).await.into_iter().collect::<Result<()>>()?;
    try_join_all(volumes.iter().map(|(name, _)| engine.remove_volume(name))).await.map(drop)
}

impl Live {
    /// Runs one more command, or a shell if that is empty, confined as the first one is.
    pub async fn enter(
        &self,
        command: &[String],
        env: BTreeMap<String, String>,
        stdio: Stdio,
    ) -> Result<(ExecId, Streams)> {
        let command = [&words(&[INIT, "enter", "--"]), command].concat();
        self.engine.exec(&self.agent, &Exec { command, env, stdio, user: None }).await
    }

    /// Tells the proxy to do something, and fails with its reason if it will not.
    pub async fn order(&self, request: &Request) -> Result<()> {
        match self.control(request).await? {
            Response::Error { message } => bail!(Failure::no(message)),
            Response::Done | Response::Status(_) => Ok(()),
        }
    }

    async fn control(&self, request: &Request) -> Result<Response> {
        let silent = || format!("the proxy of sandbox {} does not answer", self.folder.id());
        let streams = self.open_control(request, Stdio::Logged).await.with_context(silent)?;
        let (stdout, stderr) = streams.output.collect(MAX_RESPONSE_BYTES).await?;
        serde_json::from_slice(&stdout)
            .map_err(|_| anyhow::anyhow!("{}", String::from_utf8_lossy(&stderr).trim()))
            .with_context(silent)
    }

    pub async fn status(&self) -> Result<Status> {
        match self.control(&Request::Status).await? {
            Response::Status(status) => Ok(status),
            other => bail!("the proxy gave no status, but {other:?}"),
        }
    }

    pub async fn open_control(&self, request: &Request, stdio: Stdio) -> Result<Streams> {
        let request = serde_json::to_string(request)?;
        let command = words(&[PROXY, "control", "--socket", CONTROL_SOCKET, &request]);
        Ok(self.engine.exec(&self.proxy, &Exec { command, stdio, ..Exec::default() }).await?.1)
    }
}
