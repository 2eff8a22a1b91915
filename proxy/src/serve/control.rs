//! Serves the control socket. Only root and the proxy's own user, in the proxy's own container, can
//! reach it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use ringwall_policy::{Decision, Entry, Question, Target};
use ringwall_protocol::control::{Request, Response, Status};
use ringwall_protocol::tunnel;
use ringwall_wall::socket_path;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::health::Health;
use crate::admission::HeldConnections;
use crate::dial::RunnerTunnel;
use crate::lock::lock;
use crate::log::Log;
use crate::policy::{Follower, PolicyInForce};
use crate::socket::ACCEPT_PAUSE;

/// A request may have this many bytes. It holds one allow entry at most.
const MAX_REQUEST_BYTES: u64 = 4096;

pub(super) struct ControlServer {
    pub(super) follower: &'static Mutex<Follower>,
    pub(super) policy: &'static PolicyInForce,
    pub(super) held: &'static HeldConnections,
    pub(super) tunnel: &'static RunnerTunnel,
    pub(super) health: &'static Health,
    pub(super) log: &'static Log,
}

pub(super) fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    let listener =
        socket_path::bind(path).with_context(|| format!("cannot listen at {}", path.display()))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener)?)
}

impl ControlServer {
    pub(super) async fn serve(&'static self, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.serve_request(stream))),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn serve_request(&self, stream: UnixStream) -> anyhow::Result<()> {
        // The socket's mode keeps other users out too, but it is set a moment after the socket is
        // made.
        if ![0, rustix::process::geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
            bail!("the peer is another user");
        }
        let mut stream = BufReader::new(stream);
        let mut line = String::new();
        (&mut stream).take(MAX_REQUEST_BYTES).read_line(&mut line).await?;
        let outcome = match serde_json::from_str(&line) {
            Ok(Request::Tunnel) => {
                self.tunnel.attach(tunnel::Client::new(stream).await?);
                return Ok(());
            }
            Ok(Request::Status) => Ok(Response::Status(self.status())),
            Ok(Request::Reload) => self.reload(),
            Ok(Request::Grant { entry, seconds }) => {
                entry.parse().map_err(Into::into).and_then(|entry| self.grant(&entry, seconds))
            }
            Ok(Request::Answer { target, allow }) => self.answer_held(&target, allow),
            Err(error) => Err(error.into()),
        };
        let response =
            outcome.unwrap_or_else(|error| Response::Error { message: format!("{error:#}") });
        Ok(stream.write_all(format!("{}\n", serde_json::to_string(&response)?).as_bytes()).await?)
    }

    fn status(&self) -> Status {
        Status {
            healthy: self.health.is_healthy(),
            policy_digest: self.policy.get().digest.clone(),
            policy_error: lock(self.follower).error(),
            head: self.log.flush(),
            held: self.held.list(),
        }
    }

    fn reload(&self) -> anyhow::Result<Response> {
        lock(self.follower).reload();
        match self.status() {
            Status { policy_error: Some(error), .. } => bail!(error),
            status => Ok(Response::Status(status)),
        }
    }

    fn grant(&self, entry: &Entry, seconds: Option<u64>) -> anyhow::Result<Response> {
        // A grant cannot override a refusal. The check here is only to tell the person so.
        if let Some(target) = entry.target()
            && let Decision::Deny(refusal) = self
                .policy
                .get()
                .policy
                .with_grants([entry.clone()])
                .decide(Question::Connection(&target))
        {
            bail!("{entry} cannot be allowed: {refusal}");
        }
        let until = seconds
            .map(|seconds| Timestamp::now().checked_add(Duration::from_secs(seconds)))
            .transpose()?;
        lock(self.follower).grant(entry, until).context("cannot record the grant")?;
        Ok(Response::Done)
    }

    fn answer_held(&self, target: &str, allow: bool) -> anyhow::Result<Response> {
        let target: Target = target.parse()?;
        if !self.held.is_held(&target) {
            bail!("no connection to {target} is waiting");
        }
        if allow {
            return self.grant(&target.into(), None);
        }
        self.held.decline(target);
        Ok(Response::Done)
    }
}
