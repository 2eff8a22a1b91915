//! Keeps a request counted against the limit on requests for as long as the proxy holds any part of
//! one of its bodies.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};

use crate::quota::Slot;
use crate::wire::response::{AnyBody, BodyError};

struct WithSlot<T> {
    inner: T,
    slot: Arc<Slot>,
}

pub(crate) fn with_slot(inner: AnyBody, slot: Option<Arc<Slot>>) -> AnyBody {
    match slot {
        Some(slot) => WithSlot { inner, slot }.boxed_unsync(),
        None => inner,
    }
}

impl AsRef<[u8]> for WithSlot<Bytes> {
    fn as_ref(&self) -> &[u8] {
        &self.inner
    }
}

impl Body for WithSlot<AnyBody> {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let polled = Pin::new(&mut self.inner).poll_frame(cx);
        // A chunk can wait for a stalled reader long after its body has ended.
        let counted = |inner| Bytes::from_owner(WithSlot { inner, slot: self.slot.clone() });
        polled.map_ok(|frame| frame.map_data(counted))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
