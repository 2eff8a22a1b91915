//! Cuts a body short when the policy stops allowing its request.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper::body::{Body, Frame, SizeHint};

use crate::policy::REVOKED;
use crate::wire::response::BodyError;

/// This future ends when the policy no longer allows a request.
pub(crate) type Revocation = BoxFuture<'static, ()>;

pub(crate) struct Revocable<B> {
    inner: B,
    /// An empty body has nothing to cut, and so needs no revocation.
    revocation: Option<Revocation>,
}

impl<B> Revocable<B> {
    pub(crate) fn new(inner: B, revocation: Option<Revocation>) -> Self {
        Self { inner, revocation }
    }
}

impl<B: Body<Error: Into<BodyError>> + Unpin> Body for Revocable<B> {
    type Data = B::Data;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BodyError>>> {
        if let Some(revocation) = &mut self.revocation
            && revocation.as_mut().poll(cx).is_ready()
        {
            // A future that has ended may not be polled again, so a ready one takes its place.
            *revocation = Box::pin(async {});
            return Poll::Ready(Some(Err(REVOKED.into())));
        }
        Pin::new(&mut self.inner).poll_frame(cx).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
