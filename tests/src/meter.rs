//! Counts the bytes of each connection at the origin.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Describes one connection to an origin. The counts are of bytes on the wire, TLS included.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// This is the name in the TLS hello.
    pub name: Option<String>,
    pub received: u64,
    pub sent: u64,
    pub closed: bool,
}

/// Wraps a socket, and keeps its [`Connection`] up to date.
pub struct Metered {
    pub(crate) socket: TcpStream,
    pub(crate) entry: Arc<Mutex<Connection>>,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.entry.lock().unwrap().received += (buffer.filled().len() - before) as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write(context, bytes))?;
        self.entry.lock().unwrap().sent += written as u64;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        self.entry.lock().unwrap().closed = true;
    }
}
