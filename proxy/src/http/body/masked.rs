//! Masks secrets in a response's body and trailers.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use crate::secrets::Redactor;

pub(crate) struct Masked<B> {
    inner: B,
    redactor: Redactor,
    /// The trailers wait here until the bytes that the redactor held back have gone.
    trailers: Option<Frame<Bytes>>,
    has_ended: bool,
}

impl<B> Masked<B> {
    pub(crate) fn new(inner: B, redactor: Redactor) -> Self {
        Self { inner, redactor, trailers: None, has_ended: false }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Masked<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.has_ended {
            return Poll::Ready(self.trailers.take().map(Ok));
        }
        while let Some(mut frame) = ready!(Pin::new(&mut self.inner).poll_frame(cx)).transpose()? {
            if let Some(trailers) = frame.trailers_mut() {
                self.redactor.masks().apply_to_headers(trailers);
                self.trailers = Some(frame);
                break;
            }
            let mut safe = self.redactor.chunk(frame.into_data().unwrap_or_default());
            if self.inner.is_end_stream() && self.redactor.holds_bytes() {
                safe = [safe, self.redactor.rest()].concat().into();
            }
            if !safe.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(safe))));
            }
        }
        self.has_ended = true;
        let rest = self.redactor.holds_bytes().then(|| Frame::data(self.redactor.rest()));
        Poll::Ready(rest.or_else(|| self.trailers.take()).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        (self.has_ended || self.inner.is_end_stream())
            && !self.redactor.holds_bytes()
            && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        if self.redactor.holds_bytes() { SizeHint::default() } else { self.inner.size_hint() }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{FutureExt, stream};
    use http_body_util::{BodyExt, StreamBody};
    use hyper::HeaderMap;
    use hyper::header::ETAG;

    use super::*;
    use crate::secrets::Masks;

    #[test]
    fn bytes_that_were_held_back_come_before_the_masked_trailers() {
        let mut masks = Masks::default();
        masks.hide("real-value", "holder");
        let redactor = Redactor::new(masks.into(), &HeaderMap::new());
        let trailers = HeaderMap::from_iter([(ETAG, "real-value".parse().unwrap())]);
        let frames = [
            Frame::data(Bytes::from("a\nreal-")),
            Frame::data("value".into()),
            Frame::trailers(trailers),
        ];
        let inner = StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>)));

        let mut body = Masked::new(inner, redactor);
        let mut next = || body.frame().now_or_never().unwrap().map(Result::unwrap);
        for expected in ["a\n", "holder****"] {
            assert_eq!(next().unwrap().into_data().unwrap(), expected);
        }
        assert_eq!(next().unwrap().into_trailers().unwrap()[ETAG], "holder****");
        assert!(next().is_none());
    }
}
