//! Speaks HTTP/1.1 with an origin.

use std::error::Error;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::client::conn::http1;
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::super::interims::Interims;
use super::super::unanswered::SendError;
use super::ClientSide;
use crate::quota::Slot;
use crate::wire::head::MAX_HEAD_BYTES;
use crate::wire::response::AnyBody;

pub(super) struct Http1 {
    sender: http1::SendRequest<AnyBody>,
    state: Arc<State>,
}

struct State {
    /// A request has yet to be handed to hyper in full, or the connection has become a WebSocket.
    is_sending: AtomicBool,
    is_half_closed: AtomicBool,
}

/// A request's body owns this, and hyper drops a body when it has taken all of it.
struct Sending(Arc<State>);

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.is_sending.store(false, Relaxed);
    }
}

impl Http1 {
    pub(super) async fn start(
        inner: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        slot: Slot,
        client: ClientSide,
    ) -> io::Result<Self> {
        let state = Arc::new(State { is_sending: true.into(), is_half_closed: false.into() });
        let client_closed = Box::pin(client.closed.clone().cancelled_owned());
        let stream = OriginStream { inner, state: state.clone(), client_closed, was_reset: false };
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(true)
            .max_buf_size(MAX_HEAD_BYTES)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        client.drive(connection.with_upgrades(), slot);
        Ok(Self { sender, state })
    }

    pub(super) async fn send(
        &mut self,
        mut request: Request<AnyBody>,
        interims: &Interims,
    ) -> Result<Response<AnyBody>, SendError> {
        if !request.body().is_end_stream()
            && !request.headers().contains_key(header::CONTENT_LENGTH)
        {
            // Hyper would otherwise send a GET without its body.
            request
                .headers_mut()
                .insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let interims = interims.clone();
        hyper::ext::on_informational(&mut request, move |interim| {
            interims.pass(interim.status(), interim.headers().clone());
        });
        self.state.is_sending.store(true, Relaxed);
        let sending = Sending(self.state.clone());
        let request = request.map(|body| {
            let owning = body.map_err(move |error| {
                let _owned = &sending;
                error
            });
            owning.boxed_unsync()
        });
        // If the connection has closed, the send below reports it.
        let _ = self.sender.ready().await;
        match self.sender.try_send_request(request).await {
            Ok(response) => {
                if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                    self.state.is_sending.store(true, Relaxed);
                }
                Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
            }
            Err(error) if error.message().is_some() => Err(SendError::Unprocessed),
            Err(error) => Err(classify(error.into_error())),
        }
    }

    pub(super) fn is_sending(&self) -> bool {
        self.state.is_sending.load(Relaxed)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.sender.is_closed() || self.state.is_half_closed.load(Relaxed)
    }
}

fn classify(error: hyper::Error) -> SendError {
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    if error.is_incomplete_message() || error.is_canceled() || source.is_some_and(is_peer_gone) {
        return SendError::Ended(error.into());
    }
    let source = error.source().map(|source| format!(": {source}")).unwrap_or_default();
    SendError::Failed(format!("{error}{source}"))
}

fn is_peer_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

/// This makes a connection to an origin end as it would with no proxy between.
///
/// - When the client closes its sending side, so does this, once the request has been written. The
///   origin then decides whether that means "I give up" or "I await your answer".
/// - A write to an origin that has gone is no error, since its refusal may still wait to be read.
/// - TLS that ends with no `close_notify` has ended. Many servers send none, and hyper still notices
///   a body that is shorter than it says.
struct OriginStream<T> {
    inner: T,
    state: Arc<State>,
    client_closed: Pin<Box<WaitForCancellationFutureOwned>>,
    /// The kernel reports a reset only once. If a write got that report, the last read must repeat it.
    was_reset: bool,
}

impl<T> OriginStream<T> {
    fn or_if_gone<V>(&mut self, result: io::Result<V>, pretended: V) -> io::Result<V> {
        let Err(error) = result else { return result };
        self.was_reset |= error.kind() == ErrorKind::ConnectionReset;
        if is_peer_gone(&error) { Ok(pretended) } else { Err(error) }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for OriginStream<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        Poll::Ready(match ready!(Pin::new(&mut self.inner).poll_read(cx, buffer)) {
            _ if self.was_reset && buffer.remaining() == room => {
                Err(ErrorKind::ConnectionReset.into())
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for OriginStream<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.inner).poll_write_vectored(cx, parts));
        Poll::Ready(self.or_if_gone(written, parts.iter().map(|part| part.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.inner).poll_flush(cx));
        self.or_if_gone(flushed, ())?;
        if !self.state.is_sending.load(Relaxed)
            && !self.state.is_half_closed.load(Relaxed)
            && self.client_closed.as_mut().poll(cx).is_ready()
        {
            // A failure here means that the origin has gone, which the next read reports.
            let _ = ready!(Pin::new(&mut self.inner).poll_shutdown(cx));
            self.state.is_half_closed.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
