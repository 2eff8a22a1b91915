//! A client is the cell's side of a connection, together with the bytes that were read in order to
//! judge it.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, recv};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::admission::{Cause, Stopped};
use crate::quota::SlotPool;
use crate::socket::HANDSHAKE_TIME;
use crate::wire::error::WireError;
use crate::wire::hello::{self, Hello, HelloReader};

/// One read of this size holds a post-quantum hello.
const READ_BYTES: usize = 4096;

/// An unfinished hello that is larger than one read needs one of these slots, which bounds the
/// memory of all such hellos.
static LARGE_HELLOS: SlotPool = SlotPool::new(256);

/// No HTTP method in IANA's registry is longer than this.
const MAX_METHOD_BYTES: usize = 17;

/// A refused client has this long to read the reason before its connection is closed.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// RFC 8446 defines these TLS alerts in section 6.
const ACCESS_DENIED: u8 = 49;
const INTERNAL_ERROR: u8 = 80;

/// A read from a client returns `unread` first, so every byte that was judged is replayed.
pub(crate) struct Client {
    pub(crate) stream: TcpStream,
    pub(crate) unread: Vec<u8>,
    accepted_at: Instant,
}

/// A connection's first bytes look like one of these.
pub(crate) enum Opening {
    Tls,
    Http,
    Other,
    Silence,
}

impl Client {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self { stream, unread: Vec::new(), accepted_at: Instant::now() }
    }

    /// Reads until the protocol is plain. Returns `None` if the client left without sending a byte,
    /// since it then asked for nothing.
    pub(crate) async fn read_opening(&mut self, time_limit: Duration) -> Option<Opening> {
        loop {
            let method = self.unread.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
            match (method, self.unread.get(method)) {
                (0, Some(&hello::HANDSHAKE_RECORD)) => return Some(Opening::Tls),
                (1..=MAX_METHOD_BYTES, Some(b' ')) => return Some(Opening::Http),
                (0..=MAX_METHOD_BYTES, None) => {}
                _ => return Some(Opening::Other),
            }
            match self.read_more(time_limit).await {
                Ok(()) => {}
                Err(Cause::Slow) => return Some(Opening::Silence),
                Err(_) => return (!self.unread.is_empty()).then_some(Opening::Other),
            }
        }
    }

    pub(crate) async fn read_hello(&mut self) -> Result<Hello, Cause> {
        let mut reader = HelloReader::default();
        let mut slot = None;
        loop {
            if let Some(hello) = reader.read(&self.unread)? {
                return Ok(hello);
            }
            if self.unread.len() >= READ_BYTES && slot.is_none() {
                slot = Some(LARGE_HELLOS.take()?);
            }
            self.read_more(HANDSHAKE_TIME).await?;
        }
    }

    /// Adds to `unread`. `time_limit` counts from the connection's start, so a trickle of bytes
    /// does not renew it.
    pub(crate) async fn read_more(&mut self, time_limit: Duration) -> Result<(), Cause> {
        if self.unread.len() == self.unread.capacity() {
            self.unread.reserve(READ_BYTES);
        }
        // The first bytes usually come with the connection, before tokio has heard of them.
        if self.unread.is_empty()
            && let Ok((1.., _)) =
                recv(&self.stream, spare_capacity(&mut self.unread), RecvFlags::empty())
        {
            return Ok(());
        }
        match timeout_at(self.accepted_at + time_limit, self.stream.read_buf(&mut self.unread))
            .await
        {
            Ok(Ok(1..)) => Ok(()),
            Ok(_) => Err(WireError::Malformed("it ends before it says where it is going").into()),
            Err(_) => Err(Cause::Slow),
        }
    }

    /// Returns a future that ends when the client resets the connection, or keepalives find it
    /// gone. It cancels `closed` when the client closes its sending side. Nothing reads from a client
    /// that waits for a response, so either end would otherwise go unseen while the origin is silent.
    pub(crate) fn gone(&self, closed: CancellationToken) -> impl Future<Output = ()> + use<> {
        let copy = self.stream.as_fd().try_clone_to_owned();
        let watched = copy.and_then(|copy| TcpStream::from_std(copy.into()));
        async move {
            let Ok(watched) = watched else { return std::future::pending().await };
            while watched.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed())
            {
                // The bytes are for the connection's real reader. This only waits for the next event.
                let _ = watched
                    .try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            }
            closed.cancel();
            let _ = watched.ready(Interest::ERROR).await;
        }
    }

    /// Ends a TLS connection with a fatal alert.
    pub(crate) async fn close_with_alert(self, stopped: &Stopped) {
        let description = match stopped {
            Stopped::Refused(_) => ACCESS_DENIED,
            Stopped::Failed(_) => INTERNAL_ERROR,
        };
        self.close_with(&[21, 3, 3, 0, 2, 2, description]).await;
    }

    /// Sends `message`, and reads what the client still sends before closing. A close with bytes
    /// unread would send a reset, which some clients report in place of the message.
    pub(crate) async fn close_with(mut self, message: &[u8]) {
        let closed = async {
            self.stream.write_all(message).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(
                &mut (&mut self.stream).take(hello::MAX_BYTES as u64),
                &mut tokio::io::sink(),
            )
            .await
        };
        // The client may have gone, and there is nobody else to tell.
        let _ = timeout(CLOSING_TIME, closed).await;
    }
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread[..count]);
        self.unread = self.unread.split_off(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Client {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
