//! Sends an allowed request to its origin, and brings the response back.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use ringwall_policy::Permit;
use ringwall_protocol::audit::{Fields, ResponseFields};

use super::body::{Masked, Revocable, Revocation, WithSlot};
use super::origin::{Origin, OriginOpener};
use super::pool::OriginPool;
use crate::admission::{
    Admission, Cause, Decided, DecisionLog, Dialled, Recorded, Refused, RequestLine, Stopped,
};
use crate::log::Log;
use crate::policy::{PolicyInForce, REVOKED};
use crate::quota::{Slot, SlotPool, Uploads};
use crate::wire::head;
use crate::wire::redact::Redactor;
use crate::wire::response::ResponseBody;

/// The policy allows this request, and its head is ready for the origin.
pub(super) struct AllowedRequest {
    pub(super) decided: Decided,
    pub(super) authority: Authority,
    pub(super) redactor: Redactor,
    /// A request for a WebSocket has the cell's side of that here.
    pub(super) upgrade: Option<OnUpgrade>,
    /// The slot is held until both bodies have ended.
    pub(super) slot: Arc<Slot>,
}

/// A request got no response from its origin, for one of these reasons.
pub(super) enum Unanswered {
    Stopped(Stopped),
    /// The origin closed a connection that had served before. A client knows whether it can try
    /// again after that, so it too sees a closed connection, and not a 502.
    Closed(String),
}

impl<T: Into<Stopped>> From<T> for Unanswered {
    fn from(stopped: T) -> Self {
        Self::Stopped(stopped.into())
    }
}

/// One try at sending a request goes over this connection.
struct Carrier {
    origin: Origin,
    /// The request has this record.
    recorded: Recorded,
    /// The connection came from the pool, so the origin may have closed it meanwhile.
    is_reused: bool,
}

pub(crate) struct Forwarder {
    opener: OriginOpener,
    connection_slots: &'static SlotPool,
    admission: &'static Admission,
    decisions: &'static DecisionLog,
    policy: &'static PolicyInForce,
    uploads: &'static Uploads,
    log: &'static Log,
}

impl Forwarder {
    pub(crate) fn new(
        opener: OriginOpener,
        connection_slots: &'static SlotPool,
        admission: &'static Admission,
        decisions: &'static DecisionLog,
        policy: &'static PolicyInForce,
        uploads: &'static Uploads,
        log: &'static Log,
    ) -> Self {
        Self { opener, connection_slots, admission, decisions, policy, uploads, log }
    }

    /// Sends a request. If the request got as far as being recorded, its outcome is recorded too.
    pub(super) async fn forward(
        &self,
        pool: &OriginPool,
        mut request: AllowedRequest,
        head: Parts,
        body: &mut Option<Incoming>,
    ) -> Result<Response<ResponseBody>, Unanswered> {
        let started = Instant::now();
        let mut recorded = None;
        let outcome = self.send(pool, &mut request, &mut recorded, head, body).await;
        if let Some(recorded) = recorded {
            self.log.note(response_fields(request.decided, recorded, &outcome, started.elapsed()));
        }
        outcome
    }

    /// Sends a request, and tries again whenever a connection from the pool turns out to be closed.
    async fn send(
        &self,
        pool: &OriginPool,
        request: &mut AllowedRequest,
        recorded: &mut Option<Recorded>,
        mut head: Parts,
        body: &mut Option<Incoming>,
    ) -> Result<Response<ResponseBody>, Unanswered> {
        let client_version = head.version;
        loop {
            let Carrier { mut origin, recorded, is_reused } = self
                .find_carrier(pool, &mut request.decided, recorded, client_version, &head)
                .await?;
            let permit = request.decided.permit();
            let inner =
                body.take().expect("a body is taken only here, and put back for another try");
            let mut revocation = self.revocation(permit, &head, &origin);
            let upload_revocation =
                (!inner.is_end_stream()).then(|| self.revocation(permit, &head, &origin));
            let upload =
                WithSlot::new(Revocable::new(inner, upload_revocation), request.slot.clone());
            head::rewrite_for_origin(&mut head, &request.authority, origin.version())
                .map_err(|error| Stopped::Failed(error.to_string()))?;
            if origin.version() == Version::HTTP_11
                && !upload.is_end_stream()
                && !head.headers.contains_key(header::CONTENT_LENGTH)
            {
                // Hyper would otherwise send a GET without its body.
                head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            let sent = tokio::select! {
                biased;
                () = &mut revocation => return Err(Stopped::Failed(REVOKED.to_owned()).into()),
                sent = origin.send(Request::from_parts(head, upload), recorded) => sent,
            };
            match sent.map_err(|mut error| (error.take_message(), error.into_error())) {
                Ok(response) => {
                    return Ok(self.bring_back(pool, request, response, origin, revocation)?);
                }
                // The origin had closed an idle connection, and has seen nothing of this request.
                Err((Some(unsent), _)) if is_reused => {
                    let (unsent_head, upload) = unsent.into_parts();
                    head = unsent_head;
                    *body = Some(upload.into_inner().into_inner());
                }
                Err((_, error)) => {
                    return Err(match self.explain_failure(permit, &error) {
                        Stopped::Failed(error) if is_reused => Unanswered::Closed(error),
                        stopped => stopped.into(),
                    });
                }
            }
        }
    }

    /// Takes a connection from the pool, or has a new one admitted and opened. `recorded` is set as
    /// soon as the request is on record, because the dial can still fail after that.
    async fn find_carrier(
        &self,
        pool: &OriginPool,
        decided: &mut Decided,
        recorded: &mut Option<Recorded>,
        client_version: Version,
        head: &Parts,
    ) -> Result<Carrier, Stopped> {
        let _dialling = pool.dialling.lock().await;
        let permit = decided.permit();
        let question = head::question(permit.target(), &head.method, &head.uri);
        let is_fit = |origin: &Origin| {
            self.policy.still_allows(question, permit, origin.dialled.and_then(Dialled::vetted))
        };
        if let Some(origin) = pool.take(permit, is_fit) {
            decided.notes.address = origin.dialled.and_then(Dialled::address);
            let recorded = *recorded.insert(self.admission.record_without_dial(decided)?);
            return Ok(Carrier { origin, recorded, is_reused: true });
        }
        let slot = self.take_connection_slot(decided)?;
        let admitted = Box::pin(self.admission.admit(decided.clone())).await?;
        let recorded = *recorded.insert(admitted.recorded());
        decided.notes.address = admitted.only_address();
        let origin = Box::pin(self.opener.open(admitted, slot, client_version)).await?;
        pool.share(&origin);
        decided.notes.address = origin.dialled.and_then(Dialled::address);
        Ok(Carrier { origin, recorded, is_reused: false })
    }

    fn take_connection_slot(&self, decided: &Decided) -> Result<Slot, Refused> {
        self.connection_slots
            .take()
            .map_err(|no_slot| self.decisions.refuse(decided.subject(), no_slot))
    }

    /// Returns a future that ends when the policy no longer allows this request to this origin.
    fn revocation(&self, permit: &Permit, head: &Parts, origin: &Origin) -> Revocation {
        let policy = self.policy;
        let permit = permit.clone();
        let method = head.method.clone();
        let uri = head.uri.clone();
        let vetted = origin.dialled.and_then(Dialled::vetted);
        Box::pin(async move {
            policy.revoked(head::question(permit.target(), &method, &uri), &permit, vetted).await
        })
    }

    /// Turns the origin's response into the one that the cell gets.
    fn bring_back(
        &self,
        pool: &OriginPool,
        request: &mut AllowedRequest,
        response: Response<Incoming>,
        origin: Origin,
        revocation: Revocation,
    ) -> Result<Response<ResponseBody>, Stopped> {
        let (mut head, body) = response.into_parts();
        let is_switching = head.status == StatusCode::SWITCHING_PROTOCOLS;
        let websocket = (is_switching && head::is_websocket(&head.headers))
            .then(|| request.upgrade.take().zip(head.extensions.remove()))
            .flatten();
        head::remove_hop_headers(&mut head.headers);
        let redactor = std::mem::take(&mut request.redactor);
        if !redactor.hides_nothing() {
            // A cookie for a session that the secret opened would be a credential in the agent's
            // hands.
            head.headers.remove(header::SET_COOKIE);
            // The extensions hold the origin's own reason phrase, which could echo the secret.
            head.extensions.clear();
            redactor.mask_headers(&mut head.headers);
        }
        head.version = Version::HTTP_11;
        if !is_switching {
            let body = Revocable::new(pool.lease(origin, body), Some(revocation));
            let body = WithSlot::new(Masked::new(body, redactor), request.slot.clone());
            return Ok(Response::from_parts(head, body.boxed_unsync()));
        }
        let Some((cell_side, origin_side)) = websocket else {
            let error = "the origin changed to another protocol than WebSocket";
            return Err(Stopped::Failed(error.to_owned()));
        };
        let slot = self.take_connection_slot(&request.decided)?;
        head::add_websocket_headers(&mut head.headers);
        tokio::spawn(join_websocket(cell_side, origin_side, revocation, slot));
        Ok(Response::from_parts(head, ResponseBody::default()))
    }

    /// Says why a send failed. An upload limit shows up as a failed write, and has been recorded.
    fn explain_failure(&self, permit: &Permit, error: &hyper::Error) -> Stopped {
        if let Err(error) = self.uploads.check(&self.policy.get().policy, permit) {
            let cause = Cause::from(error);
            let explanation = format!("Ringwall cut this request short: {cause}.");
            return Refused { explanation, cause }.into();
        }
        let source = error.source().map(|source| format!(": {source}")).unwrap_or_default();
        Stopped::Failed(format!("{} did not answer it: {error}{source}", permit.target().host))
    }
}

fn response_fields(
    decided: Decided,
    recorded: Recorded,
    outcome: &Result<Response<ResponseBody>, Unanswered>,
    duration: Duration,
) -> Fields {
    let target = decided.permit().target().to_string();
    let notes = decided.notes;
    let RequestLine { method, path } = notes.request.unwrap_or_default();
    Fields::Response(ResponseFields {
        target,
        proof: notes.is_from_proof,
        address: notes.address,
        error: outcome.as_ref().err().map(|unanswered| match unanswered {
            Unanswered::Stopped(stopped) => stopped.reason(),
            Unanswered::Closed(error) => error.clone(),
        }),
        inspected: notes.is_inspected,
        method,
        path,
        status: outcome.as_ref().ok().map(|response| response.status().as_u16()),
        secret: notes.secrets,
        of: recorded.seq(),
        duration_ms: duration.as_millis() as u64,
    })
}

/// Copies a WebSocket's bytes both ways, until it closes or the policy stops allowing it.
async fn join_websocket(
    cell_side: OnUpgrade,
    origin_side: OnUpgrade,
    revocation: Revocation,
    _slot: Slot,
) -> io::Result<()> {
    let (cell, origin) = tokio::try_join!(cell_side, origin_side).map_err(io::Error::other)?;
    let mut cell = TokioIo::new(cell);
    let mut origin = TokioIo::new(origin);
    tokio::select! {
        copied = tokio::io::copy_bidirectional(&mut cell, &mut origin) => copied.map(drop),
        () = revocation => Ok(()),
    }
}
