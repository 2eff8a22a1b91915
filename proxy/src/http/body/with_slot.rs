//! Keeps a request counted against the limit on requests for as long as one of its bodies lives.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::{Body, Frame, SizeHint};

use crate::quota::Slot;

pub(crate) struct WithSlot<B> {
    inner: B,
    _slot: Arc<Slot>,
}

impl<B> WithSlot<B> {
    pub(crate) fn new(inner: B, slot: Arc<Slot>) -> Self {
        Self { inner, _slot: slot }
    }

    pub(crate) fn into_inner(self) -> B {
        self.inner
    }
}

impl<B: Body + Unpin> Body for WithSlot<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.inner).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
