//! Writes the files by which names resolve in the cell.
//!
//! They are all that the engine's own set-up of the cell's network would add, and that set-up is a large
//! part of a start. So the runner has the engine skip it. Compose has no way to ask for that.

use anyhow::Result;
use ringwall_base::state::{SandboxFolder, write_with_mode};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::etc::{self, HOSTS, RESOLVER};

use crate::client::{Container, Mount, NameResolution};

/// Writes `names` into `folder`, and returns the mounts that give them to a container.
pub(crate) fn write(names: &NameResolution, folder: &SandboxFolder) -> Result<Vec<Mount>> {
    let files =
        [("hosts", HOSTS, etc::hosts(&names.loopback)), ("resolv.conf", RESOLVER, etc::resolver())];
    let mount = |(name, target, text): (&str, &str, String)| {
        let path = folder.path().join(name);
        write_with_mode(&path, text, 0o644).map(|()| Mount::bind(path, target, Access::Read))
    };
    files.into_iter().map(mount).collect()
}

/// Lists those mounts of the agent's, since each other container in the cell needs them too.
pub(crate) fn mounts(agent: &Container) -> impl Iterator<Item = &Mount> {
    agent.mounts.iter().filter(|mount| [HOSTS, RESOLVER].contains(&mount.target()))
}
