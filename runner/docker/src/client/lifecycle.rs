//! This module creates, starts, finds and removes containers.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::errors::Error;
use bollard::models::ContainerWaitResponse;
use bollard::query_parameters as query;
use futures_util::{StreamExt, TryStreamExt};
use ringwall_base::error::{Cause, Exit, Failure};
use ringwall_base::user::User;
use ringwall_sandbox::engine::Labels;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Client, Container, ContainerId, found, label_filter, path_safe, status};

/// The engine answers with this status when a container is not in the state that a request needs.
pub(super) const CONFLICT: u16 = 409;
const ENGINES_FAULT: u16 = 500;

/// This many lines of a log are enough to show why a program stopped.
const LOG_TAIL_LINES: usize = 30;

#[derive(Clone, Debug)]
pub(crate) struct ListedContainer {
    pub id: ContainerId,
    pub name: String,
    pub labels: Labels,
    /// This is true unless the engine says that the container has not started or has ended.
    pub running: bool,
    pub networks: Vec<String>,
}

/// A container in one of these states has not started, or has ended. The last three are Podman's.
const AT_REST: [&str; 6] = ["created", "exited", "dead", "configured", "initialized", "stopped"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Summary {
    id: String,
    names: Option<Vec<String>>,
    labels: Option<Labels>,
    state: String,
    network_settings: Option<NetworkSettings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NetworkSettings {
    networks: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspection {
    state: State,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    running: bool,
    #[serde(rename = "OOMKilled")]
    oom_killed: bool,
}

impl Client {
    pub(crate) async fn create(&self, name: &str, container: &Container) -> Result<ContainerId> {
        let options = query::CreateContainerOptions {
            name: Some(path_safe(name)?.to_owned()),
            ..Default::default()
        };
        let container = self.platform().await?.fit(container, User::current());
        let created = self.docker.create_container(Some(options), container.to_api()?).await;
        Ok(ContainerId(created.with_context(|| format!("cannot create the container {name}"))?.id))
    }

    pub(crate) async fn start(&self, id: &ContainerId) -> Result<()> {
        self.docker.start_container(&id.0, None).await.context("cannot start a container")
    }

    /// Waits until a started container is not running, and returns its exit code. One that has been
    /// removed counts as killed.
    pub(crate) async fn wait(&self, id: &ContainerId) -> Result<u8> {
        exit_code(self.repeating(|| self.ask_for_end(id)).await)
    }

    /// Works like [`Client::wait`], but fails if the connection to the engine is cut.
    pub(crate) async fn wait_unless_cut(&self, id: &ContainerId) -> Result<u8> {
        exit_code(self.ask_for_end(id).await)
    }

    async fn ask_for_end(&self, id: &ContainerId) -> Result<ContainerWaitResponse, Error> {
        let patient = self.docker.clone().with_timeout(Duration::from_secs(u32::MAX.into()));
        let hung_up = || Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        patient.wait_container(&id.0, None).next().await.unwrap_or_else(hung_up)
    }

    /// Says whether the kernel killed a process of the container for lack of memory.
    pub(crate) async fn ran_out_of_memory(&self, id: &ContainerId) -> Result<bool> {
        Ok(self.state(id).await?.is_some_and(|state| state.oom_killed))
    }

    /// Says whether the engine answers at once that a container runs.
    pub(super) async fn is_running(&self, id: &ContainerId) -> bool {
        let inspection = self.get_once::<Inspection>(&format!("/containers/{id}/json")).await;
        inspection.is_ok_and(|inspection| inspection.state.running)
    }

    async fn state(&self, id: &ContainerId) -> Result<Option<State>> {
        let inspection = found(self.get::<Inspection>(&format!("/containers/{id}/json")).await)?;
        Ok(inspection.map(|inspection| inspection.state))
    }

    /// Counts a container's processes and threads. A container that has ended has none.
    pub(crate) async fn process_count(&self, id: &ContainerId) -> Result<u64> {
        let options = query::StatsOptions { stream: false, one_shot: true };
        let stats = || async { self.docker.stats(&id.0, Some(options.clone())).try_next().await };
        let stats = found(self.repeating(stats).await)?.flatten();
        Ok(stats.and_then(|stats| stats.pids_stats?.current).unwrap_or(0))
    }

    /// Sends a signal, such as `SIGTERM`, to the first process. It is no error if that has ended.
    pub(crate) async fn signal(&self, id: &ContainerId, signal: &str) -> Result<()> {
        let options = query::KillContainerOptions { signal: signal.to_owned() };
        match self
            .despite_its_end(|| self.docker.kill_container(&id.0, Some(options.clone())))
            .await
        {
            Err(error) if status(&error) == Some(CONFLICT) => Ok(()),
            sent => found(sent).map(drop).context("cannot signal a container"),
        }
    }

    /// Kills and removes a container, with the volumes that its image declared. Success means that
    /// the container is gone.
    pub(crate) async fn remove(&self, id: &ContainerId) -> Result<()> {
        let options = query::RemoveContainerOptions { force: true, v: true, link: false };
        let remove = || self.docker.remove_container(&id.0, Some(options.clone()));
        match self.despite_its_end(remove).await {
            // Another process is removing the container.
            Err(error) if status(&error) == Some(CONFLICT) => {
                let until = query::WaitContainerOptions { condition: "removed".to_owned() };
                self.docker.wait_container(&id.0, Some(until)).next().await;
                let left = self.state(id).await?;
                left.map_or(Ok(()), |_| Err(error).context("cannot remove a container"))
            }
            removed => found(removed).map(drop).context("cannot remove a container"),
        }
    }

    /// Podman fails a request to end a container that ends by itself just then. A container ends only
    /// once, so the second request finds it at rest.
    async fn despite_its_end<Answer: Future<Output = Result<(), Error>>>(
        &self,
        request: impl Fn() -> Answer,
    ) -> Result<(), Error> {
        match self.repeating(&request).await {
            Err(error) if status(&error) == Some(ENGINES_FAULT) => self.repeating(request).await,
            answer => answer,
        }
    }

    /// Lists the containers, running or not, that have all of `labels`.
    pub(crate) async fn containers(&self, labels: &[(&str, &str)]) -> Result<Vec<ListedContainer>> {
        let filters = serde_json::to_vec(&label_filter(labels))?;
        let filters: String = url::form_urlencoded::byte_serialize(&filters).collect();
        let all =
            self.get::<Vec<Summary>>(&format!("/containers/json?all=true&filters={filters}")).await;
        let listed =
            all.context("cannot list containers")?.into_iter().map(|summary| ListedContainer {
                id: ContainerId(summary.id),
                name: summary
                    .names
                    .iter()
                    .flatten()
                    .next()
                    .map_or("", |name| &name[1..])
                    .to_owned(),
                labels: summary.labels.unwrap_or_default(),
                running: !AT_REST.contains(&summary.state.as_str()),
                networks: (summary.network_settings.and_then(|settings| settings.networks))
                    .map_or_else(Vec::new, |networks| networks.into_keys().collect()),
            });
        Ok(listed.collect())
    }

    /// Reads a regular file in a container, which need not have started.
    pub(crate) async fn read_file(&self, id: &ContainerId, path: &str) -> Result<Option<Vec<u8>>> {
        let options = query::DownloadFromContainerOptions { path: path.to_owned() };
        let chunks = self.docker.download_from_container(&id.0, Some(options));
        let Some(chunks) = found(chunks.try_collect::<Vec<_>>().await)? else { return Ok(None) };
        let archive = chunks.concat();
        let mut archive = tar::Archive::new(archive.as_slice());
        let mut entry = archive.entries()?.next().context("the engine sent an empty archive")??;
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents)?;
        Ok(entry.header().entry_type().is_file().then_some(contents))
    }

    /// Returns the last lines that a container wrote, if the engine keeps them.
    pub(crate) async fn log_tail(&self, id: &ContainerId) -> Result<String> {
        let options = query::LogsOptions {
            stdout: true,
            stderr: true,
            tail: LOG_TAIL_LINES.to_string(),
            ..Default::default()
        };
        let lines = || {
            self.docker
                .logs(&id.0, Some(options.clone()))
                .map_ok(|line| line.to_string())
                .try_collect::<String>()
        };
        Ok(self.repeating(lines).await?.trim_end().to_owned())
    }
}

fn exit_code(answer: Result<ContainerWaitResponse, Error>) -> Result<u8> {
    let code = match answer {
        Err(Error::DockerContainerWaitError { code, .. }) => code,
        Err(error) if status(&error) == Some(404) => Exit::KILLED.0.into(),
        answer => answer.with_context(|| fault("the engine hung up"))?.status_code,
    };
    u8::try_from(code).with_context(|| fault("the engine cannot say how the container ended"))
}

fn fault(message: &str) -> Failure {
    Failure::system(message).because(Cause::Engine)
}
