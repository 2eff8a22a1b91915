//! Keeps one session's connections to origins for its later requests.
//!
//! A pool is never shared between sessions. So each byte is on the account of the connection from
//! the cell that caused it.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::Version;
use hyper::body::{Body, Frame, SizeHint};
use ringwall_policy::Permit;
use tokio::sync::MutexGuard;

use super::limits::MAX_STREAMS;
use super::origin::Origin;
use crate::lock::lock;
use crate::wire::response::{AnyBody, BodyError};

/// One session keeps this many connections.
const MAX_KEPT: usize = 16;

#[derive(Default)]
pub(super) struct OriginPool {
    kept: Arc<Mutex<Vec<Origin>>>,
    /// A request holds this lock while it opens a connection that others may be able to share.
    dialling: tokio::sync::Mutex<()>,
    /// The latest connection carries one request at a time, so waiting for the next is of no use.
    is_http1: AtomicBool,
}

/// A request either takes a connection or must open one.
pub(super) enum Found<'a> {
    Open(Origin),
    /// Other requests wait for the new connection for as long as this lock is held.
    Nothing(Option<MutexGuard<'a, ()>>),
}

impl OriginPool {
    /// Finds a connection with room for a request. This waits for one that is being opened, but
    /// never for a second, so that one slow dial cannot queue up the others.
    pub(super) async fn find(
        &self,
        permit: &Permit,
        is_fit: impl Fn(&Origin) -> bool,
    ) -> Found<'_> {
        if let Some(origin) = self.take(permit, &is_fit) {
            return Found::Open(origin);
        } else if self.is_http1.load(Relaxed) {
            return Found::Nothing(None);
        } else if let Ok(turn) = self.dialling.try_lock() {
            return Found::Nothing(Some(turn));
        }
        drop(self.dialling.lock().await);
        self.take(permit, &is_fit).map_or(Found::Nothing(None), Found::Open)
    }

    /// Takes an open connection to the permit's target. It first drops those that have closed, and
    /// those to this target that go by another route or that `is_fit` rejects.
    fn take(&self, permit: &Permit, is_fit: impl Fn(&Origin) -> bool) -> Option<Origin> {
        let mut kept = lock(&self.kept);
        kept.retain(|origin| {
            !origin.is_closed()
                && (origin.target != *permit.target()
                    || origin.route == *permit.route() && is_fit(origin))
        });
        let index = kept
            .iter()
            .rposition(|origin| origin.target == *permit.target() && origin.has_room())?;
        Some(kept[index].share().unwrap_or_else(|| kept.remove(index)))
    }

    /// Returns the number of streams that a new HTTP/2 connection is likely to allow.
    pub(super) fn expected_streams(&self) -> usize {
        let known = lock(&self.kept).iter().filter_map(Origin::max_streams).min();
        known.unwrap_or(MAX_STREAMS as usize).clamp(1, MAX_STREAMS as usize)
    }

    /// Offers a new connection to other requests at once, if it can carry many of them.
    pub(super) fn share(&self, origin: &Origin) {
        self.is_http1.store(origin.version() == Version::HTTP_11, Relaxed);
        keep(&self.kept, origin.share());
    }

    /// Ties `origin` to the body of the response that it carries.
    pub(super) fn lease(&self, origin: Origin, body: AnyBody) -> Leased {
        Leased { inner: body, origin: Some(origin), kept: self.kept.clone(), has_ended: false }
    }
}

fn keep(kept: &Mutex<Vec<Origin>>, origin: Option<Origin>) {
    let mut kept = lock(kept);
    if kept.len() < MAX_KEPT {
        kept.extend(origin);
    }
}

/// This body gives its connection back to the pool when it is dropped, if it was read to its end.
pub(super) struct Leased {
    inner: AnyBody,
    origin: Option<Origin>,
    kept: Arc<Mutex<Vec<Origin>>>,
    has_ended: bool,
}

impl Body for Leased {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx)).transpose()?;
        self.has_ended |= frame.as_ref().is_none_or(Frame::is_trailers);
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        if self.has_ended || self.inner.is_end_stream() {
            // An HTTP/2 connection never left the pool.
            keep(
                &self.kept,
                self.origin.take().filter(|origin| origin.version() == Version::HTTP_11),
            );
        }
    }
}
