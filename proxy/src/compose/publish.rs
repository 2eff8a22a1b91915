//! Carries out `publish` with two containers. One has the engine's ports and can connect to nothing. The
//! other is in the cell, and only answers. A tunnel on a Unix socket joins them.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ringwall_confine::{Files, Profile, drop_capabilities, filter_syscalls};
use ringwall_protocol::tunnel::{self, Client};
use ringwall_wall::socket_path;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::sleep;

/// Either end waits this long before it tries again.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    socket: PathBuf,
    ports: Vec<u16>,
}

impl Options {
    pub(super) fn publish(self) -> Result<()> {
        let bridges = socket_path::bind(&self.socket)?;
        bridges.set_nonblocking(true)?;
        run_confined(Profile::Wall, Files::default(), async {
            let bridges = UnixListener::from_std(bridges)?;
            let tunnel = watch::Sender::new(None);
            for &port in &self.ports {
                let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
                tokio::spawn(accept(listener, port, tunnel.subscribe()));
            }
            loop {
                tunnel.send_replace(Client::new(bridges.accept().await?.0).await.ok());
            }
        })
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "this runs in the cell, and the Compose file names its socket and its ports"
    )]
    pub(super) fn bridge(self) -> Result<()> {
        // From version 9, Landlock also decides which sockets a process may connect to by path. The
        // socket may not be there yet, so the rule is for its folder, which is mounted read-only.
        let write = Vec::from_iter(self.socket.parent().map(PathBuf::from));
        run_confined(Profile::Proxy, Files { read: Vec::new(), write }, async {
            loop {
                if let Ok(pipe) = UnixStream::connect(&self.socket).await {
                    let ports = self.ports.clone();
                    let _ = tunnel::serve(pipe, move |port| ports.contains(&port)).await;
                }
                sleep(PAUSE).await;
            }
        })
    }
}

/// Runs `work` with no privilege and only `files`, until the container is stopped.
fn run_confined(
    profile: Profile,
    files: Files,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    drop_capabilities()?;
    // Whether Landlock is needed is the policy's choice, which the proof enforces.
    let _ = files.enforce()?;
    filter_syscalls(profile)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            ended = work => ended,
        }
    })
}

async fn accept(listener: TcpListener, port: u16, tunnel: watch::Receiver<Option<Client>>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                tunnel.borrow().clone().map(|tunnel| tokio::spawn(relay(stream, tunnel, port)));
            }
            // The pause lets file descriptors free up.
            Err(_) => sleep(PAUSE).await,
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "the far end is the cell's own loopback")]
async fn relay(mut outside: TcpStream, tunnel: Client, port: u16) -> std::io::Result<()> {
    outside.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut outside, &mut tunnel.open(port).await?).await.map(drop)
}
