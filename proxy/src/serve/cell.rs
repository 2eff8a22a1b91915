//! Takes the cell's listeners from the wall, serves them, and keeps in touch with the wall.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use ringwall_policy::{Destination, Policy};
use ringwall_protocol::audit::{Fields, PacketsFields};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{info, warn};

use super::accept::Acceptor;
use super::handover::{self, Handover, Wall};
use super::health::Health;
use super::sandbox::SandboxState;
use crate::dns::DnsServer;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::policy::PolicyInForce;
use crate::socket;

/// The pause between tries at the wall's socket starts short. The wall usually comes within
/// milliseconds, and the agent's start waits for it.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// The wall is asked this often for its count of rejected packets.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct CellServer {
    pub(super) acceptor: Acceptor,
    pub(super) dns: DnsServer,
    pub(super) sandbox: SandboxState,
    pub(super) health: &'static Health,
    pub(super) policy: &'static PolicyInForce,
    pub(super) log: &'static Log,
    pub(super) metrics: &'static Metrics,
}

impl CellServer {
    /// Serves the cell of the wall at `wall_socket`, and then that of any wall that takes its
    /// place.
    pub(super) async fn serve(&'static self, wall_socket: PathBuf) -> anyhow::Result<()> {
        loop {
            let Handover { tcp, dns_udp, dns_tcp, wall } = wait_for_wall(&wall_socket).await;
            self.sandbox.reset_if_new(&tcp).context("cannot keep the proxy's state")?;
            dns_udp.set_nonblocking(true)?;
            let mut tasks = JoinSet::new();
            tasks.spawn(self.acceptor.serve_redirected(socket::listener(tcp)?));
            tasks.spawn(self.dns.serve_udp(tokio::net::UdpSocket::from_std(dns_udp)?));
            tasks.spawn(self.dns.serve_tcp(socket::listener(dns_tcp)?));
            self.health.set_serving(true);
            info!("serving the cell");
            let Err(error) = self.follow_wall(wall).await;
            self.health.set_serving(false);
            info!("the wall has gone: {error}");
        }
    }

    /// Keeps the local listeners in step with the policy, and records rejected packets, until the
    /// wall has gone.
    async fn follow_wall(&'static self, mut wall: Wall) -> io::Result<Infallible> {
        let mut changes = self.policy.subscribe();
        let mut listening = BTreeMap::new();
        loop {
            let wanted = local_ports(&changes.borrow_and_update().policy);
            self.update_local_listeners(&mut wall, &mut listening, wanted).await?;
            if let count @ 1.. = wall.take_rejected().await? {
                self.metrics.rejected_packets.inc_by(count);
                self.log.note(Fields::Packets(PacketsFields { count }));
            }
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                _ = changes.changed() => {}
            }
        }
    }

    /// Listens on exactly the `wanted` ports of the cell's loopback. `listening` holds the tasks
    /// that serve each port.
    async fn update_local_listeners(
        &'static self,
        wall: &mut Wall,
        listening: &mut BTreeMap<u16, JoinSet<()>>,
        wanted: BTreeSet<u16>,
    ) -> io::Result<()> {
        let unwanted: Vec<_> = listening.extract_if(.., |port, _| !wanted.contains(port)).collect();
        for (port, _) in unwanted {
            wall.release_local(port).await?;
        }
        let new: Vec<_> = wanted.into_iter().filter(|port| !listening.contains_key(port)).collect();
        for port in new {
            let tasks = listening.entry(port).or_default();
            match wall.listen_local(port).await {
                Ok(listeners) => {
                    for listener in listeners {
                        tasks.spawn(self.acceptor.serve_local(socket::listener(listener)?, port));
                    }
                }
                Err(error) => {
                    warn!("the service at localhost:{port} cannot listen in the cell: {error}")
                }
            }
        }
        Ok(())
    }
}

async fn wait_for_wall(wall_socket: &Path) -> Handover {
    let mut pause = FIRST_PAUSE;
    let mut last_logged = String::new();
    loop {
        match handover::receive(wall_socket).await {
            Ok(handover) => return handover,
            Err(error) if pause == LONGEST_PAUSE && last_logged != error.to_string() => {
                last_logged = error.to_string();
                info!("waiting for the wall at {}: {last_logged}", wall_socket.display());
            }
            Err(_) => {}
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 5 / 4);
    }
}

/// Returns the ports of the services called `localhost` that the proxy relays. A copy of a Compose
/// service listens in the cell for itself.
fn local_ports(policy: &Policy) -> BTreeSet<u16> {
    let relayed =
        policy.services.iter().filter(|service| !matches!(service.to, Destination::Compose(_)));
    relayed
        .filter(|service| service.name.as_str() == "localhost")
        .map(|service| service.port)
        .collect()
}
