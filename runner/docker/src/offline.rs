//! A container with no network, for Ringwall's own scripts.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::FutureExt;
use ringwall_base::project::Project;
use ringwall_base::state::random_id;
use ringwall_sandbox::engine::{
    Access, Chunk, Command, Fault, Finished, Offline, OfflineDescription, Process, Stdio, Streams,
};
use ringwall_sandbox::paths::INIT;
use tokio::sync::Mutex;

use crate::client::{self, Client, Container, ContainerId, Mount, Network, strings};
use crate::execs::resumable;
use crate::transfer::{Manifest, Transfers};
use crate::{Appliance, labels};

/// A command is run this often in all, if the connection to the engine is cut each time.
const TRIES: u32 = 3;

/// A container that can write no share is labelled as this part. It ends with its input, and then
/// removes itself, so nothing need wait for that.
pub(crate) const READ_ONLY: &str = "read-only";

pub(crate) struct OfflineContainer {
    client: Client,
    name_prefix: String,
    container: Container,
    can_write: bool,
    /// These are present if the shares were copied to the engine.
    copies: Option<Arc<Transfers>>,
    /// The container is started for the first command, and again after a cut connection.
    started: Mutex<Option<Started>>,
}

struct Started {
    id: ContainerId,
    /// The container ends with its input, so it does not outlive a runner that is killed.
    lifeline: Streams,
}

impl OfflineContainer {
    /// `init` is where this machine has that program.
    pub(crate) fn new(client: &Client, description: OfflineDescription, init: &Path) -> Self {
        let mut mounts: Vec<_> = description.shares.iter().map(Mount::from).collect();
        mounts.extend([Mount::bind(init, INIT, Access::Read), Mount::tmpfs("/tmp", "mode=1777")]);
        let can_write = description.shares.iter().any(|share| share.access == Access::Write);
        let container = Container {
            image: description.image,
            // Having no network does not stop a vsock. Init's filter does.
            entrypoint: Some(strings(&[INIT, "confine", "--", "cat"])),
            user: Some(description.user.to_string()),
            env: ["HOME", "TMPDIR"].map(|name| (name.into(), "/tmp".into())).into(),
            working_dir: Some("/".to_owned()),
            labels: labels::of_part(
                &description.labels,
                if can_write { "offline" } else { READ_ONLY },
            ),
            removes_itself: true,
            mounts,
            network: Network::Disabled,
            limits: Some(description.limits),
            stdio: Stdio::Pipes,
            ..Container::default()
        };
        OfflineContainer {
            client: client.clone(),
            name_prefix: format!("ringwall-{}-read", description.project.key()),
            container,
            can_write,
            copies: None,
            started: Mutex::default(),
        }
    }

    /// Copies the shares to the engine. A sandbox that still runs on one of them has newer files than
    /// this machine, so those are fetched first.
    pub(crate) async fn copy_shares(
        &mut self,
        project: &Project,
        appliance: &Appliance,
    ) -> Result<()> {
        let mut others = Manifest::labelled(&self.shared_labels())?;
        others.retain(Manifest::is_of_sandbox);
        for other in others {
            let running = Transfers::new(&self.client, other, Vec::new())?;
            for mount in &self.container.mounts {
                if let Mount::Bind { source, .. } = mount {
                    running.fetch(source).await?;
                }
            }
            running.close().await?;
        }
        let mut labels = self.container.labels.clone();
        labels.extend(labels::of_project(project));
        let name = format!("{}-{}", self.name_prefix, random_id()?);
        let transfers =
            Transfers::new(&self.client, Manifest::new(appliance, name, labels), Vec::new())?;
        self.container = self.copies.insert(transfers).place(&self.container, None).await?;
        Ok(())
    }

    /// A sandbox has these labels too if it has the same workspace.
    fn shared_labels(&self) -> Vec<(&str, &str)> {
        let all = self.container.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(|(name, _)| *name != labels::PART).collect()
    }

    async fn start(&self) -> Result<Started> {
        let name = format!("{}-{}", self.name_prefix, random_id()?);
        let (id, lifeline) = self.client.start_attached(&name, &self.container).await?;
        Ok(Started { id, lifeline })
    }

    async fn run_once(
        &self,
        started: &mut Option<Started>,
        command: Command,
        limit: u64,
    ) -> Result<Finished> {
        let id = match started {
            Some(started) => &started.id,
            None => &started.insert(self.start().await?).id,
        };
        let mut process = resumable(&self.client, id, "confine", command);
        <dyn Process>::finish(&mut process, limit).await
    }
}

#[async_trait]
impl Offline for OfflineContainer {
    async fn run(&self, command: Command, limit: u64) -> Result<Finished> {
        let mut started = self.started.lock().await;
        let mut tries = 1;
        loop {
            let finished = self.run_once(&mut started, command.clone(), limit).await;
            let is_lost = match (&finished, &mut *started) {
                (Ok(Finished { code: 0, .. }), _) => false,
                (_, Some(started)) => match started.lifeline.output.next().now_or_never() {
                    // The container prints only to say why it has failed its checks.
                    Some(Ok(Some(Chunk::Stdout(said) | Chunk::Stderr(said)))) => {
                        bail!("{}", String::from_utf8_lossy(&said).trim())
                    }
                    end => end.is_some(),
                },
                (Err(error), None) => client::fault_of(error) == Some(Fault::Cut),
                (Ok(_), None) => false,
            };
            if !is_lost || tries == TRIES {
                return finished;
            }
            tries += 1;
            if let Some(lost) = &*started {
                self.client.remove(&lost.id).await?;
            }
            *started = None;
        }
    }

    async fn stop(self: Box<Self>) -> Result<()> {
        if let Some(Started { id, lifeline: _ends_it }) = self.started.into_inner()
            && (self.can_write || self.copies.is_some())
        {
            self.client.remove(&id).await?;
        }
        let Some(transfers) = self.copies else { return Ok(()) };
        transfers.fetch_all().await?;
        transfers.close().await?;
        self.client.remove_volume(transfers.own_volume()).await?;
        Manifest::forget(transfers.own_volume())
    }
}
