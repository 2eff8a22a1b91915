//! This module asks the engine what it is.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Client;
use crate::platform::{self, Platform, Product};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Info {
    server_version: String,
    operating_system: String,
    kernel_version: String,
    architecture: String,
    #[serde(rename = "NCPU")]
    cpus: u64,
    cgroup_version: String,
    driver: String,
    docker_root_dir: String,
    security_options: Option<Vec<String>>,
    /// Only Podman has this field, and its older versions list no such security option.
    rootless: Option<bool>,
}

impl Client {
    /// Asks the engine once, and gives its answer from then on.
    pub(crate) async fn platform(&self) -> Result<&Platform> {
        self.platform.get_or_try_init(|| self.describe()).await
    }

    /// Says where the runner reaches the engine.
    pub(crate) fn address(&self) -> String {
        self.endpoint.to_string()
    }

    async fn describe(&self) -> Result<Platform> {
        let info: Info = self.get("/info").await.context("the engine did not describe itself")?;
        let name = |option: &String| Some(option.strip_prefix("name=")?.split(',').next()?.into());
        let mut security: BTreeSet<String> =
            info.security_options.iter().flatten().filter_map(name).collect();
        security.extend((info.rootless == Some(true)).then(|| "rootless".to_owned()));
        let is_elsewhere = platform::is_elsewhere(&info.kernel_version);
        Ok(Platform {
            product: if info.rootless.is_some() { Product::Podman } else { Product::Docker },
            version: info.server_version,
            api: self.docker.client_version().to_string(),
            endpoint: self.address(),
            is_dockers_choice: self.endpoint.is_dockers_choice(),
            system: info.operating_system,
            kernel: info.kernel_version,
            // Podman names a processor as Go does.
            architecture: match info.architecture.as_str() {
                "amd64" => "x86_64".to_owned(),
                "arm64" => "aarch64".to_owned(),
                _ => info.architecture,
            },
            cpus: info.cpus.max(1),
            cgroups: info.cgroup_version,
            storage: info.driver,
            security: security.into_iter().collect(),
            is_snap: info.docker_root_dir.starts_with("/var/snap/"),
            is_elsewhere,
            copies_shares: platform::copies_shares(is_elsewhere)?,
        })
    }
}
