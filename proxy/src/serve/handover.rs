//! Speaks on the proxy's end of the Unix socket to the wall. [`ringwall_wall::handover`] has the
//! messages.

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::Path;

use ringwall_wall::handover::{Answer, Request, TIMEOUT, VERSION};
use ringwall_wall::socket_path;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::time::timeout;

/// The cell's traffic arrives on these sockets.
pub(super) struct Handover {
    /// Every TCP connection that would leave the cell arrives here. `SO_ORIGINAL_DST` tells where
    /// it was going.
    pub(super) tcp: TcpListener,
    pub(super) dns_udp: UdpSocket,
    pub(super) dns_tcp: TcpListener,
    pub(super) wall: Wall,
}

/// This is the proxy's connection to the wall. While it is open, the wall serves nobody else.
pub(super) struct Wall(tokio::net::UnixStream);

/// Makes one try at getting the listeners from the wall at `path`.
#[expect(clippy::disallowed_methods, reason = "the command line names the wall's Unix socket")]
pub(super) async fn receive(path: &Path) -> io::Result<Handover> {
    let stream = socket_path::connect(path)?;
    stream.set_nonblocking(true)?;
    let wall = Wall(stream.try_into()?);
    let Answer { value: version, sockets } =
        wall.answer().await.map_err(|error| match error.kind() {
            kind @ io::ErrorKind::ResourceBusy => {
                io::Error::new(kind, "the wall serves another proxy")
            }
            _ => error,
        })?;
    let (VERSION, Ok([tcp, dns_udp, dns_tcp])) = (version, <[OwnedFd; 3]>::try_from(sockets))
    else {
        return Err(io::Error::other("the wall is from another version of Ringwall"));
    };
    Ok(Handover { tcp: tcp.into(), dns_udp: dns_udp.into(), dns_tcp: dns_tcp.into(), wall })
}

impl Wall {
    /// Listens on this port of the cell's 127.0.0.1, and of ::1 if the cell has it. Asking again,
    /// even from a later proxy, gives the same listeners.
    pub(super) async fn listen_local(&mut self, port: u16) -> io::Result<Vec<TcpListener>> {
        let Answer { sockets, .. } = self.ask(Request::ListenLocal(port)).await?;
        Ok(sockets.into_iter().map(TcpListener::from).collect())
    }

    /// Closes the wall's copies of a port's listeners. The port is free once the proxy has closed
    /// its own.
    pub(super) async fn release_local(&mut self, port: u16) -> io::Result<()> {
        self.ask(Request::ReleaseLocal(port)).await.map(drop)
    }

    /// Returns how many packets were rejected since the last call. An error means that the wall is
    /// gone.
    pub(super) async fn take_rejected(&mut self) -> io::Result<u64> {
        Ok(self.ask(Request::TakeRejected).await?.value)
    }

    async fn ask(&mut self, request: Request) -> io::Result<Answer> {
        self.0.write_all(&request.to_bytes()).await?;
        self.answer().await
    }

    async fn answer(&self) -> io::Result<Answer> {
        timeout(TIMEOUT, self.0.async_io(Interest::READABLE, || Answer::read(&self.0))).await?
    }
}
