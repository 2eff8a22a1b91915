//! Sends an allowed request to its origin, and brings the response back.

use std::sync::Arc;
use std::time::Instant;

use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use ringwall_policy::{Permit, Question};
use ringwall_protocol::audit::Fields;

use super::body::{Paced, Revocable, Revocation, Upload, with_slot};
use super::interims::Interims;
use super::model::{Metered, ModelExchange, ModelSocket};
use super::origin::{ClientSide, Origin, OriginOpener};
use super::pool::Found;
use super::record::response_fields;
use super::response;
use super::session::Session;
use super::unanswered::{SendError, Unanswered};
use crate::admission::{
    Admission, Cause, Decided, DecisionLog, Dialled, Recorded, Refused, Stopped,
};
use crate::log::Log;
use crate::models::ModelRoute;
use crate::policy::{PolicyInForce, REVOKED};
use crate::quota::{Slot, SlotPool, Uploads};
use crate::secrets::{Exchange, IssuedTokens};
use crate::wire::head;
use crate::wire::response::AnyBody;

/// A request that the origin has not acted on is tried this often in all. Then the client is told so.
const MAX_TRIES: usize = 10;

/// The policy allows this request, and its head is ready for the origin.
pub(super) struct AllowedRequest {
    pub(super) decided: Decided,
    /// The policy was asked about this path, which has placeholders where `head` may have secrets.
    pub(super) judged_path: Arc<str>,
    pub(super) head: Parts,
    pub(super) authority: Authority,
    /// These also hold the masks for the final response.
    pub(super) interims: Interims,
    pub(super) exchange: Option<Exchange>,
    pub(super) model: Option<ModelExchange>,
    /// A request for a WebSocket has the cell's side of that here.
    pub(super) upgrade: Option<OnUpgrade>,
    /// The slot is held until both bodies have ended.
    pub(super) slot: Option<Arc<Slot>>,
}

/// One try at sending a request goes over this connection.
struct Carrier {
    origin: Origin,
    /// The request has this record.
    recorded: Recorded,
}

pub(crate) struct Forwarder {
    pub(crate) opener: OriginOpener,
    pub(crate) connection_slots: &'static SlotPool,
    pub(crate) admission: &'static Admission,
    pub(crate) decisions: &'static DecisionLog,
    pub(crate) policy: &'static PolicyInForce,
    pub(crate) uploads: &'static Uploads,
    pub(crate) tokens: &'static IssuedTokens,
    pub(crate) log: &'static Log,
}

impl Forwarder {
    /// Sends a request. If the request got as far as being recorded, its outcome is recorded too.
    pub(super) async fn forward(
        &self,
        session: &Session,
        mut request: AllowedRequest,
        upload: &Upload,
    ) -> Result<Response<AnyBody>, Unanswered> {
        let started = Instant::now();
        let mut recorded = None;
        let outcome = self.send(session, &mut request, &mut recorded, upload).await;
        let Some(recorded) = recorded else { return outcome };
        let status = outcome.as_ref().map(Response::status).map_err(Unanswered::reason);
        let mut fields = response_fields(&request.decided, recorded, status);
        match request.model {
            // The record of a call to a model waits for its reply's end, to have its cost.
            Some(ModelExchange::Call(mut call)) if call.was_sent() => {
                call.note_sent(fields);
                let response = outcome?;
                let is_success = response.status().is_success();
                Ok(response.map(|body| Metered::new(body, call, is_success).boxed_unsync()))
            }
            _ => {
                fields.duration_ms = started.elapsed().as_millis() as u64;
                self.log.note(Fields::Response(fields));
                outcome
            }
        }
    }

    /// Sends a request, and sends it again only if the origin has certainly not acted on it.
    async fn send(
        &self,
        session: &Session,
        request: &mut AllowedRequest,
        recorded: &mut Option<Recorded>,
        upload: &Upload,
    ) -> Result<Response<AnyBody>, Unanswered> {
        for _ in 0..MAX_TRIES {
            let Carrier { mut origin, recorded } =
                self.find_carrier(session, request, recorded).await?;
            let mut revocation = self.revocation(request, &origin);
            let outgoing = self.outgoing(request, upload, &origin)?;
            if let Some(ModelExchange::Call(call)) = &mut request.model {
                let abandoned = Err("the client did not wait for the answer".to_owned());
                call.note_sent(response_fields(&request.decided, recorded, abandoned));
            }
            let sent = tokio::select! {
                biased;
                () = &mut revocation => return Err(Stopped::Failed(REVOKED.to_owned()).into()),
                sent = origin.send(outgoing, &request.interims, request.slot.clone(), recorded) => sent,
            };
            match sent {
                Ok(response) => {
                    upload.stop_keeping();
                    return Ok(self
                        .bring_back(session, request, response, origin, revocation)
                        .await?);
                }
                Err(SendError::Unprocessed) if upload.rewind() => {}
                Err(error) => return Err(self.explain_failure(request.decided.permit(), error)),
            }
        }
        Err(self.explain_failure(request.decided.permit(), SendError::Unprocessed))
    }

    /// Makes the message for one try. Its body can outlast the response, so that watches the policy,
    /// and holds the request's slot, for itself.
    fn outgoing(
        &self,
        request: &AllowedRequest,
        upload: &Upload,
        origin: &Origin,
    ) -> Result<Request<AnyBody>, Stopped> {
        let mut head = request.head.clone();
        head::rewrite_for_origin(&mut head, &request.authority, origin.version())
            .map_err(|error| Stopped::Failed(error.to_string()))?;
        // Only HTTP/2 can say that it has ignored a body which was already sent.
        let body = upload.reader(origin.version() == Version::HTTP_2);
        let revocation = (!body.is_end_stream()).then(|| self.revocation(request, origin));
        let body = with_slot(
            Revocable::new(Paced::new(body), revocation).boxed_unsync(),
            request.slot.clone(),
        );
        Ok(Request::from_parts(head, body))
    }

    /// Takes a connection from the pool, or has a new one admitted and opened. `recorded` is set as
    /// soon as the request is on record, because the dial can still fail after that.
    async fn find_carrier(
        &self,
        session: &Session,
        AllowedRequest { decided, head, judged_path, .. }: &mut AllowedRequest,
        recorded: &mut Option<Recorded>,
    ) -> Result<Carrier, Stopped> {
        let pool = &session.origins;
        let permit = decided.permit();
        let question = question(permit, &head.method, judged_path);
        let is_fit = |origin: &Origin| {
            self.policy.still_allows(question, permit, origin.dialled.and_then(Dialled::vetted))
        };
        let _turn = match pool.find(permit, is_fit).await {
            Found::Open(origin) => {
                decided.notes.address = origin.dialled.and_then(Dialled::address);
                let recorded = *recorded.insert(self.admission.record_without_dial(decided)?);
                return Ok(Carrier { origin, recorded });
            }
            Found::Nothing(turn) => turn,
        };
        let slot = self.take_connection_slot(decided)?;
        let admitted = Box::pin(self.admission.admit_for_try(decided)).await?;
        let recorded = *recorded.insert(admitted.recorded());
        decided.notes.address = admitted.only_address();
        let client = ClientSide {
            version: head.version,
            closed: session.client_closed.clone(),
            ended: session.ended.clone(),
            expected_streams: pool.expected_streams(),
        };
        let origin = Box::pin(self.opener.open(admitted, slot, client)).await?;
        pool.share(&origin);
        decided.notes.address = origin.dialled.and_then(Dialled::address);
        Ok(Carrier { origin, recorded })
    }

    fn take_connection_slot(&self, decided: &Decided) -> Result<Slot, Refused> {
        self.connection_slots
            .take()
            .map_err(|no_slot| self.decisions.refuse(decided.subject(), no_slot))
    }

    /// Returns a future that ends when the policy no longer allows this request to this origin.
    fn revocation(&self, request: &AllowedRequest, origin: &Origin) -> Revocation {
        let policy = self.policy;
        let permit = request.decided.permit().clone();
        let method = request.head.method.clone();
        let path = request.judged_path.clone();
        let vetted = origin.dialled.and_then(Dialled::vetted);
        Box::pin(
            async move { policy.revoked(question(&permit, &method, &path), &permit, vetted).await },
        )
    }

    /// Makes the revocation of a WebSocket that nobody reads end also when `[models]` would read it.
    fn or_until_judged(&self, request: &AllowedRequest, revocation: Revocation) -> Revocation {
        let host = request.decided.permit().target().host.clone();
        let path = request.judged_path.clone();
        let mut changes = self.policy.subscribe();
        Box::pin(async move {
            let judged = changes.wait_for(|loaded| {
                let models = loaded.policy.models.as_ref();
                models.filter(|models| models.api_of(&host).is_some()).is_some_and(|models| {
                    !matches!(
                        ModelRoute::of(models, &host, "GET", &path, true),
                        Ok(ModelRoute::Unread)
                    )
                })
            });
            tokio::select! {
                () = revocation => {}
                _ = judged => {}
            }
        })
    }

    async fn bring_back(
        &self,
        session: &Session,
        request: &mut AllowedRequest,
        mut response: Response<AnyBody>,
        origin: Origin,
        revocation: Revocation,
    ) -> Result<Response<AnyBody>, Stopped> {
        let for_cell =
            |response| response::for_cell(response, &request.interims.masks, request.head.version);
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let sides = request.upgrade.take().zip(response.extensions_mut().remove());
            let Some((cell_side, origin_side)) =
                sides.filter(|_| head::is_websocket(response.headers()))
            else {
                let error = "the origin changed to another protocol than WebSocket";
                return Err(Stopped::Failed(error.to_owned()));
            };
            let slot = self.take_connection_slot(&request.decided)?;
            let (model, ended) = match request.model.take() {
                Some(ModelExchange::Socket(gate, route)) => {
                    let opened = request.decided.clone();
                    let path = request.judged_path.clone();
                    let masks = request.interims.masks.clone();
                    (Some(ModelSocket { gate, route, opened, path, masks }), revocation)
                }
                _ => (None, self.or_until_judged(request, revocation)),
            };
            tokio::spawn(response::join_websocket(cell_side, origin_side, model, ended, slot));
            let mut response = for_cell(response.map(|_| AnyBody::default()));
            head::add_websocket_headers(response.headers_mut());
            return Ok(response);
        }
        let mut response = response.map(|body| {
            Revocable::new(Paced::new(session.origins.lease(origin, body)), Some(revocation))
                .boxed_unsync()
        });
        if let Some(exchange) = &request.exchange {
            response = Box::pin(response::hide_tokens(response, exchange, self.tokens)).await?;
        }
        Ok(for_cell(response).map(|body| with_slot(body, request.slot.clone())))
    }

    /// Says why a send failed. An upload limit shows up as a failed write, and has been recorded.
    fn explain_failure(&self, permit: &Permit, error: SendError) -> Unanswered {
        if let Err(error) = self.uploads.check(&self.policy.get().policy, permit) {
            let cause = Cause::from(error);
            let explanation = format!("Ringwall cut this request short: {cause}.");
            return Refused { explanation, cause }.into();
        }
        match error {
            SendError::Unprocessed => {
                Unanswered::Ended(h2::Error::from(h2::Reason::REFUSED_STREAM).into())
            }
            SendError::Ended(error) => Unanswered::Ended(error),
            SendError::Failed(error) => {
                Stopped::Failed(format!("{} did not answer it: {error}", permit.target().host))
                    .into()
            }
        }
    }
}

fn question<'a>(permit: &'a Permit, method: &'a Method, path: &'a str) -> Question<'a> {
    Question::Request { target: permit.target(), method: method.as_str(), path }
}
