//! Makes a large body give way to other requests.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use hyper::body::{Body, Frame, SizeHint};

use crate::pace::Pace;

pub(crate) struct Paced<B> {
    inner: B,
    pace: Pace,
}

impl<B> Paced<B> {
    pub(crate) fn new(inner: B) -> Self {
        let mut pace = Pace::new();
        // The head was an exchange, even if no body follows.
        pace.note(0);
        Self { inner, pace }
    }
}

impl<B: Body + Unpin> Body for Paced<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        ready!(self.pace.poll_turn(cx));
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx));
        if let Some(data) = frame.iter().flatten().find_map(Frame::data_ref) {
            self.pace.note(data.remaining());
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
