//! This module lets ssh clients enter a running sandbox.
//!
//! The server is this process, which ssh starts as its `ProxyCommand`. So no port is opened, the image
//! needs no sshd, and no agent ever speaks the protocol. The server offers commands, SFTP and ports of
//! the cell's loopback. It has no code that opens a channel towards the client, and so no setting of the
//! client's can forward an agent, a display or a port into the sandbox.

mod channel;
mod entry;

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use ring::rand::{SystemRandom, generate};
use ringwall_base::state::{make_private_folder, state_home, write_with_mode};
use ringwall_protocol::tunnel::Client;
use ringwall_sandbox::engine::{Instance, Tunnel};
use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session};
use russh::{Channel, ChannelId, ChannelOpenFailure, Pty};

pub use self::entry::entry;

/// The server's key is in this file of the state folder. It guards nothing, but a client that notes
/// it must find the same one again.
const KEY_FILE: &str = "ssh-host-key";

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Serves one connection on standard input and output.
pub async fn serve(instance: Arc<dyn Instance>) -> Result<()> {
    let mut config = Config::default();
    config.keys = vec![host_key()?];
    config.inactivity_timeout = None;
    let pipes = tokio::io::join(tokio::io::stdin(), tokio::io::stdout());
    let server = Server { instance, tunnel: None };
    match russh::server::run_stream(config.into(), pipes, server).await?.await {
        // A client that is done may simply close the pipes.
        Err(error)
            if matches!(
                error.downcast_ref(),
                Some(russh::Error::IO(_) | russh::Error::Disconnect)
            ) =>
        {
            Ok(())
        }
        ended => ended,
    }
}

fn host_key() -> Result<PrivateKey> {
    let path = state_home()?.join(KEY_FILE);
    let seed = match std::fs::read(&path).ok().and_then(|bytes| bytes.try_into().ok()) {
        Some(seed) => seed,
        None => {
            let random = generate::<[u8; 32]>(&SystemRandom::new()).ok();
            let seed = random.context("the system gave no random bytes")?.expose();
            make_private_folder(&state_home()?)?;
            write_with_mode(&path, seed, 0o600).map(|()| seed)?
        }
    };
    Ok(Ed25519Keypair::from_seed(&seed).into())
}

struct Server {
    instance: Arc<dyn Instance>,
    tunnel: Option<Client>,
}

/// The library refuses what is not here. These methods only answer a request, and `channel` carries
/// it out.
impl Handler for Server {
    type Error = anyhow::Error;

    /// Whoever started this process could have run `ringwall connect`.
    async fn auth_none(&mut self, _: &str) -> Result<Auth> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<()> {
        reply.accept().await;
        tokio::spawn(channel::serve(channel, self.instance.clone()));
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<()> {
        let Some(port) = u16::try_from(port).ok().filter(|_| LOOPBACK.contains(&host)) else {
            reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await;
            return Ok(());
        };
        let tunnel = match self.tunnel.take().filter(|tunnel| !tunnel.is_closed()) {
            Some(tunnel) => tunnel,
            None => Client::new(self.instance.tunnel(Tunnel::Cell).await?).await?,
        };
        tokio::spawn(forward(channel, reply, self.tunnel.insert(tunnel).clone(), port));
        Ok(())
    }

    async fn pty_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<()> {
        Ok(session.channel_success(channel)?)
    }

    async fn shell_request(&mut self, channel: ChannelId, session: &mut Session) -> Result<()> {
        Ok(session.channel_success(channel)?)
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<()> {
        Ok(session.channel_success(channel)?)
    }

    async fn subsystem_request(
        &mut self,
        channel: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Result<()> {
        match name {
            channel::SFTP => Ok(session.channel_success(channel)?),
            _ => Ok(session.channel_failure(channel)?),
        }
    }

    async fn env_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<()> {
        Ok(session.channel_failure(channel)?)
    }

    async fn x11_request(
        &mut self,
        channel: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<()> {
        Ok(session.channel_failure(channel)?)
    }
}

async fn forward(
    channel: Channel<Msg>,
    reply: ChannelOpenHandle,
    tunnel: Client,
    port: u16,
) -> io::Result<()> {
    let Ok(mut inside) = tunnel.open(port).await else {
        reply.reject(ChannelOpenFailure::ConnectFailed).await;
        return Ok(());
    };
    reply.accept().await;
    tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut inside).await.map(drop)
}
