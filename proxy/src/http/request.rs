//! Judges one request, puts its secrets in, and has it forwarded.

use std::sync::Arc;

use hyper::header;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Request, Response, Version};
use ringwall_policy::{Permit, Protocol, Question, Route, Target};

use super::cell_request::CellRequest;
use super::explain::explain;
use super::forward::{AllowedRequest, Forwarder};
use super::git::{GitReader, Reading};
use super::model::{ModelExchange, ModelGate};
use super::session::{Session, connection_subject};
use super::unanswered::Unanswered;
use crate::admission::{
    Admission, Cause, Decided, DecisionKind, DecisionLog, Notes, Refused, Subject,
};
use crate::models::{MAX_BODY_BYTES, ModelRoute};
use crate::page::{self, Page};
use crate::policy::{LoadedPolicy, PolicyInForce};
use crate::quota::SlotPool;
use crate::secrets::{HostSecrets, Injection, IssuedTokens, SecretValue};
use crate::wire::head::{self, RequestScope};
use crate::wire::response::{AnyBody, BodyError};

pub(crate) struct RequestJudge {
    pub(crate) forwarder: Forwarder,
    pub(crate) page: Page,
    pub(crate) models: &'static ModelGate,
    pub(crate) request_slots: &'static SlotPool,
    pub(crate) admission: &'static Admission,
    pub(crate) decisions: &'static DecisionLog,
    pub(crate) policy: &'static PolicyInForce,
    pub(crate) tokens: &'static IssuedTokens,
    pub(crate) canary_secret: &'static SecretValue,
}

impl RequestJudge {
    /// Answers a request. An error closes the connection, or resets the stream, with no response.
    pub(super) async fn answer(
        &self,
        session: &Session,
        mut request: CellRequest,
    ) -> Result<Response<AnyBody>, BodyError> {
        let version = request.head.version;
        let (authority, target) = match self.find_target(&session.scope, &request.head) {
            Ok(found) => found,
            Err(refused) => return Ok(explain(refused.into(), version, None)),
        };
        match self.judge_and_forward(session, &mut request, authority, &target).await {
            Ok(response) => Ok(response),
            Err(Unanswered::Ended(error)) => Err(error),
            Err(Unanswered::Stopped(stopped)) => {
                Ok(explain(stopped, version, self.models.api_of(&target, &request.head)))
            }
        }
    }

    async fn judge_and_forward(
        &self,
        session: &Session,
        request: &mut CellRequest,
        authority: Authority,
        target: &Target,
    ) -> Result<Response<AnyBody>, Unanswered> {
        let refuse = |cause| self.refuse(Subject::of(target), &request.head, cause);
        // An HTTP/1 connection has one request at a time, so the limit on connections bounds those.
        let slot = (request.head.version == Version::HTTP_2).then(|| self.request_slots.take());
        let slot = slot.transpose().map_err(|no_slot| refuse(no_slot.into()))?.map(Arc::new);
        if target.protocol == Protocol::Http && page::is_named(&target.host) {
            let request = Request::from_parts(request.head.clone(), request.upload.reader(false));
            return Ok(Box::pin(self.page.answer(request)).await);
        }

        request.check_framing().map_err(|error| refuse(error.into()))?;
        let mut notes = request.notes();
        let git = GitReader { target, policy: self.policy, decisions: self.decisions };
        let path = match git.read(request, &mut notes).await? {
            Reading::Path(path) => path,
            Reading::Report(response) => return Ok(response),
        };
        let question =
            Question::Request { target, method: request.head.method.as_str(), path: &path };
        let mut decided = self.admission.decide(question, notes).await?;
        if decided.permit().has_requests() {
            let checked = head::check_overrides(&request.head.headers);
            checked.map_err(|error| self.decisions.refuse(decided.subject(), error))?;
        }

        let head = &mut request.head;
        let upgrade = head::wants_websocket(head).then(|| head.extensions.remove()).flatten();
        head::remove_hop_headers(&mut head.headers);
        let model = self.admit_to_model(&mut decided, request, upgrade.is_some()).await?;
        if upgrade.is_some() {
            head::add_websocket_headers(&mut request.head.headers);
        }
        let (head, Injection { used, masks, exchange }) =
            self.put_secrets_in(&decided, request, &authority).await?;
        decided.notes.is_from_proof = *decided.permit().route() == Route::Canary;
        decided.notes.is_inspected = target.protocol == Protocol::Tls;
        decided.notes.secrets = (!used.is_empty()).then(|| used.join(", "));
        decided.hello = session.hello;
        let mut interims = request.interims.clone();
        interims.masks = masks.into();
        let judged_path = path.into();
        let allowed = AllowedRequest {
            decided,
            judged_path,
            head,
            authority,
            interims,
            exchange,
            model,
            upgrade,
            slot,
        };
        self.forwarder.forward(session, allowed, &request.upload).await
    }

    /// Holds a request to `[models]`, if that covers its host.
    async fn admit_to_model(
        &self,
        decided: &mut Decided,
        request: &mut CellRequest,
        is_upgrade: bool,
    ) -> Result<Option<ModelExchange>, Unanswered> {
        let target = decided.permit().target().clone();
        let route = {
            let loaded = self.policy.get();
            let secrets = || self.secrets_for(decided.permit(), &loaded);
            self.models
                .route(decided, &mut request.head, is_upgrade, |name| secrets().has_key_in(name))?
        };
        Ok(match route {
            Some(ModelRoute::Call(route)) => {
                let body =
                    Box::pin(request.read_body(&target, MAX_BODY_BYTES, self.decisions)).await?;
                request.head.headers.insert(header::CONTENT_LENGTH, body.len().into());
                let asked = self.models.judge(decided, &route, &body)?;
                Box::pin(self.models.begin(decided, &route, asked)).await?.map(ModelExchange::Call)
            }
            Some(ModelRoute::Socket(route)) => {
                // A server could take the handshake's body for the first frames, which nobody has judged.
                Box::pin(request.read_body(&target, 0, self.decisions)).await?;
                Some(ModelExchange::Socket(self.models, route))
            }
            Some(ModelRoute::Lookup | ModelRoute::Unread) | None => None,
        })
    }

    /// Returns the head that the origin gets, and says what was put into it and into the body.
    async fn put_secrets_in(
        &self,
        decided: &Decided,
        request: &mut CellRequest,
        authority: &Authority,
    ) -> Result<(Parts, Injection), Unanswered> {
        let permit = decided.permit();
        let limit = self.secrets_for(permit, &self.policy.get()).body_limit(&request.head);
        let original = match limit {
            Some(limit) => {
                Some(Box::pin(request.read_body(permit.target(), limit, self.decisions)).await?)
            }
            None => None,
        };
        let mut head = request.head.clone();
        let mut body = original.clone();
        // The policy is taken again, since a secret may have been renewed while the body arrived.
        let loaded = self.policy.get();
        let injection =
            self.secrets_for(permit, &loaded).put_into(&mut head, authority, body.as_mut());
        let injection =
            injection.map_err(|error| self.decisions.refuse(decided.subject(), error))?;
        if let Some((body, original)) = body.zip(original) {
            request.replace_body(body, &original)?;
        }
        Ok((head, injection))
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

    fn secrets_for<'a>(&'a self, permit: &'a Permit, loaded: &'a LoadedPolicy) -> HostSecrets<'a> {
        let Target { host, protocol, .. } = permit.target();
        HostSecrets {
            host,
            secrets: match permit.route() {
                Route::Named => loaded.secrets.for_host(host),
                Route::Canary => vec![self.canary_secret],
                Route::Service(_) => Vec::new(),
            },
            tokens: self.tokens,
            is_tls: *protocol == Protocol::Tls,
            readable: &loaded.policy.sandbox.env,
            hides_tokens: loaded.policy.network.hide_tokens,
        }
    }

    fn refuse(&self, subject: Subject, head: &Parts, cause: Cause) -> Refused {
        self.decisions
            .refuse(subject.with(Notes::of_request(head.method.as_str(), head.uri.path())), cause)
    }
}
