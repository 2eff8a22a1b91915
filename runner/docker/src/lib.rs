//! Docker or Podman as an [`Engine`]: a sandbox is three containers, and a share is a bind
//! mount, of this machine's files or of their copy in a volume.

mod cell_names;
mod client;
pub mod containers;
mod copies;
mod end;
mod execs;
mod find;
pub mod image;
mod instance;
pub mod labels;
mod network;
mod offline;
mod platform;
pub mod probes;
mod secrets;
mod siblings;
mod start;
mod support_files;
mod transfer;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures_util::future::try_join_all;
use ringwall_base::project::Project;
use ringwall_base::state::{COMPOSE, SandboxFolder};
use ringwall_policy::Policy;
use ringwall_sandbox::engine::{
    Description, Engine, Fault, Feature, Found, Instance, Offline, OfflineDescription, Streams,
};
use ringwall_sandbox::secrets::Secrets;
use tokio::sync::OnceCell;

use self::client::{Client, ListedContainer};
pub use self::client::{Container, Mount, Network};
use self::containers::Containers;
use self::image::Builder;
use self::offline::OfflineContainer;
pub use self::platform::{Platform, Product, seccomp_profile};
use self::transfer::{Manifest, Transfers};

/// The engine that this user has. It is first contacted when it is first needed.
#[derive(Debug, Default)]
pub struct Docker {
    client: OnceCell<Client>,
    appliance: Mutex<Option<Appliance>>,
    /// These sandboxes can write nothing any more, and wait to be removed.
    ended: Mutex<BTreeSet<String>>,
}

/// What the wall and the proxy run on.
#[derive(Clone, Debug)]
struct Appliance {
    image: String,
    platform: Platform,
}

impl Appliance {
    /// The engine has this many CPUs, and refuses a limit above that.
    fn cpus(&self) -> f64 {
        self.platform.cpus as f64
    }
}

impl Docker {
    /// Gives a builder of images. One that is to `refresh` builds again those that exist.
    pub async fn builder(&self, refresh: bool) -> Result<Builder<'_>> {
        let client = self.client().await?;
        Ok(if refresh { Builder::refreshing(client) } else { Builder::new(client) })
    }

    /// Gives the containers of a sandbox, and puts on disk all that they mount.
    pub async fn containers(&self, description: &Description) -> Result<Containers> {
        let Description { project, user, folder, policy, .. } = description;
        ringwall_base::state::write_whole(&folder.policy_path(), policy.text())?;
        let support_files = self.support_files(project, *user, &description.image).await?;
        let appliance = self.appliance().await?;
        let mut containers = Containers::of(description, &appliance, &support_files);
        let volume = transfer::volume_name(project, folder.id());
        if appliance.platform.copies_shares {
            let copied = description.shares.iter().filter(|share| share.may_be_copied);
            let copied = copied.map(|share| share.source.clone()).collect();
            let manifest = Manifest {
                live_files: description.live_files.clone(),
                ..Manifest::new(&appliance, volume, description.labels.clone())
            };
            containers.transfers = Some(Transfers::new(self.client().await?, manifest, copied)?);
        } else if folder.is_compose() {
            // An earlier Compose file may have been written for another engine.
            Manifest::forget(&volume)?;
        }
        containers.agent.mounts.extend(cell_names::write(&containers.wall.names, folder)?);
        Ok(containers)
    }

    /// Gives the containers of a sandbox on [`Platform::of_anyone`]. The engine names the cell's hosts there.
    pub async fn containers_for_anyone(&self, description: &Description) -> Result<Containers> {
        let Description { project, user, image, .. } = description;
        let support_files = self.support_files(project, *user, image).await?;
        let appliance = Appliance { platform: Platform::of_anyone(), ..self.appliance().await? };
        Ok(Containers::of(description, &appliance, &support_files))
    }

    /// Gives what the engine says of itself.
    pub async fn platform(&self) -> Result<&Platform> {
        self.client().await?.platform().await
    }

    async fn client(&self) -> Result<&Client> {
        self.client.get_or_try_init(Client::connect).await
    }

    async fn appliance(&self) -> Result<Appliance> {
        let known = self.appliance.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match known {
            Some(appliance) => Ok(appliance),
            None => self.find_appliance().await,
        }
    }

    async fn find_appliance(&self) -> Result<Appliance> {
        let client = self.client().await?;
        let platform = client.platform().await?.clone();
        platform.check_users()?;
        let appliance = Appliance { image: Builder::new(client).appliance().await?, platform };
        *self.appliance.lock().unwrap_or_else(PoisonError::into_inner) = Some(appliance.clone());
        Ok(appliance)
    }
}

#[async_trait]
impl Engine for Docker {
    fn offers(&self, _: Feature) -> bool {
        true
    }

    fn fault_of(&self, error: &anyhow::Error) -> Option<Fault> {
        client::fault_of(error)
    }

    async fn prepare(&self) -> Result<()> {
        self.find_appliance().await.map(drop)
    }

    async fn agent_image(&self, root: &Path, policy: &Policy) -> Result<String> {
        Builder::new(self.client().await?).agent(root, policy).await
    }

    async fn image_id(&self, image: &str) -> Result<String> {
        let info = self.client().await?.image(image).await?;
        Ok(info.with_context(|| format!("the engine has no image {image}"))?.id)
    }

    async fn read_image_file(
        &self,
        project: &Project,
        image: &str,
        path: &str,
    ) -> Result<Option<Vec<u8>>> {
        let [file] =
            support_files::read_files(self.client().await?, project, image, [path]).await?;
        Ok(file)
    }

    async fn start(
        &self,
        description: &Description,
        secrets: &Secrets,
    ) -> Result<(Arc<dyn Instance>, Streams)> {
        let (instance, streams) = start::start(self, description, secrets).await?;
        Ok((Arc::new(instance), streams))
    }

    async fn start_offline(&self, description: OfflineDescription) -> Result<Box<dyn Offline>> {
        let init = self.init_program(&description.project).await?;
        let (appliance, project) = (self.appliance().await?, description.project.clone());
        let mut offline = OfflineContainer::new(self.client().await?, description, &init);
        if appliance.platform.copies_shares {
            offline.copy_shares(&project, &appliance).await?;
        }
        Ok(Box::new(offline))
    }

    async fn running(&self, project: &Project) -> Result<Vec<Found>> {
        find::running(self.client().await?, project).await
    }

    async fn remains(&self, project: &Project) -> Result<BTreeSet<String>> {
        find::remains(self.client().await?, project).await
    }

    async fn busy_projects(&self) -> Result<BTreeSet<String>> {
        find::busy_projects(self.client().await?).await
    }

    async fn end(&self, project: &Project, folder: &SandboxFolder) -> Result<()> {
        end::end(self.client().await?, project, folder).await?;
        self.ended.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.id().to_owned());
        Ok(())
    }

    async fn remove(&self, project: &Project, sandbox: &str) -> Result<()> {
        find::remove(self.client().await?, project, sandbox).await
    }

    async fn remove_labelled(&self, label: &str, value: &str) -> Result<()> {
        let client = self.client().await?;
        let mut containers = client.containers(&[(label, value)]).await?;
        containers.retain(|ListedContainer { labels, running, .. }| {
            let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
            let has_ended = labels.get(labels::SANDBOX).is_some_and(|id| ended.contains(id));
            let only_reads =
                labels.get(labels::PART).is_some_and(|part| part == offline::READ_ONLY);
            !(has_ended || *running && only_reads)
        });
        try_join_all(containers.iter().map(|container| client.remove(&container.id))).await?;
        transfer::finish_labelled(client, (label, value)).await
    }

    async fn clean_up(&self, project: &Project) -> Result<()> {
        let client = self.client().await?;
        transfer::remove_offline_copies(client, (labels::PROJECT, project.key())).await?;
        network::remove_if_idle(client, project).await
    }

    async fn fetch_unattended_log(&self, project: &Project) -> Result<()> {
        let Some(manifest) = Manifest::read(&transfer::volume_name(project, COMPOSE))? else {
            return Ok(());
        };
        let transfers = Transfers::new(self.client().await?, manifest, Vec::new())?;
        transfers.fetch_log().await.and(transfers.close().await)
    }

    async fn prune_images(&self) -> Result<Vec<String>> {
        image::prune(self.client().await?).await
    }
}
