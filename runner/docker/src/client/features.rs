//! This module asks the engine what `ringwall doctor` needs beyond its [`Info`](super::Info).

use anyhow::{Context, Result};

use super::Client;

pub struct Features {
    pub api: String,
    pub is_podman: bool,
    /// Sandboxes need these cgroup controllers, and the engine cannot use them.
    pub missing_limits: Vec<&'static str>,
}

impl Client {
    pub(crate) async fn features(&self) -> Result<Features> {
        let (info, version) = tokio::try_join!(self.docker.info(), self.docker.version())
            .context("the engine did not describe itself")?;
        let limits =
            [("memory", info.memory_limit), ("cpu", info.cpu_cfs_quota), ("pids", info.pids_limit)];
        let missing = limits.into_iter().filter(|(_, works)| *works == Some(false));
        Ok(Features {
            api: self.docker.client_version().to_string(),
            is_podman: version
                .components
                .iter()
                .flatten()
                .any(|component| component.name.contains("Podman")),
            missing_limits: missing.map(|(name, _)| name).collect(),
        })
    }
}
