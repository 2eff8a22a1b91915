//! This module inspects images, and manages networks and volumes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bollard::{models as api, query_parameters as query};
use ringwall_sandbox::engine::Labels;
use ringwall_sandbox::services::copies::ImageConfig;

use super::lifecycle::CONFLICT;
use super::{Client, ContainerId, found, label_filter, path_safe, status};

/// This is what an image declares.
#[derive(Clone, Debug, Default)]
pub(crate) struct ImageInfo {
    pub id: String,
    pub names: Vec<String>,
    pub config: ImageConfig,
    /// Each variable is written as `NAME=VALUE`.
    pub variables: Vec<String>,
}

impl Client {
    /// Inspects the image called `name`, if the engine has it.
    pub(crate) async fn image(&self, name: &str) -> Result<Option<ImageInfo>> {
        let name = path_safe(name)?;
        let image = found(self.repeating(|| self.docker.inspect_image(name)).await);
        Ok(image.with_context(|| format!("cannot inspect the image {name}"))?.map(|image| {
            let config = image.config.unwrap_or_default();
            ImageInfo {
                id: image.id.unwrap_or_default(),
                names: image.repo_tags.unwrap_or_default(),
                variables: config.env.unwrap_or_default(),
                config: ImageConfig {
                    user: config.user.unwrap_or_default(),
                    entrypoint: config.entrypoint.unwrap_or_default(),
                    command: config.cmd.unwrap_or_default(),
                    volumes: config.volumes.into_iter().flatten().collect(),
                },
            }
        }))
    }

    /// Removes an image, and says whether it is gone. The engine keeps one that is in use.
    pub(crate) async fn remove_image(&self, name: &str) -> Result<bool> {
        let options = None::<query::RemoveImageOptions>;
        match self.docker.remove_image(path_safe(name)?, options, None).await {
            Err(error) if status(&error) == Some(CONFLICT) => Ok(false),
            removed => {
                found(removed).map(|_| true).with_context(|| format!("cannot remove {name}"))
            }
        }
    }

    pub(crate) async fn has_network(&self, name: &str) -> Result<bool> {
        let network = found(self.docker.inspect_network(path_safe(name)?, None).await);
        Ok(network.with_context(|| format!("cannot inspect the network {name}"))?.is_some())
    }

    pub(crate) async fn create_network(&self, name: &str, labels: Labels) -> Result<()> {
        let request = api::NetworkCreateRequest {
            name: path_safe(name)?.to_owned(),
            labels: Some(labels.into_iter().collect()),
            ..Default::default()
        };
        let created = self.docker.create_network(request).await;
        created.map(drop).with_context(|| format!("cannot create the network {name}"))
    }

    /// Gives a container one more network.
    pub(crate) async fn join_network(&self, id: &ContainerId, name: &str) -> Result<()> {
        let request = api::NetworkConnectRequest { container: id.0.clone(), ..Default::default() };
        let joined = self.docker.connect_network(path_safe(name)?, request).await;
        joined.with_context(|| format!("cannot join the network {name}"))
    }

    pub(crate) async fn remove_network(&self, name: &str) -> Result<()> {
        let removed = found(self.docker.remove_network(path_safe(name)?).await);
        removed.map(drop).with_context(|| format!("cannot remove the network {name}"))
    }

    /// Lists the names of the networks that have all of `labels`.
    pub(crate) async fn networks(&self, labels: &[(&str, &str)]) -> Result<Vec<String>> {
        let options = query::ListNetworksOptions { filters: label_filter(labels) };
        let all = self.docker.list_networks(Some(options)).await.context("cannot list networks")?;
        Ok(all.into_iter().filter_map(|network| network.name).collect())
    }

    /// Makes a volume, unless it is there. `options` are the local driver's.
    pub(crate) async fn create_volume(
        &self,
        name: &str,
        labels: Labels,
        options: Labels,
    ) -> Result<()> {
        let request = api::VolumeCreateRequest {
            name: Some(path_safe(name)?.to_owned()),
            labels: Some(labels.into_iter().collect()),
            driver_opts: Some(options.into_iter().collect()),
            ..Default::default()
        };
        let created = self.docker.create_volume(request).await;
        created.map(drop).with_context(|| format!("cannot create the volume {name}"))
    }

    /// Gives a volume's folder on the engine's machine and its labels, if the engine has it.
    pub(crate) async fn volume(&self, name: &str) -> Result<Option<(PathBuf, Labels)>> {
        let name = path_safe(name)?;
        let volume = found(self.repeating(|| self.docker.inspect_volume(name)).await);
        let volume = volume.with_context(|| format!("cannot inspect the volume {name}"))?;
        Ok(volume.map(|volume| (volume.mountpoint.into(), volume.labels.into_iter().collect())))
    }

    pub(crate) async fn remove_volume(&self, name: &str) -> Result<()> {
        let removed =
            self.docker.remove_volume(path_safe(name)?, None::<query::RemoveVolumeOptions>);
        found(removed.await).map(drop).with_context(|| format!("cannot remove the volume {name}"))
    }

    /// Lists the name and labels of each volume that has all of `labels`.
    pub(crate) async fn volumes(&self, labels: &[(&str, &str)]) -> Result<Vec<(String, Labels)>> {
        let options = query::ListVolumesOptions { filters: label_filter(labels) };
        let all = self
            .repeating(|| self.docker.list_volumes(Some(options.clone())))
            .await
            .context("cannot list volumes")?;
        let volumes = all.volumes.into_iter().flatten();
        Ok(volumes.map(|volume| (volume.name, volume.labels.into_iter().collect())).collect())
    }
}
