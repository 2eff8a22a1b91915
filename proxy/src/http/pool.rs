//! Keeps one session's connections to origins for its later requests.
//!
//! A pool is never shared between sessions. So each byte is on the account of the connection from
//! the cell that caused it.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::Version;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use ringwall_policy::Permit;

use super::origin::Origin;
use crate::lock::lock;

/// One session keeps this many idle connections.
const MAX_IDLE: usize = 16;

#[derive(Default)]
pub(super) struct OriginPool {
    idle: Arc<Mutex<Vec<Origin>>>,
    /// A request holds this lock while it finds a connection, so that requests that come together
    /// share one.
    pub(super) dialling: tokio::sync::Mutex<()>,
}

impl OriginPool {
    /// Takes an open connection to the permit's target. It first drops those that have closed, and
    /// those to this target that go by another route or that `is_fit` rejects.
    pub(super) fn take(&self, permit: &Permit, is_fit: impl Fn(&Origin) -> bool) -> Option<Origin> {
        let mut idle = lock(&self.idle);
        idle.retain(|origin| {
            !origin.is_closed()
                && (origin.target != *permit.target()
                    || origin.route == *permit.route() && is_fit(origin))
        });
        let index = idle.iter().rposition(|origin| origin.target == *permit.target())?;
        Some(idle[index].share().unwrap_or_else(|| idle.remove(index)))
    }

    /// Offers a new connection to other requests at once, if it can carry many of them.
    pub(super) fn share(&self, origin: &Origin) {
        lock(&self.idle).extend(origin.share());
    }

    /// Ties `origin` to the body of the response that it carries.
    pub(super) fn lease(&self, origin: Origin, body: Incoming) -> Leased {
        // An HTTP/2 connection never left the pool.
        let origin = (origin.version() == Version::HTTP_11).then_some(origin);
        Leased { inner: body, origin, idle: self.idle.clone(), has_ended: false }
    }
}

/// This body gives its connection back to the pool when it is dropped, if it was read to its end.
pub(super) struct Leased {
    inner: Incoming,
    origin: Option<Origin>,
    idle: Arc<Mutex<Vec<Origin>>>,
    has_ended: bool,
}

impl Body for Leased {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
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
            let mut idle = lock(&self.idle);
            if idle.len() < MAX_IDLE {
                idle.extend(self.origin.take());
            }
        }
    }
}
