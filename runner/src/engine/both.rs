//! Starts sandboxes on the chosen engine, and finds and ends them on either.
//!
//! So `status`, `stop` and `clean` need no flag, and no command takes a clone for idle while the other
//! engine still has a sandbox on it. Neither engine is contacted for a project that has nothing there.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use ringwall_base::project::Project;
use ringwall_base::state::{COMPOSE, SandboxFolder};
use ringwall_docker::Docker;
use ringwall_kubernetes::{Kubernetes, LocalImages, was_pod};
use ringwall_policy::{EngineKind, Policy};
use ringwall_sandbox::engine::{
    Description, Engine, Fault, Feature, Found, Instance, Offline, OfflineDescription, Streams,
};
use ringwall_sandbox::secrets::Secrets;
use ringwall_sandbox::services::copies::ImageConfig;
use tokio::sync::OnceCell;

#[derive(Debug)]
pub(super) struct BothEngines {
    kind: EngineKind,
    docker: Docker,
    kubernetes: Kubernetes,
    /// Whether Docker may still have a sandbox, although the cluster is chosen. That is looked up once,
    /// since it takes a look at every sandbox that the project ever had.
    has_local: OnceCell<bool>,
}

#[derive(Debug)]
pub(super) struct DockerImages;

impl BothEngines {
    pub(super) fn new(kind: EngineKind, kubernetes: Kubernetes) -> BothEngines {
        BothEngines { kind, docker: Docker::default(), kubernetes, has_local: OnceCell::new() }
    }

    fn chosen(&self) -> &dyn Engine {
        match self.kind {
            EngineKind::Docker => &self.docker,
            EngineKind::Kubernetes => &self.kubernetes,
        }
    }

    /// Gives Docker's answer to `ask`. A project that has no sandbox open there does without one if the
    /// cluster is chosen, or if it has used the cluster and Docker fails.
    async fn of_docker<T: Default>(
        &self,
        project: &Project,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.kind == EngineKind::Kubernetes {
            let is_used = self.has_local.get_or_try_init(async || has_local(project)).await?;
            return if *is_used { ask.await } else { Ok(T::default()) };
        }
        match ask.await {
            Err(_) if project.state().sandboxes()?.iter().any(was_pod) && !has_local(project)? => {
                Ok(T::default())
            }
            answer => answer,
        }
    }

    fn holder(&self, folder: Option<&SandboxFolder>) -> &dyn Engine {
        match folder.map(was_pod) {
            Some(true) => &self.kubernetes,
            Some(false) => &self.docker,
            None => self.chosen(),
        }
    }
}

#[async_trait]
impl Engine for BothEngines {
    fn offers(&self, feature: Feature) -> bool {
        self.chosen().offers(feature)
    }

    fn fault_of(&self, error: &anyhow::Error) -> Option<Fault> {
        self.docker.fault_of(error).or(self.kubernetes.fault_of(error))
    }

    async fn prepare(&self) -> Result<()> {
        self.chosen().prepare().await
    }

    async fn agent_image(&self, root: &Path, policy: &Policy) -> Result<String> {
        self.chosen().agent_image(root, policy).await
    }

    async fn image_id(&self, image: &str) -> Result<String> {
        self.chosen().image_id(image).await
    }

    async fn read_image_file(
        &self,
        project: &Project,
        image: &str,
        path: &str,
    ) -> Result<Option<Vec<u8>>> {
        self.chosen().read_image_file(project, image, path).await
    }

    async fn start(
        &self,
        description: &Description,
        secrets: &Secrets,
    ) -> Result<(Arc<dyn Instance>, Streams)> {
        self.chosen().start(description, secrets).await
    }

    async fn start_offline(&self, description: OfflineDescription) -> Result<Box<dyn Offline>> {
        self.chosen().start_offline(description).await
    }

    async fn running(&self, project: &Project) -> Result<Vec<Found>> {
        let mut found = self.kubernetes.running(project).await?;
        let mut local = self.of_docker(project, self.docker.running(project)).await?;
        // Compose's sandbox leaves no sign of its end, and this machine may have no Docker any more.
        let has_compose = project.state().existing_sandbox(COMPOSE).is_some();
        if self.kind == EngineKind::Kubernetes && has_compose && local.is_empty() {
            local = self.docker.running(project).await.unwrap_or_default();
        }
        found.extend(local);
        Ok(found)
    }

    async fn remains(&self, project: &Project) -> Result<BTreeSet<String>> {
        let mut ids = self.kubernetes.remains(project).await?;
        ids.extend(self.of_docker(project, self.docker.remains(project)).await?);
        Ok(ids)
    }

    async fn busy_projects(&self) -> Result<BTreeSet<String>> {
        let mut keys = self.kubernetes.busy_projects().await?;
        keys.extend(self.chosen().busy_projects().await?);
        Ok(keys)
    }

    async fn end(&self, project: &Project, folder: &SandboxFolder) -> Result<()> {
        self.holder(Some(folder)).end(project, folder).await
    }

    async fn remove(&self, project: &Project, sandbox: &str) -> Result<()> {
        self.holder(project.state().existing_sandbox(sandbox).as_ref())
            .remove(project, sandbox)
            .await
    }

    /// What a killed runner left on Docker has gone by now, since every command first removes that.
    async fn remove_labelled(&self, label: &str, value: &str) -> Result<()> {
        self.kubernetes.remove_labelled(label, value).await?;
        match self.kind {
            EngineKind::Docker => self.docker.remove_labelled(label, value).await,
            EngineKind::Kubernetes => Ok(()),
        }
    }

    async fn clean_up(&self, project: &Project) -> Result<()> {
        self.kubernetes.clean_up(project).await?;
        self.of_docker(project, self.docker.clean_up(project)).await
    }

    async fn fetch_unattended_log(&self, project: &Project) -> Result<()> {
        self.docker.fetch_unattended_log(project).await
    }

    async fn prune_images(&self) -> Result<Vec<String>> {
        self.chosen().prune_images().await
    }
}

#[async_trait]
impl LocalImages for DockerImages {
    async fn appliance(&self) -> Result<String> {
        Docker::default().builder(false).await?.appliance().await
    }

    async fn agent(&self, root: &Path, policy: &Policy) -> Result<String> {
        Docker::default().agent_image(root, policy).await
    }

    async fn config(&self, image: &str) -> Result<ImageConfig> {
        Docker::default().builder(false).await?.config(image).await
    }
}

/// Tells whether a runner has left a sandbox open on Docker. Either engine writes a sandbox's policy before
/// it starts anything.
fn has_local(project: &Project) -> Result<bool> {
    let is_local = |folder: &SandboxFolder| {
        !was_pod(folder)
            && !folder.is_compose()
            && folder.policy_path().exists()
            && folder.record().is_ok_and(|record| record.ended.is_none())
    };
    Ok(project.state().sandboxes()?.iter().any(is_local))
}
