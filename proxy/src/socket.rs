//! Accepts TCP connections, and sets the options of the proxy's sockets.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};

/// A client has this long to say where it is going. It is on the same machine, so even a busy one
/// is quicker.
pub(crate) const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// A listener pauses for this long when `accept` fails for want of descriptors or memory, since
/// trying again at once would only spin.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Keepalives find a dead peer in two minutes, and keep NAT entries alive while a model thinks. A
/// connection has no idle limit.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));

/// Sets a listener's options, which the connections that it accepts inherit, and gives it to tokio.
pub(crate) fn listener(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    SockRef::from(&listener).set_tcp_nodelay(true)?;
    keep_alive(&listener)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Waits for the next connection, and tries again after any error.
pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::debug!("cannot accept: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

pub(crate) fn keep_alive(socket: &impl AsFd) -> io::Result<()> {
    SockRef::from(socket).set_tcp_keepalive(&KEEPALIVE)
}

/// Closes a connection so that its peer sees an error, and not an orderly end.
pub(crate) fn reset(stream: TcpStream) {
    // If the option cannot be set, the connection is closed already.
    let _ = stream.set_zero_linger();
}
