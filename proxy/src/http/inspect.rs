//! Terminates the TLS of a connection that the policy inspects, so that its requests can be read.

use std::sync::Arc;

use ringwall_policy::Question;
use rustls::ServerConfig;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::server::HttpServer;
use super::session::Session;
use crate::admission::{Admission, Cause, Decided, DecisionLog, Recorded, Refused};
use crate::client::Client;
use crate::policy::PolicyInForce;
use crate::quota::{Slot, SlotPool};
use crate::socket::HANDSHAKE_TIME;
use crate::tls::CertificateAuthority;
use crate::wire::head::RequestScope;

pub(crate) struct Inspector {
    server: &'static HttpServer,
    authority: &'static CertificateAuthority,
    connection_slots: &'static SlotPool,
    admission: &'static Admission,
    decisions: &'static DecisionLog,
    policy: &'static PolicyInForce,
}

/// A TLS connection is allowed and on record, and its handshake is still to come.
pub(crate) struct Inspection {
    decided: Decided,
    hello: Recorded,
    config: Arc<ServerConfig>,
    slot: Slot,
}

impl Inspector {
    pub(crate) fn new(
        server: &'static HttpServer,
        authority: &'static CertificateAuthority,
        connection_slots: &'static SlotPool,
        admission: &'static Admission,
        decisions: &'static DecisionLog,
        policy: &'static PolicyInForce,
    ) -> Self {
        Self { server, authority, connection_slots, admission, decisions, policy }
    }

    /// Gets a certificate for the connection, and records its hello. Nothing is resolved or dialled
    /// until a request on it has been allowed.
    pub(crate) fn prepare(&self, mut decided: Decided) -> Result<Inspection, Refused> {
        let refuse = |cause| self.decisions.refuse(decided.subject(), cause);
        let slot = self.connection_slots.take().map_err(|no_slot| refuse(no_slot.into()))?;
        // A connection that has no certificate is refused. It never passes through uninspected.
        let config = self.authority.server_config(&decided.permit().target().host);
        let config = config.ok_or_else(|| refuse(Cause::RestartRequired))?;
        decided.notes.is_inspected = true;
        let hello = self.admission.record_without_dial(&mut decided)?;
        Ok(Inspection { decided, hello, config, slot })
    }

    /// Makes the handshake, and then serves requests until the client goes or the policy stops
    /// allowing the connection.
    pub(crate) async fn serve(&self, inspection: Inspection, client: Client) {
        let Inspection { decided, hello, config, slot } = inspection;
        let scope = RequestScope::Inspected(decided.permit().target().clone());
        let session = Session::new(scope, Some(hello), slot);
        let client_gone = client.gone(session.client_closed.clone());
        let accepted = timeout(HANDSHAKE_TIME, TlsAcceptor::from(config).accept(client));
        let stream = match accepted.await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => stream,
            Err(error) => {
                let advice =
                    "the client gave up the TLS handshake; it may not trust the sandbox's CA";
                return self.admission.close_without_dial(
                    decided,
                    hello,
                    &format!("{advice}: {error}"),
                );
            }
        };
        // Nothing answers the handshake's last message, and a client with Nagle's algorithm holds its
        // request back until that is acknowledged. A failure only costs that wait.
        let _ = rustix::net::sockopt::set_tcp_quickack(&stream.get_ref().0.stream, true);
        let permit = decided.permit();
        let served = async {
            match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => self.server.serve_http2(session, stream).await,
                _ => self.server.serve_http1(session, stream).await,
            }
        };
        tokio::select! {
            () = served => {}
            () = client_gone => {}
            () = self.policy.revoked(Question::Connection(permit.target()), permit, None) => {}
        }
    }
}
