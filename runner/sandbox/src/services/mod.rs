//! This module is the runner's part of `[[service]]`, `publish` and the metrics.
//!
//! No port is opened in any container for these. Their streams cross in a tunnel through the
//! engine.

pub mod copies;
mod publish;

use std::convert::Infallible;
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::ui;
use ringwall_policy::{Destination, Policy};
use ringwall_protocol::tunnel;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

pub use self::publish::Published;
use crate::accept::Snapshot;
use crate::engine::{Instance, Tunnel};
use crate::{Live, labels, portal_port};

/// A tunnel ends with the proxy, and is opened again this soon.
const REOPEN_PAUSE: Duration = Duration::from_millis(200);

/// Says whether the sandbox runs copies of Compose services.
pub fn has_copies(policy: &Policy) -> bool {
    policy.services.iter().any(|service| matches!(service.to, Destination::Compose(_)))
}

/// Lets the proxy reach the ports of this machine that the policy in force names, and no others.
pub(crate) async fn offer_host_ports(
    instance: &dyn Instance,
    mut policy: watch::Receiver<Snapshot>,
) -> Result<Infallible> {
    loop {
        policy.wait_for(|policy| host_ports(policy.policy()).next().is_some()).await?;
        // This fails while the proxy restarts. The agent is then told that the service is down.
        if let Ok(pipe) = instance.tunnel(Tunnel::HostPorts).await {
            let policy = policy.clone();
            let offers = move |asked| {
                host_ports(policy.borrow().policy()).any(|port| port == asked) && !is_portal(asked)
            };
            let _ = tunnel::serve(pipe, offers).await;
        }
        tokio::time::sleep(REOPEN_PAUSE).await;
    }
}

/// Says whether a portal has `port`, and warns once if so. The portal answers for the user, so no
/// policy may open it to a sandbox.
fn is_portal(port: u16) -> bool {
    static WARNING: Once = Once::new();
    let is_portal = portal_port::listens_on(port);
    if is_portal {
        let text = format!("port {port} is the portal's, which no sandbox may reach");
        WARNING.call_once(|| ui::warn(text));
    }
    is_portal
}

pub(crate) fn host_ports(policy: &Policy) -> impl Iterator<Item = u16> {
    policy.services.iter().filter_map(|service| match service.to {
        Destination::Host(port) => Some(port),
        _ => None,
    })
}

/// Fetches the proxy's metrics, in Prometheus's text format.
pub async fn metrics(live: &Live) -> Result<String> {
    let port = live.labels.get(labels::METRICS_PORT).context("the sandbox has no metrics")?;
    let tunnel = tunnel::Client::new(live.instance.tunnel(Tunnel::Proxy).await?).await?;
    let mut stream = tunnel.open(port.parse()?).await?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response.split_once("\r\n\r\n").context("the proxy sent no metrics")?.1.to_owned())
}
