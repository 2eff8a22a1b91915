//! Reads the requests of one connection from the cell, in HTTP/1 or HTTP/2.

mod http1;
mod http2;
mod sideband;

use tokio::io::{AsyncRead, AsyncWrite};

use super::request::RequestJudge;
use super::session::{Session, connection_subject};
use crate::admission::DecisionLog;
use crate::client::Client;
use crate::quota::SlotPool;
use crate::socket;
use crate::wire::head::RequestScope;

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
            Ok(slot) => {
                let session = Session::new(scope, None, slot);
                tokio::select! {
                    () = client.gone(session.client_closed.clone()) => {}
                    () = self.serve_http1(session, client) => {}
                }
            }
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
        if let Err(cause) = http1::serve(&self.judge, &session, stream).await {
            self.decisions.refuse(connection_subject(&session.scope), cause);
        }
    }

    pub(super) async fn serve_http2(
        &'static self,
        session: Session,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        if let Err(error) = http2::serve(&self.judge, session.into(), stream).await {
            tracing::debug!("an HTTP/2 connection ended: {error}");
        }
    }
}
