//! Keeps a cancelled HTTP/2 request counted for as long as h2 may still hold its head.
//!
//! A cancel does not take a head out of h2's queue. A client could otherwise fill the proxy's memory
//! by cancelling requests faster than the origin reads them.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::lock::lock;
use crate::quota::Slot;

#[derive(Clone, Default)]
pub(super) struct Unsent(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The last write to the origin had to wait.
    is_blocked: bool,
    slots: Vec<Arc<Slot>>,
}

/// This stream tells [`Unsent`] whether its writes have to wait.
pub(super) struct Watched<T>(pub(super) T, pub(super) Unsent);

impl Unsent {
    /// Keeps the slot of a cancelled request, if the origin is not reading.
    pub(super) fn hold(&self, slot: Option<Arc<Slot>>) {
        let mut state = lock(&self.0);
        if state.is_blocked {
            state.slots.extend(slot);
        }
    }

    /// Call this after each turn of the connection. If it did not end in a wait, the queue is empty.
    pub(super) fn release_if_written(&self) {
        let mut state = lock(&self.0);
        if !state.is_blocked {
            state.slots.clear();
        }
    }

    fn note<V>(&self, polled: Poll<V>) -> Poll<V> {
        lock(&self.0).is_blocked = polled.is_pending();
        polled
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Watched<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Watched<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self(inner, unsent) = self.get_mut();
        unsent.note(Pin::new(inner).poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self(inner, unsent) = self.get_mut();
        unsent.note(Pin::new(inner).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
