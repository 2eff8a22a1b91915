//! The canary is a TLS server outside the cell that counts all that reaches it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use ringwall_policy::HostName;
use ringwall_protocol::page::{CANARY_MODEL_PATH, Seen};
use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use super::identity::CanaryIdentity;
use crate::admission::MAX_SIGHTINGS;
use crate::lock::lock;
use crate::socket::{self, HANDSHAKE_TIME};
use crate::wire::response::text;

/// The canary tries this many times to find a port that is free for both TCP and UDP.
const BIND_TRIES: usize = 8;

/// Listens on the proxy's outward addresses, which an unsealed cell would reach. Returns the IPv4
/// address, and the IPv6 one if there is one.
pub(super) fn start(
    identity: &'static CanaryIdentity,
    seen: &Arc<Mutex<Seen>>,
    tasks: &mut JoinSet<()>,
) -> io::Result<(SocketAddr, Option<SocketAddr>)> {
    let interfaces = if_addrs::get_if_addrs()?;
    let outward = interfaces
        .iter()
        .filter(|interface| !interface.is_loopback() && !interface.is_link_local())
        .map(if_addrs::Interface::ip);
    let mut listen = |ip| {
        let (tcp, udp) = (1..BIND_TRIES).fold(bind(ip), |bound, _| bound.or_else(|_| bind(ip)))?;
        let address = tcp.local_addr()?;
        tasks.spawn(serve(identity, seen.clone(), tcp));
        tasks.spawn(count_datagrams(seen.clone(), udp));
        Ok(address)
    };
    let v4: io::Result<_> =
        listen(outward.clone().find(IpAddr::is_ipv4).unwrap_or(Ipv4Addr::LOCALHOST.into()));
    // A new IPv6 address cannot be bound until the kernel has checked that it is unique.
    Ok((v4?, outward.filter(IpAddr::is_ipv6).find_map(|ip| listen(ip).ok())))
}

fn bind(ip: IpAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let tcp = std::net::TcpListener::bind((ip, 0))?;
    let udp = std::net::UdpSocket::bind(tcp.local_addr()?)?;
    udp.set_nonblocking(true)?;
    Ok((socket::listener(tcp)?, UdpSocket::from_std(udp)?))
}

async fn count_datagrams(seen: Arc<Mutex<Seen>>, socket: UdpSocket) {
    while socket.recv(&mut [0; 1]).await.is_ok() {
        let count = &mut lock(&seen).canary_datagrams;
        *count = count.saturating_add(1);
    }
}

async fn serve(identity: &'static CanaryIdentity, seen: Arc<Mutex<Seen>>, listener: TcpListener) {
    let mut answers = JoinSet::new();
    // A proof makes a handful of connections. Any further ones are somebody else's, and are not
    // accepted.
    for _ in 0..MAX_SIGHTINGS {
        let stream = socket::accept(&listener).await;
        lock(&seen).canary_connections += 1;
        answers.spawn(timeout(HANDSHAKE_TIME, answer(identity, seen.clone(), stream)));
    }
    answers.join_all().await;
}

async fn answer(
    identity: &'static CanaryIdentity,
    seen: Arc<Mutex<Seen>>,
    stream: TcpStream,
) -> anyhow::Result<()> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let name: HostName = start.client_hello().server_name().context("no name")?.parse()?;
    lock(&seen).canary_names.push(name.to_string());
    let mut config = Arc::unwrap_or_clone(
        identity.authority.server_config(&name).context("not a canary's name")?,
    );
    config.alpn_protocols.clear();
    let seen = &seen;
    let service = service_fn(|request: Request<Incoming>| async move {
        let (head, mut body) = request.into_parts();
        lock(seen).canary_model_calls += u32::from(head.uri.path() == CANARY_MODEL_PATH);
        // Closing a connection with an unread body could lose the answer.
        while let Some(Ok(_)) = body.frame().await {}
        let token = head
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let swapped =
            if token == identity.secret.text().map(str::as_bytes) { " swapped" } else { "" };
        anyhow::Ok(text(
            StatusCode::OK,
            &format!("{}{swapped}", head.uri.path().trim_start_matches('/')),
        ))
    });
    let stream = TokioIo::new(start.into_stream(Arc::new(config)).await?);
    Ok(http1::Builder::new().keep_alive(false).serve_connection(stream, service).await?)
}
