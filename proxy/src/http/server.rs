//! Reads the requests of one connection from the cell, in HTTP/1 or HTTP/2.

use std::io;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::io::InspectReader;

use super::limits::{CELL_WINDOW, MAX_STREAMS, SEND_BUFFER};
use super::request::RequestJudge;
use super::session::{Session, connection_subject};
use crate::admission::{Cause, DecisionLog};
use crate::client::Client;
use crate::lock::lock;
use crate::quota::SlotPool;
use crate::socket::{self, HANDSHAKE_TIME};
use crate::wire::error::WireError;
use crate::wire::head::{MAX_HEAD_BYTES, RequestScope};
use crate::wire::response::ResponseBody;

pub(crate) struct HttpServer {
    judge: RequestJudge,
    connection_slots: &'static SlotPool,
    decisions: &'static DecisionLog,
}

impl HttpServer {
    pub(crate) fn new(
        judge: RequestJudge,
        connection_slots: &'static SlotPool,
        decisions: &'static DecisionLog,
    ) -> Self {
        Self { judge, connection_slots, decisions }
    }

    /// Serves a connection that has no TLS.
    pub(crate) async fn serve_plain(&'static self, client: Client, scope: RequestScope) {
        match self.connection_slots.take() {
            Ok(slot) => tokio::select! {
                () = client.gone() => {}
                () = self.serve_http1(Session::new(scope, None, slot), client) => {}
            },
            Err(no_slot) => {
                self.decisions.refuse(connection_subject(&scope), no_slot);
                socket::reset(client.stream);
            }
        }
    }

    pub(super) async fn serve_http1(
        &'static self,
        session: Session,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let session = Arc::new(session);
        let framing = session.framing.clone();
        let stream = InspectReader::new(stream, move |bytes: &[u8]| lock(&framing).feed(bytes));
        let served = http1::Builder::new()
            .half_close(true)
            .max_buf_size(MAX_HEAD_BYTES)
            .auto_date_header(false)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(stream), self.service(session.clone()))
            .with_upgrades();
        let malformed = |fault| Cause::Wire(WireError::Malformed(fault));
        let cause = tokio::select! {
            served = served => match served {
                Err(error) if error.is_parse_too_large() => malformed("its head is too large"),
                Err(error) if error.is_parse() => {
                    malformed("it is not HTTP, or its body has conflicting lengths")
                }
                _ => return,
            },
            () = first_request_is_late(&session) => Cause::Slow,
        };
        self.decisions.refuse(connection_subject(&session.scope), cause);
    }

    pub(super) async fn serve_http2(
        &'static self,
        session: Session,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let served = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_send_buf_size(SEND_BUFFER)
            .initial_stream_window_size(CELL_WINDOW)
            .initial_connection_window_size(CELL_WINDOW * MAX_STREAMS)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), self.service(Arc::new(session)));
        if let Err(error) = served.await {
            tracing::debug!("an HTTP/2 connection ended: {error}");
        }
    }

    /// Returns the service that hyper calls for each request of `session`.
    fn service(
        &'static self,
        session: Arc<Session>,
    ) -> impl Service<
        Request<Incoming>,
        Response = Response<ResponseBody>,
        Error = io::Error,
        Future: Send + 'static,
    > + Send {
        service_fn(move |request| {
            let session = session.clone();
            async move { self.judge.answer(&session, request).await }
        })
    }
}

/// Ends if a plain connection's first request does not come in time, since such a connection is not
/// judged until then. After that, and on any inspected connection, there is no idle limit.
async fn first_request_is_late(session: &Session) {
    if matches!(session.scope, RequestScope::Inspected(_))
        || timeout(HANDSHAKE_TIME, session.request_arrived.notified()).await.is_ok()
    {
        std::future::pending().await
    }
}
