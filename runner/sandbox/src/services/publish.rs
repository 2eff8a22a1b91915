//! This module carries out `publish`, which shows ports of the cell's loopback on this machine's
//! loopback.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::select_all;
use ringwall_base::ui;
use ringwall_protocol::tunnel::Client;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Launcher;
use crate::engine::{Feature, Instance, Tunnel};

/// The pause lets file descriptors free up when this machine has run out of them.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Each listener is paired with the cell's port that it shows.
pub struct Published(Vec<(TcpListener, u16)>);

impl Published {
    /// Binds each port on this machine's loopback, or a free one in its place, and tells the user
    /// which.
    pub async fn bind(launcher: &Launcher, ports: &[u16]) -> Result<Published> {
        let mut listeners = Vec::new();
        for &port in ports {
            launcher.require(Feature::Publish)?;
            let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
                Ok(listener) => listener,
                Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
                    .await
                    .with_context(|| format!("cannot publish port {port}"))?,
            };
            let address = listener.local_addr()?;
            ui::note(format_args!("The sandbox's port {port} is at http://{address}"));
            listeners.push((listener, port));
        }
        Ok(Published(listeners))
    }

    pub async fn serve(&self, instance: &dyn Instance) -> Result<Infallible> {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let mut tunnel: Option<Client> = None;
        let mut connections = JoinSet::new();
        loop {
            let accepts = self.0.iter().map(|(listener, _)| Box::pin(listener.accept()));
            let (Ok((stream, _)), index, _) = select_all(accepts).await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let client = match tunnel.take().filter(|client| !client.is_closed()) {
                Some(client) => client,
                None => Client::new(instance.tunnel(Tunnel::Cell).await?).await?,
            };
            while connections.try_join_next().is_some() {}
            connections.spawn(relay(stream, tunnel.insert(client).clone(), self.0[index].1));
        }
    }
}

/// Relays one connection to the cell's `port`. If nothing listens there, the connection is closed
/// at once.
async fn relay(mut outside: TcpStream, tunnel: Client, port: u16) -> std::io::Result<()> {
    outside.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut outside, &mut tunnel.open(port).await?).await.map(drop)
}
