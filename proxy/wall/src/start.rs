//! The wall's start: it sets the cell up while it has `CAP_NET_ADMIN`, and then confines itself.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, ensure};
use ringwall_confine::{Files, Landlock, Profile, drop_capabilities, filter_syscalls, links};
use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::{error, info, warn};

use crate::addresses::CellAddresses;
use crate::listeners::Listeners;
use crate::rejected::{self, RejectedPackets};
use crate::server::Server;
use crate::{network, rules, socket_path};

/// Sets up the cell, gives up all privilege, and serves proxies at `socket`.
///
/// This returns only on a failure. `SIGTERM` and `SIGINT` end the process with the status 0.
pub fn run(socket: &Path, addresses: CellAddresses) -> anyhow::Result<()> {
    // The handlers come before the set-up, because the kernel drops a signal for which a
    // container's first process has no handler.
    exit_on_signals()?;
    let server = set_up(socket, addresses)?;
    confine()?;
    info!(socket = %socket.display(), "the cell is ready");
    server.serve().context("cannot serve the proxy")
}

/// Says why [`run`] failed, and keeps the namespace, with no privilege and no listener, until a signal
/// ends the process. An engine starts no container in the network of one that has ended.
pub fn linger(failure: &anyhow::Error) -> anyhow::Result<()> {
    confine()?;
    error!("{failure:#}");
    loop {
        std::thread::park();
    }
}

/// Makes the signal handlers end the process themselves. The wall has nothing to save or to undo.
fn exit_on_signals() -> io::Result<()> {
    for signal in [SIGTERM, SIGINT] {
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(signal, 0, always)?;
    }
    Ok(())
}

fn set_up(socket: &Path, addresses: CellAddresses) -> anyhow::Result<Server> {
    let leaving = links::leaving().context("cannot list this namespace's links")?;
    ensure!(
        leaving.is_empty(),
        "this network namespace has a link to elsewhere ({}), so nothing was changed: start the \
         wall with `network_mode: none`, or under `unshare --net`",
        leaving.join(", ")
    );
    network::set_up(addresses.own)
        .context("cannot set up the cell's network (the wall needs NET_ADMIN)")?;
    let listeners =
        Listeners::bind(addresses).context("cannot listen (is another wall running here?)")?;
    let rejected = match install_counting_rules(addresses) {
        Ok(rejected) => Some(rejected),
        Err(error) => {
            rules::install(addresses, None)?;
            warn!("rejected packets will not be counted, as this kernel lacks nflog: {error:#}");
            None
        }
    };
    let socket =
        listen_for_proxies(socket).with_context(|| format!("cannot listen at {socket:?}"))?;
    Ok(Server::new(socket, listeners, rejected))
}

fn install_counting_rules(addresses: CellAddresses) -> anyhow::Result<RejectedPackets> {
    let rejected = RejectedPackets::subscribe()?;
    rules::install(addresses, Some(rejected::LOG_GROUP))?;
    Ok(rejected)
}

fn listen_for_proxies(socket: &Path) -> io::Result<UnixListener> {
    socket.parent().map(fs::create_dir_all).transpose()?;
    let listener = socket_path::bind(socket)?;
    // The wall does not know the proxy's uid. Whoever is given the socket's folder may connect.
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    Ok(listener)
}

fn confine() -> anyhow::Result<()> {
    drop_capabilities()?;
    if Files::default().enforce()? == Landlock::Unavailable {
        warn!("this kernel has no Landlock, so the wall keeps its access to files");
    }
    Ok(filter_syscalls(Profile::Wall)?)
}
