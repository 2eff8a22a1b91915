//! Speaks HTTP/2 with the cell. It uses h2 without hyper, which would drop interim responses.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::{Method, Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use super::super::body::{Received, Upload, gathered, send_body};
use super::super::cell_request::CellRequest;
use super::super::interims::Interims;
use super::super::limits::{CELL_WINDOW, MAX_STREAMS, SEND_BUFFER};
use super::super::request::RequestJudge;
use super::super::session::Session;
use crate::wire::head::MAX_HEAD_BYTES;
use crate::wire::response::BodyError;

/// An unwanted body is read for this long before its stream is reset. Debian 12's curl loses a response
/// that a reset follows at once.
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// When an origin's connection breaks, its other streams have this long to notice.
const BREAK_TIME: Duration = Duration::from_millis(50);

/// Each stream holds a clone of this for as long as its origin's connection is whole.
type Unbroken = Arc<()>;

/// A stream's end leaves the cell's connection in one of these states.
enum Connection {
    GoesOn,
    /// The stream is handed over, since dropping it would reset it before the connection closes.
    MustClose {
        _stream: SendResponse<Bytes>,
    },
}

pub(super) async fn serve(
    judge: &'static RequestJudge,
    session: Arc<Session>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) -> Result<(), h2::Error> {
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .max_send_buffer_size(SEND_BUFFER)
        .initial_window_size(CELL_WINDOW)
        .initial_connection_window_size(CELL_WINDOW * MAX_STREAMS)
        .handshake(stream)
        .await?;
    let unbroken = Unbroken::default();
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            accepted = connection.accept() => {
                let Some((request, respond)) = accepted.transpose()? else { return Ok(()) };
                streams.spawn(serve_stream(judge, session.clone(), request, respond, unbroken.clone()));
            }
            Some(ended) = streams.join_next() => {
                if let Ok(Connection::MustClose { .. }) = ended {
                    return Ok(());
                }
            }
        }
    }
}

/// Answers one request, and passes on the way in which its origin failed, if it did.
async fn serve_stream(
    judge: &RequestJudge,
    session: Arc<Session>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    unbroken: Unbroken,
) -> Connection {
    let Err(error) = answer(judge, &session, request, &mut respond).await else {
        return Connection::GoesOn;
    };
    let error = error.downcast_ref::<h2::Error>();
    if error.is_some_and(|error| error.is_io() || error.is_go_away()) {
        // Clients tell a broken connection from a reset stream: gRPC tries again only after the first.
        // So the cell's connection breaks too, unless it still carries a stream to another origin.
        let others = Arc::downgrade(&unbroken);
        drop(unbroken);
        sleep(BREAK_TIME).await;
        if others.strong_count() == 1 {
            return Connection::MustClose { _stream: respond };
        }
    }
    // A reset drops the stream's waiting frames, so the connection gets a turn to write them.
    yield_now().await;
    let reason = error.filter(|error| !error.is_go_away()).and_then(h2::Error::reason);
    respond.send_reset(reason.unwrap_or(Reason::INTERNAL_ERROR));
    Connection::GoesOn
}

/// Answers a request, until the response has ended or the client has reset the stream.
async fn answer(
    judge: &RequestJudge,
    session: &Session,
    request: Request<RecvStream>,
    respond: &mut SendResponse<Bytes>,
) -> Result<(), BodyError> {
    let (head, body) = request.into_parts();
    let is_head = head.method == Method::HEAD;
    let has_upload = !body.is_end_stream();
    let upload = Upload::new(Received(body).boxed_unsync(), DISCARD_TIME);
    let (interims, mut passed) = Interims::channel();
    let request = CellRequest { head, upload, interims, has_two_lengths: false };
    let mut answered = pin!(judge.answer(session, request));
    let outcome = loop {
        tokio::select! {
            biased;
            _ = poll_fn(|cx| respond.poll_reset(cx)) => return Ok(()),
            outcome = &mut answered => break outcome,
            Some(interim) = passed.recv() => respond.send_informational(*interim)?,
        }
    };
    while let Ok(interim) = passed.try_recv() {
        respond.send_informational(*interim)?;
    }
    let (head, mut body) = outcome?.into_parts();
    let is_empty = is_head || body.is_end_stream();
    if has_upload && !is_empty && !head.status.is_success() {
        // At such a head curl ends its upload short of the declared length. For that, h2 resets the
        // stream, and drops whatever of the response has not left.
        body = tokio::select! {
            _ = poll_fn(|cx| respond.poll_reset(cx)) => return Ok(()),
            body = gathered(body) => body,
        };
    }
    let mut stream = respond.send_response(Response::from_parts(head, ()), is_empty)?;
    if is_empty { Ok(()) } else { send_body(body, &mut stream).await }
}
