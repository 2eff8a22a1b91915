//! Speaks HTTP/2 with an origin. It uses h2 without hyper, which would drop interim responses and
//! not say which requests an origin has ignored.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Reason, SendStream};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use hyper::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;

use super::super::body::{Received, send_body};
use super::super::interims::Interims;
use super::super::limits::{MAX_STREAMS, ORIGIN_WINDOW, SEND_BUFFER};
use super::super::unanswered::SendError;
use super::ClientSide;
use super::unsent::{Unsent, Watched};
use crate::quota::Slot;
use crate::wire::head::MAX_HEAD_BYTES;
use crate::wire::response::{AnyBody, BodyError};

pub(super) struct Http2 {
    sender: SendRequest<Bytes>,
    unsent: Unsent,
}

impl Http2 {
    pub(super) async fn start(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        slot: Slot,
        client: ClientSide,
    ) -> io::Result<Self> {
        let unsent = Unsent::default();
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_max_send_streams(client.expected_streams)
            .max_send_buffer_size(SEND_BUFFER)
            .initial_window_size(ORIGIN_WINDOW)
            .initial_connection_window_size(ORIGIN_WINDOW * MAX_STREAMS)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .handshake(Watched(stream, unsent.clone()))
            .await
            .map_err(io::Error::other)?;
        let started = Self { sender, unsent: unsent.clone() };
        let connection = poll_fn(move |cx| {
            let polled = Pin::new(&mut connection).poll(cx);
            unsent.release_if_written();
            polled
        });
        client.drive(connection, slot);
        Ok(started)
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        request: Request<AnyBody>,
        interims: &Interims,
        slot: Option<Arc<Slot>>,
    ) -> Result<Response<AnyBody>, SendError> {
        if self.is_closed() {
            return Err(SendError::Unprocessed);
        }
        let (head, body) = request.into_parts();
        let is_empty = body.is_end_stream();
        let sent = self.sender.clone().send_request(Request::from_parts(head, ()), is_empty);
        let (mut response, stream) = sent.map_err(|error| SendError::Failed(error.to_string()))?;
        let uploader =
            (!is_empty).then(|| tokio::spawn(upload(body, stream, self.clone())).abort_handle());
        let mut cancel = OnCancel { uploader, slot, unsent: self.unsent.clone() };
        while let Some(interim) = poll_fn(|cx| response.poll_informational(cx)).await {
            let (head, ()) = interim.map_err(classify)?.into_parts();
            interims.pass(head.status, head.headers);
        }
        let response = response.await.map_err(classify)?;
        cancel.slot = None;
        Ok(response.map(|stream| Download { inner: Received(stream), cancel }.boxed_unsync()))
    }

    pub(super) fn max_streams(&self) -> usize {
        self.sender.current_max_send_streams()
    }

    /// A connection takes no more requests after the origin's GOAWAY, though its streams go on.
    pub(super) fn is_closed(&self) -> bool {
        matches!(
            self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop())),
            Poll::Ready(Err(_))
        )
    }
}

/// Sends a body. Holding the connection keeps the stream counted after its response has ended.
async fn upload(body: AnyBody, mut stream: SendStream<Bytes>, _connection: Arc<Http2>) {
    if let Err(error) = send_body(body, &mut stream).await {
        let reset = error.downcast_ref::<h2::Error>().filter(|error| error.is_reset());
        stream.send_reset(reset.and_then(h2::Error::reason).unwrap_or(Reason::CANCEL));
    }
}

/// Two errors promise that a request had no effect (RFC 9113, section 8.7). One is REFUSED_STREAM.
/// The other is a GOAWAY, which h2 reports only to the streams that it leaves out.
fn classify(error: h2::Error) -> SendError {
    let is_broken_tls = error.get_io().is_some_and(|io| io.kind() == ErrorKind::InvalidData);
    if error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) {
        SendError::Unprocessed
    } else if error.is_remote() || error.is_io() && !is_broken_tls {
        SendError::Ended(error.into())
    } else {
        SendError::Failed(error.to_string())
    }
}

/// This is dropped when a request is given up, and ends the task that sends its body.
struct OnCancel {
    uploader: Option<AbortHandle>,
    /// The request's slot is here until a response shows that its head has left.
    slot: Option<Arc<Slot>>,
    unsent: Unsent,
}

impl Drop for OnCancel {
    fn drop(&mut self) {
        self.uploader.iter().for_each(AbortHandle::abort);
        self.unsent.hold(self.slot.take());
    }
}

/// This is a response's body. The upload may outlast it, but only if it is read to its end.
struct Download {
    inner: Received,
    cancel: OnCancel,
}

impl Drop for Download {
    fn drop(&mut self) {
        if self.inner.is_end_stream() {
            self.cancel.uploader = None;
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        Pin::new(&mut self.inner).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }
}
