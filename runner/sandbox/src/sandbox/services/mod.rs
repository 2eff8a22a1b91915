//! The runner's part of `[[service]]` and `publish`.
//!
//! No port is opened in any container for these. Streams cross in a tunnel over an engine exec.

mod copies;
mod publish;
mod siblings;

use std::convert::Infallible;
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_policy::{Destination, Policy};
use ringwall_protocol::control::Request;
use ringwall_protocol::tunnel;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

pub use self::copies::{has_copies, start_copies};
pub use self::publish::Published;
pub use self::siblings::{follow_siblings, join_siblings};
use crate::accept::Snapshot;
use crate::engine::{ContainerId, Engine, Exec, Stdio};
use crate::portal_port;
use crate::sandbox::{Live, PROXY, labels};

/// A tunnel ends with the proxy, and is opened again this soon.
const REOPEN_PAUSE: Duration = Duration::from_millis(200);

/// Lets the proxy reach the host's ports that the policy in force names, and no others.
pub async fn offer_host_ports(
    live: &Live,
    mut policy: watch::Receiver<Snapshot>,
) -> Result<Infallible> {
    loop {
        policy.wait_for(|policy| host_ports(policy.policy()).next().is_some()).await?;
        // This fails while the proxy restarts. The agent is then told that the service is down.
        if let Ok(streams) = live.open_control(&Request::Tunnel, Stdio::Pipes).await {
            let policy = policy.clone();
            let offers = move |asked| {
                host_ports(policy.borrow().policy()).any(|port| port == asked) && !is_portal(asked)
            };
            let _ = tunnel::serve(streams.into_pipe(), offers).await;
        }
        tokio::time::sleep(REOPEN_PAUSE).await;
    }
}

/// The portal answers for the user, so no policy opens it.
fn is_portal(port: u16) -> bool {
    static WARNING: Once = Once::new();
    let is_portal = portal_port::listens_on(port);
    if is_portal {
        let text = format!("port {port} is the portal's, which no sandbox may reach");
        WARNING.call_once(|| ui::warn(text));
    }
    is_portal
}

fn host_ports(policy: &Policy) -> impl Iterator<Item = u16> {
    policy.services.iter().filter_map(|service| match service.to {
        Destination::Host(port) => Some(port),
        _ => None,
    })
}

/// A tunnel to the loopback of the wall's or the proxy's container.
async fn bridge(engine: &Engine, container: &ContainerId) -> Result<tunnel::Client> {
    let exec = Exec {
        command: vec![PROXY.to_owned(), "bridge".to_owned()],
        user: Some(User::current().to_string()),
        stdio: Stdio::Pipes,
        ..Exec::default()
    };
    let (_, streams) = engine.exec(container, &exec).await?;
    Ok(tunnel::Client::new(streams.into_pipe()).await?)
}

/// The proxy's metrics, in Prometheus's text format.
pub async fn metrics(live: &Live) -> Result<String> {
    let port = live.labels.get(labels::METRICS_PORT).context("the sandbox has no metrics")?;
    let mut stream = bridge(&live.engine, &live.proxy).await?.open(port.parse()?).await?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response.split_once("\r\n\r\n").context("the proxy sent no metrics")?.1.to_owned())
}
