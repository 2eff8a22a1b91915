//! Speaks HTTP/1 with the cell.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, Version, header};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::super::body::Upload;
use super::super::cell_request::CellRequest;
use super::super::interims::Interims;
use super::super::request::RequestJudge;
use super::super::session::Session;
use super::sideband::Sideband;
use crate::admission::Cause;
use crate::socket::HANDSHAKE_TIME;
use crate::wire::error::WireError;
use crate::wire::head::{MAX_HEAD_BYTES, RequestScope};
use crate::wire::response::{AnyBody, BodyError};

/// An unwanted body is read for this long. A connection that is closed with bytes unread is reset, and
/// the client may then lose the response.
const DISCARD_TIME: Duration = Duration::from_secs(10);

/// Serves a connection to its end. The error is the cause for which the connection was refused.
pub(super) async fn serve(
    judge: &RequestJudge,
    session: &Session,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<(), Cause> {
    let sideband = Sideband::default();
    let request_arrived = Notify::new();
    let service = service_fn(|request| {
        request_arrived.notify_one();
        answer(judge, session, &sideband, request)
    });
    let served = http1::Builder::new()
        .half_close(true)
        .preserve_header_case(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .auto_date_header(false)
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(sideband.wrap(stream)), service)
        .with_upgrades();
    let malformed = |fault| Err(WireError::Malformed(fault).into());
    tokio::select! {
        served = served => match served {
            Err(error) if error.is_parse_too_large() => malformed("its head is too large"),
            Err(error) if error.is_parse() => {
                malformed("it is not HTTP, or its body has conflicting lengths")
            }
            _ => Ok(()),
        },
        () = first_request_is_late(&session.scope, &request_arrived) => Err(Cause::Slow),
    }
}

/// Answers one request. An error closes the connection with no response.
async fn answer(
    judge: &RequestJudge,
    session: &Session,
    sideband: &Sideband,
    request: Request<Incoming>,
) -> Result<Response<FlushedFirst>, BodyError> {
    let (head, body) = request.into_parts();
    let takes_interims = head.version == Version::HTTP_11;
    if head.headers.contains_key(header::EXPECT) {
        sideband.drop_automatic_continue();
    }
    let upload = Upload::new(body.map_err(Into::into).boxed_unsync(), DISCARD_TIME);
    let (interims, mut passed) = Interims::channel();
    let request =
        CellRequest { head, upload, interims, has_two_lengths: sideband.saw_two_lengths() };
    let mut answered = pin!(judge.answer(session, request));
    let outcome = loop {
        tokio::select! {
            outcome = &mut answered => break outcome,
            Some(interim) = passed.recv(), if takes_interims => sideband.write(&interim).await,
        }
    };
    while let Some(interim) = passed.try_recv().ok().filter(|_| takes_interims) {
        sideband.write(&interim).await;
    }
    sideband.expect_next_head();
    Ok(outcome?.map(|inner| FlushedFirst { inner, sideband: sideband.clone(), failing: None }))
}

/// Ends if a plain connection's first request does not come in time, since such a connection is not
/// judged until then. After that, and on any inspected connection, there is no idle limit.
async fn first_request_is_late(scope: &RequestScope, request_arrived: &Notify) {
    if matches!(scope, RequestScope::Inspected(_))
        || timeout(HANDSHAKE_TIME, request_arrived.notified()).await.is_ok()
    {
        std::future::pending().await
    }
}

/// Hyper drops what it has not yet written when a body fails. So this body fails only once all that
/// came before the failure has been written.
struct FlushedFirst {
    inner: AnyBody,
    sideband: Sideband,
    failing: Option<BoxFuture<'static, BodyError>>,
}

impl Body for FlushedFirst {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        loop {
            if let Some(failing) = &mut self.failing {
                return failing.as_mut().poll(cx).map(|error| Some(Err(error)));
            }
            let error = match ready!(Pin::new(&mut self.inner).poll_frame(cx)) {
                Some(Err(error)) => error,
                frame => return Poll::Ready(frame),
            };
            // The origin's connection is let go at once, even if the client is not reading.
            self.inner = AnyBody::default();
            let flushed = self.sideband.flushed();
            self.failing = Some(Box::pin(async move {
                let _ = flushed.await;
                error
            }));
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failing.is_none() && self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
