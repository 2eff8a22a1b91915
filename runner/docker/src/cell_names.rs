//! Spares the engine its own set-up of the cell's network, which is a large part of a start.
//!
//! The cell has loopback alone, so all that the engine would add is the two files below. Compose cannot
//! ask for this, and gets the same names from the engine.

use anyhow::Result;
use ringwall_base::state::{SandboxFolder, write_with_mode};
use ringwall_sandbox::engine::Access;

use crate::client::{Container, Mount, NameResolution, Network};
use crate::containers::Containers;

const HOSTS: &str = "/etc/hosts";
const RESOLVER: &str = "/etc/resolv.conf";

/// Gives the agent the cell's names as files in `folder`, and takes the engine's network from the wall.
pub(crate) fn provide(containers: &mut Containers, folder: &SandboxFolder) -> Result<()> {
    let Containers { wall, agent, .. } = containers;
    if wall.network != Network::None {
        return Ok(());
    }
    let names = std::mem::take(&mut wall.names);
    let NameResolution { hostname, loopback, servers, .. } = names;
    wall.names.hostname = hostname;
    wall.network = Network::Disabled;

    let hosts = loopback.iter().map(|name| format!("127.0.0.1\t{name}\n")).collect::<String>();
    let hosts = format!("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{hosts}");
    let resolver = servers.iter().map(|server| format!("nameserver {server}\n")).collect();
    for (name, target, text) in [("hosts", HOSTS, hosts), ("resolv.conf", RESOLVER, resolver)] {
        let path = folder.path().join(name);
        write_with_mode(&path, text, 0o644)?;
        agent.mounts.push(Mount::bind(path, target, Access::Read));
    }
    Ok(())
}

/// Lists the agent's mounts that another container in the cell needs too.
pub(crate) fn mounts(agent: &Container) -> impl Iterator<Item = &Mount> {
    agent.mounts.iter().filter(|mount| [HOSTS, RESOLVER].contains(&mount.target()))
}
