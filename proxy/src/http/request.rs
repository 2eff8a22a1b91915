//! Judges one request, puts its secrets in, and turns the outcome into a response.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Request, Response, StatusCode, Version};
use ringwall_policy::{Permit, Protocol, Route, Target};
use tokio::time::timeout;

use super::forward::{AllowedRequest, Forwarder, Unanswered};
use super::session::{Session, connection_subject};
use crate::admission::{
    Admission, Cause, DecisionKind, DecisionLog, Notes, Refused, Stopped, Subject,
};
use crate::lock::lock;
use crate::page::{self, Page};
use crate::policy::PolicyInForce;
use crate::quota::SlotPool;
use crate::wire::credentials::{self, Injection};
use crate::wire::error::WireError;
use crate::wire::framing::FramingScan;
use crate::wire::head::{self, RequestScope};
use crate::wire::response::{ResponseBody, text};
use crate::wire::secrets::SecretValue;

/// A refused request's body is read and thrown away for this long. A client that sends its whole
/// body before it reads can then finish, and see why it was refused.
const DISCARD_TIME: Duration = Duration::from_secs(10);

pub(crate) struct RequestJudge {
    forwarder: Forwarder,
    page: Page,
    request_slots: &'static SlotPool,
    admission: &'static Admission,
    decisions: &'static DecisionLog,
    policy: &'static PolicyInForce,
    canary_secret: &'static SecretValue,
}

impl RequestJudge {
    pub(crate) fn new(
        forwarder: Forwarder,
        page: Page,
        request_slots: &'static SlotPool,
        admission: &'static Admission,
        decisions: &'static DecisionLog,
        policy: &'static PolicyInForce,
        canary_secret: &'static SecretValue,
    ) -> Self {
        Self { forwarder, page, request_slots, admission, decisions, policy, canary_secret }
    }

    /// Answers a request. An error closes the connection, or resets the stream, with no response.
    pub(super) async fn answer(
        &self,
        session: &Session,
        request: Request<Incoming>,
    ) -> io::Result<Response<ResponseBody>> {
        session.request_arrived.notify_one();
        let (head, body) = request.into_parts();
        let version = head.version;
        let mut body = Some(body);
        let outcome = self.judge_and_forward(session, head, &mut body).await;
        // The next bytes that are read may be the next request's head.
        *lock(&session.framing) = FramingScan::default();
        let stopped = match outcome {
            Ok(response) => return Ok(response),
            Err(Unanswered::Closed(error)) => return Err(io::Error::other(error)),
            Err(Unanswered::Stopped(stopped)) => stopped,
        };
        if let Some(mut unread) = body {
            tokio::spawn(timeout(DISCARD_TIME, async move {
                while let Some(Ok(_)) = unread.frame().await {}
            }));
        }
        Ok(explain(stopped, version))
    }

    /// Judges a request, and forwards it if it is allowed. `body` is taken only if it is used.
    async fn judge_and_forward(
        &self,
        session: &Session,
        mut head: Parts,
        body: &mut Option<Incoming>,
    ) -> Result<Response<ResponseBody>, Unanswered> {
        let (authority, target) = self.find_target(&session.scope, &head)?;
        let refuse = |cause| self.refuse(Subject::of(&target), &head, cause);
        let slot = Arc::new(self.request_slots.take().map_err(|no_slot| refuse(no_slot.into()))?);
        if target.protocol == Protocol::Http
            && page::is_named(&target.host)
            && let Some(body) = body.take()
        {
            return Ok(Box::pin(self.page.answer(Request::from_parts(head, body))).await);
        }

        check_framing(session, &head).map_err(|error| refuse(error.into()))?;
        let question = head::question(&target, &head.method, &head.uri);
        let mut decided = self.admission.decide(question, request_notes(&head)).await?;
        let permit = decided.permit();
        let refuse = |error: WireError| self.decisions.refuse(decided.subject(), error);
        if permit.has_requests() {
            head::check_overrides(&head.headers).map_err(refuse)?;
        }

        let upgrade = head::wants_websocket(&head).then(|| head.extensions.remove()).flatten();
        head::remove_hop_headers(&mut head.headers);
        if upgrade.is_some() {
            head::add_websocket_headers(&mut head.headers);
        }
        let Injection { used, redactor } = self.put_secrets(permit, &mut head).map_err(refuse)?;
        decided.notes.is_from_proof = *permit.route() == Route::Canary;
        decided.notes.is_inspected = target.protocol == Protocol::Tls;
        decided.notes.secrets = (!used.is_empty()).then(|| used.join(", "));
        decided.hello = session.hello;
        let request = AllowedRequest { decided, authority, redactor, upgrade, slot };
        self.forwarder.forward(&session.origins, request, head, body).await
    }

    /// Returns the host that a request names, and the target that the request is for.
    fn find_target(
        &self,
        scope: &RequestScope,
        head: &Parts,
    ) -> Result<(Authority, Target), Refused> {
        let authority = head::authority(scope, head)
            .map_err(|error| self.refuse(connection_subject(scope), head, error.into()))?;
        let target = head::target(scope, head, &authority).map_err(|error| {
            let port = match scope {
                RequestScope::Plain(destination) => destination.port,
                RequestScope::Service(target) | RequestScope::Inspected(target) => target.port,
                RequestScope::Proxy => authority.port_u16().unwrap_or(80),
            };
            let subject = Subject::as_sent(DecisionKind::Http, authority.host().as_bytes(), port);
            self.refuse(subject, head, error.into())
        })?;
        Ok((authority, target))
    }

    /// Refuses foreign credentials for a host that has secrets, and swaps the placeholders in a
    /// request that will go over TLS.
    fn put_secrets(&self, permit: &Permit, head: &mut Parts) -> Result<Injection, WireError> {
        let loaded = self.policy.get();
        let mut secrets = match permit.route() {
            Route::Named => loaded.secrets.for_host(&permit.target().host),
            Route::Canary => vec![self.canary_secret],
            Route::Service(_) => Vec::new(),
        };
        if !secrets.is_empty() {
            credentials::check(head, &secrets)?;
        }
        secrets
            .retain(|secret| !secret.value.is_empty() && permit.target().protocol == Protocol::Tls);
        Ok(if secrets.is_empty() {
            Injection::default()
        } else {
            credentials::inject(head, &secrets)
        })
    }

    fn refuse(&self, subject: Subject, head: &Parts, cause: Cause) -> Refused {
        self.decisions.refuse(subject.with(request_notes(head)), cause)
    }
}

fn request_notes(head: &Parts) -> Notes {
    Notes::of_request(head.method.as_str(), head.uri.path())
}

/// Refuses a request if an origin could disagree about where it ends.
fn check_framing(session: &Session, head: &Parts) -> Result<(), WireError> {
    head::check(head)?;
    if head.headers.contains_key(header::TRANSFER_ENCODING)
        && lock(&session.framing).is_conflicting()
    {
        return Err(WireError::Malformed("it has both Content-Length and Transfer-Encoding"));
    }
    Ok(())
}

/// Makes the response that tells a client why its request did not go through.
fn explain(stopped: Stopped, version: Version) -> Response<ResponseBody> {
    match stopped {
        Stopped::Failed(error) => {
            text(StatusCode::BAD_GATEWAY, &format!("Ringwall allows this request, but {error}"))
        }
        Stopped::Refused(Refused { cause: Cause::Wire(WireError::Malformed(_)), explanation }) => {
            let mut response = text(StatusCode::BAD_REQUEST, &explanation);
            if version != Version::HTTP_2 {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        }
        Stopped::Refused(Refused { explanation, .. }) => text(StatusCode::FORBIDDEN, &explanation),
    }
}
