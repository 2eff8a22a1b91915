//! The control socket. Only the proxy's own user, in the proxy's own container, can reach it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use ringwall_policy::{Decision, Entry, Question, Target};
use ringwall_protocol::control::{Request, Response, Status};
use ringwall_protocol::tunnel;
use ringwall_wall::socket_path;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::ask::approval;
use crate::proxy::{Proxy, lock};

/// A request holds one allow entry at most.
const MAX_REQUEST_BYTES: u64 = 4096;

pub(crate) fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    let listener =
        socket_path::bind(path).with_context(|| format!("cannot listen at {}", path.display()))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener)?)
}

pub(crate) async fn serve(proxy: &'static Proxy, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(proxy, stream))),
            Err(_) => tokio::time::sleep(crate::accept::PAUSE).await,
        }
    }
}

async fn converse(proxy: &Proxy, stream: UnixStream) -> anyhow::Result<()> {
    // The socket's mode says the same, but only from a moment after it was made.
    if ![0, rustix::process::geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
        bail!("the peer is another user");
    }
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    (&mut stream).take(MAX_REQUEST_BYTES).read_line(&mut line).await?;
    let outcome = match serde_json::from_str(&line) {
        Ok(Request::Tunnel) => {
            proxy.tunnel.send_replace(Some(tunnel::Client::new(stream).await?));
            return Ok(());
        }
        Ok(Request::Status) => Ok(status(proxy)),
        Ok(Request::Reload) => reload(proxy),
        Ok(Request::Grant { entry, seconds }) => {
            entry.parse().map_err(Into::into).and_then(|entry| grant(proxy, &entry, seconds))
        }
        Ok(Request::Answer { target, allow }) => answer(proxy, &target, allow),
        Err(error) => Err(error.into()),
    };
    let response =
        outcome.unwrap_or_else(|error| Response::Error { message: format!("{error:#}") });
    Ok(stream.write_all(format!("{}\n", serde_json::to_string(&response)?).as_bytes()).await?)
}

fn status(proxy: &Proxy) -> Response {
    Response::Status(Status {
        healthy: proxy.is_healthy(),
        policy_digest: proxy.loaded().digest.clone(),
        policy_error: lock(&proxy.follower).error(),
        head: proxy.log.flush(),
        held: proxy.holds.list(),
    })
}

fn reload(proxy: &Proxy) -> anyhow::Result<Response> {
    lock(&proxy.follower).reload(proxy);
    match status(proxy) {
        Response::Status(Status { policy_error: Some(error), .. }) => bail!(error),
        status => Ok(status),
    }
}

fn grant(proxy: &Proxy, entry: &Entry, seconds: Option<u64>) -> anyhow::Result<Response> {
    // The policy would refuse it all the same; this tells the person so.
    if let Some(target) = entry.target()
        && let Decision::Deny(refusal) =
            proxy.loaded().policy.with_grants([entry.clone()]).decide(Question::Connection(&target))
    {
        bail!("{entry} cannot be allowed: {refusal}");
    }
    let until = seconds
        .map(|seconds| Timestamp::now().checked_add(Duration::from_secs(seconds)))
        .transpose()?;
    lock(&proxy.follower).grant(proxy, entry, until).context("cannot record the grant")?;
    Ok(Response::Done)
}

fn answer(proxy: &Proxy, target: &str, allow: bool) -> anyhow::Result<Response> {
    let target: Target = target.parse()?;
    if !proxy.holds.is_held(&target) {
        bail!("no connection to {target} is waiting");
    }
    if allow {
        return grant(proxy, &target.into(), None);
    }
    proxy.log.note(approval("refused", &target));
    proxy.holds.decline(target);
    Ok(Response::Done)
}
