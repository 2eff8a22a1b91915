//! Reads a body from an HTTP/2 stream, and writes one to a stream, at the pace of the slower side.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{RecvStream, SendStream};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};

use crate::wire::response::{AnyBody, BodyError};

pub(crate) struct Received(pub(crate) RecvStream);

impl Body for Received {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if let Some(data) = ready!(self.0.poll_data(cx)).transpose()? {
            self.0.flow_control().release_capacity(data.len())?;
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        Poll::Ready(ready!(self.0.poll_trailers(cx))?.map(Frame::trailers).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }
}

/// Writes `body` until it ends or the peer resets the stream. An error is the body's own, and the
/// caller must then reset the stream.
pub(crate) async fn send_body(
    mut body: AnyBody,
    stream: &mut SendStream<Bytes>,
) -> Result<(), BodyError> {
    loop {
        let frame = tokio::select! {
            biased;
            _ = poll_fn(|cx| stream.poll_reset(cx)) => return Ok(()),
            frame = body.frame() => frame.transpose()?,
        };
        let is_last = frame.as_ref().is_none_or(Frame::is_trailers) || body.is_end_stream();
        let sent = match frame.unwrap_or(Frame::data(Bytes::new())).into_trailers() {
            Ok(trailers) => stream.send_trailers(trailers),
            Err(data) => send_data(stream, data.into_data().unwrap_or_default(), is_last).await,
        };
        if is_last || sent.is_err() {
            return Ok(());
        }
    }
}

async fn send_data(
    stream: &mut SendStream<Bytes>,
    data: Bytes,
    is_last: bool,
) -> Result<(), h2::Error> {
    if !data.is_empty() {
        // Room for one byte shows that the last chunk is on its way. To reserve more would take the
        // connection's window from other streams.
        stream.reserve_capacity(1);
        while stream.capacity() == 0 {
            poll_fn(|cx| stream.poll_capacity(cx)).await.ok_or(h2::Reason::STREAM_CLOSED)??;
        }
    }
    stream.send_data(data, is_last)
}
