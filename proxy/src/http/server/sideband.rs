//! Stands between hyper's HTTP/1 server and the client, for what hyper has no call for.
//!
//! Hyper cannot send an interim response, says `100 Continue` by itself when a body is first read,
//! and hides a Content-Length that stands beside a Transfer-Encoding.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use hyper::Response;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

use crate::lock::lock;
use crate::wire::framing::FramingScan;

const AUTOMATIC_CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

#[derive(Clone, Default)]
pub(super) struct Sideband(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    scan: FramingScan,
    drops_continue: bool,
    /// These bytes go out at hyper's next flush, when all its own bytes have gone.
    interim: Vec<u8>,
    on_flush: Option<oneshot::Sender<()>>,
}

pub(super) struct WithSideband<T> {
    inner: T,
    sideband: Sideband,
}

impl Sideband {
    pub(super) fn wrap<T>(&self, inner: T) -> WithSideband<T> {
        WithSideband { inner, sideband: self.clone() }
    }

    /// Says whether the latest head had both Content-Length and Transfer-Encoding.
    pub(super) fn saw_two_lengths(&self) -> bool {
        lock(&self.0).scan.is_conflicting()
    }

    pub(super) fn expect_next_head(&self) {
        lock(&self.0).scan = FramingScan::default();
    }

    /// Leaves it to the origin to say whether the present request may continue.
    pub(super) fn drop_automatic_continue(&self) {
        lock(&self.0).drops_continue = true;
    }

    /// Writes an interim response. The final one must wait until this has returned.
    pub(super) async fn write(&self, interim: &Response<()>) {
        let status = interim.status();
        let reason = status.canonical_reason().unwrap_or_default();
        let mut bytes = format!("HTTP/1.1 {} {reason}\r\n", status.as_u16()).into_bytes();
        for (name, value) in interim.headers() {
            bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        bytes.extend(b"\r\n");
        lock(&self.0).interim = bytes;
        let _ = self.flushed().await;
    }

    /// Returns a future that ends when all that has been written so far has left.
    pub(super) fn flushed(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        lock(&self.0).on_flush = Some(sender);
        receiver
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for WithSideband<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.inner).poll_read(cx, buffer))?;
        lock(&self.sideband.0).scan.feed(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for WithSideband<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if std::mem::take(&mut lock(&self.sideband.0).drops_continue)
            && parts.first().is_some_and(|first| first.starts_with(AUTOMATIC_CONTINUE))
        {
            return Poll::Ready(Ok(AUTOMATIC_CONTINUE.len()));
        }
        Pin::new(&mut self.inner).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { inner, sideband } = self.get_mut();
        let mut state = lock(&sideband.0);
        while !state.interim.is_empty() {
            match ready!(Pin::new(&mut *inner).poll_write(cx, &state.interim))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(state.interim.drain(..written)),
            }
        }
        ready!(Pin::new(inner).poll_flush(cx))?;
        state.on_flush = None;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
