//! The dialler is the only part of the proxy that connects to an origin.
//!
//! It takes nothing but an [`Admitted`]. The lints in `proxy/.clippy.toml` forbid connecting or
//! sending to an address anywhere else in this crate.

mod metered;
mod tcp;
mod tunnel;
mod upstream_proxy;

use std::io;
use std::time::Duration;

use ringwall_policy::{Protocol, VettedAddr};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub(crate) use self::metered::Metered;
use self::tcp::FirstSpeaker;
pub(crate) use self::tunnel::RunnerTunnel;
use crate::admission::{Admitted, Dialled, Flow, Plan, Stopped};
use crate::metrics::Metrics;
use crate::policy::PolicyInForce;

/// A connection must be made in this time, which includes an upstream proxy's answer. It allows for
/// three lost SYNs and a margin.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(15);

/// A link is an open connection to an origin.
pub(crate) enum Link {
    Tcp(TcpStream),
    Tunnel(Box<ringwall_protocol::tunnel::Stream>),
}

pub(crate) struct Dialler {
    policy: &'static PolicyInForce,
    tunnel: &'static RunnerTunnel,
    metrics: &'static Metrics,
}

impl Dialler {
    pub(crate) fn new(
        policy: &'static PolicyInForce,
        tunnel: &'static RunnerTunnel,
        metrics: &'static Metrics,
    ) -> Self {
        Self { policy, tunnel, metrics }
    }

    /// Connects, and returns the link with its account. A failure goes into the closing record.
    pub(crate) async fn dial(&self, admitted: Admitted) -> Result<(Link, Flow), Stopped> {
        let (plan, mut flow) = admitted.into_parts();
        let first = match flow.permit().target().protocol {
            Protocol::Tcp => FirstSpeaker::Either,
            Protocol::Tls | Protocol::Http => FirstSpeaker::Proxy,
        };
        let error = match timeout(CONNECT_TIME, self.follow(&plan, first)).await {
            Ok(Ok((link, dialled))) => {
                flow.dialled = Some(dialled);
                return Ok((link, flow));
            }
            Ok(Err(error)) => error,
            Err(_) => io::ErrorKind::TimedOut.into(),
        };
        let host = &flow.permit().target().host;
        // The host may have moved to another address, so the client's next try resolves it again.
        self.policy.borrow().resolver.forget(host);
        self.metrics.failed_dials.inc();
        let error = format!("cannot connect to {host}: {error}");
        flow.fail(&error);
        Err(Stopped::Failed(error))
    }

    async fn follow(&self, plan: &Plan, first: FirstSpeaker) -> io::Result<(Link, Dialled)> {
        match plan {
            Plan::Direct(addresses) => {
                let (stream, address) = tcp::race(addresses, VettedAddr::get, first).await?;
                Ok((Link::Tcp(stream), Dialled::Vetted(address)))
            }
            Plan::Upstream(hop) => {
                let (stream, dialled) = Box::pin(upstream_proxy::connect(hop)).await?;
                Ok((Link::Tcp(stream), dialled))
            }
            Plan::Canary(address) => {
                Ok((Link::Tcp(tcp::connect(*address, first).await?), Dialled::Trusted(*address)))
            }
            Plan::MachinePort(port) => {
                let stream = Box::pin(self.tunnel.open(*port)).await?;
                Ok((Link::Tunnel(Box::new(stream)), Dialled::Machine))
            }
        }
    }
}
