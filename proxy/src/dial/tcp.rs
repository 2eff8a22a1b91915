//! Opens a TCP connection to one address, or to the first of several that answers.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{Domain, Socket, Type};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::time::sleep;

/// Each attempt has this head start before the next address is tried (RFC 8305, section 5).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// This says which side sends a connection's first bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FirstSpeaker {
    Proxy,
    Either,
}

/// Connects to `address`. The stream has no keepalives, so turn them on if it is to last.
#[expect(clippy::disallowed_methods, reason = "this is the dialler's one call of `connect`")]
pub(super) async fn connect(address: SocketAddr, first: FirstSpeaker) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    // Small writes go at once, since the proxy cannot know whether more will follow.
    socket.set_tcp_nodelay(true)?;
    if first == FirstSpeaker::Proxy {
        // The handshake's last packet is delayed, so that it carries the first bytes. A server that
        // speaks first would wait 200 ms for that packet.
        socket.set_tcp_quickack(false)?;
    }
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {}
        connected => connected?,
    }
    // A peer on this machine has answered already, so there is no need to wait for it.
    let is_connected = socket.peer_addr().is_ok();
    let stream = TcpStream::from_std(socket.into())?;
    if !is_connected && stream.ready(Interest::WRITABLE).await?.is_write_closed() {
        return Err(stream.take_error()?.unwrap_or(io::ErrorKind::NotConnected.into()));
    }
    Ok(stream)
}

/// Returns the first of `candidates` to connect, as Happy Eyeballs does. Each attempt starts when
/// the one before it has failed or has had its head start.
pub(super) async fn race<T: Copy>(
    candidates: &[T],
    address: fn(T) -> SocketAddr,
    first: FirstSpeaker,
) -> io::Result<(TcpStream, T)> {
    let attempt =
        |candidate| async move { Ok((connect(address(candidate), first).await?, candidate)) };
    if let [only] = *candidates {
        return attempt(only).await;
    }
    let mut waiting = candidates.iter().copied();
    let mut running = FuturesUnordered::new();
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();
    loop {
        running.extend(waiting.next().map(attempt));
        tokio::select! {
            finished = running.next() => match finished {
                Some(Ok(connected)) => return Ok(connected),
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = sleep(ATTEMPT_DELAY), if waiting.len() > 0 => {}
        }
    }
}
