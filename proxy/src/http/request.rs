//! Judges one request, puts its secrets in, and turns the outcome into a response.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Request, Response, StatusCode, Version};
use ringwall_policy::{Decision, LFS_DOWNLOAD, Permit, Protocol, Question, Route, Target};

use super::body::{NotRead, Upload, count_rewritten, read_whole};
use super::forward::{AllowedRequest, Forwarder};
use super::interims::Interims;
use super::session::{Session, connection_subject};
use super::unanswered::Unanswered;
use crate::admission::{
    Admission, Cause, DecisionKind, DecisionLog, Notes, Refused, Stopped, Subject,
};
use crate::page::{self, Page};
use crate::policy::{LoadedPolicy, PolicyInForce};
use crate::quota::SlotPool;
use crate::secrets::{HostSecrets, Injection, IssuedTokens, MAX_DOCUMENT_BYTES, SecretValue};
use crate::wire::error::WireError;
use crate::wire::head::{self, RequestScope};
use crate::wire::lfs;
use crate::wire::response::{AnyBody, BodyError, text};

/// This is a request as it came from the cell.
pub(super) struct CellRequest {
    pub(super) head: Parts,
    pub(super) upload: Upload,
    pub(super) interims: Interims,
    /// Its raw head had both Content-Length and Transfer-Encoding.
    pub(super) has_two_lengths: bool,
}

pub(crate) struct RequestJudge {
    pub(crate) forwarder: Forwarder,
    pub(crate) page: Page,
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
        match self.judge_and_forward(session, &mut request).await {
            Ok(response) => Ok(response),
            Err(Unanswered::Ended(error)) => Err(error),
            Err(Unanswered::Stopped(stopped)) => Ok(explain(stopped, request.head.version)),
        }
    }

    async fn judge_and_forward(
        &self,
        session: &Session,
        request: &mut CellRequest,
    ) -> Result<Response<AnyBody>, Unanswered> {
        let (authority, target) = self.find_target(&session.scope, &request.head)?;
        let refuse = |cause| self.refuse(Subject::of(&target), &request.head, cause);
        // An HTTP/1 connection has one request at a time, so the limit on connections bounds those.
        let slot = (request.head.version == Version::HTTP_2).then(|| self.request_slots.take());
        let slot = slot.transpose().map_err(|no_slot| refuse(no_slot.into()))?.map(Arc::new);
        if target.protocol == Protocol::Http && page::is_named(&target.host) {
            let request = Request::from_parts(request.head.clone(), request.upload.reader(false));
            return Ok(Box::pin(self.page.answer(request)).await);
        }

        check_framing(request).map_err(|error| refuse(error.into()))?;
        let path = self.path_to_judge(&target, request).await?;
        let question = Question::Request {
            target: &target,
            method: request.head.method.as_str(),
            path: &path,
        };
        let mut decided = self.admission.decide(question, request_notes(&request.head)).await?;
        let permit = decided.permit();
        let refuse = |error: WireError| self.decisions.refuse(decided.subject(), error);
        if permit.has_requests() {
            head::check_overrides(&request.head.headers).map_err(refuse)?;
        }

        let head = &mut request.head;
        let upgrade = head::wants_websocket(head).then(|| head.extensions.remove()).flatten();
        head::remove_hop_headers(&mut head.headers);
        if upgrade.is_some() {
            head::add_websocket_headers(&mut head.headers);
        }
        let limit = self.secrets_for(permit, &self.policy.get()).body_limit(head);
        let original = match limit {
            Some(limit) => Some(Box::pin(self.read_body(&target, request, limit)).await?),
            None => None,
        };
        let mut head = request.head.clone();
        let mut body = original.clone();
        // The policy is taken again, since a secret may have been renewed while the body arrived.
        let loaded = self.policy.get();
        let secrets = self.secrets_for(permit, &loaded);
        let Injection { used, masks, exchange } =
            secrets.put_into(&mut head, &authority, body.as_mut()).map_err(refuse)?;
        if let Some((body, original)) = body.zip(original) {
            request.upload = rewritten(body, &original)?;
        }
        decided.notes.is_from_proof = *permit.route() == Route::Canary;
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
            upgrade,
            slot,
        };
        self.forwarder.forward(session, allowed, &request.upload).await
    }

    /// Returns the path with its query. Where the policy allows only the downloads of Git LFS, this
    /// reads a batch request's body, and marks the path of one that asks for nothing else.
    async fn path_to_judge(
        &self,
        target: &Target,
        request: &mut CellRequest,
    ) -> Result<String, Unanswered> {
        let path = head::whole_path(&request.head.uri).to_owned();
        if !lfs::is_batch(&request.head) {
            return Ok(path);
        }
        let marked = format!("{path}{LFS_DOWNLOAD}");
        let allows = |path| {
            let question = Question::Request { target, method: "POST", path };
            matches!(self.policy.borrow().policy.decide(question), Decision::Allow(_))
        };
        if allows(&path) || !allows(&marked) {
            return Ok(path);
        }
        let body = Box::pin(self.read_body(target, request, MAX_DOCUMENT_BYTES)).await?;
        let Some(download) = lfs::as_download(&body) else {
            // A person may yet allow the request as it is.
            request.upload = Upload::Whole(body);
            return Ok(path);
        };
        let headers = &mut request.head.headers;
        // Under another type, a server could find a form's `operation=upload` in one of the strings.
        headers.remove(header::CONNECTION);
        headers.remove(header::CONTENT_ENCODING);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(lfs::MEDIA_TYPE));
        headers.insert(header::CONTENT_LENGTH, download.len().into());
        request.upload = rewritten(download.into(), &body)?;
        Ok(marked)
    }

    /// Reads a request's whole body, which may have `limit` bytes.
    async fn read_body(
        &self,
        target: &Target,
        request: &mut CellRequest,
        limit: usize,
    ) -> Result<Bytes, Unanswered> {
        let CellRequest { head, upload, interims, .. } = request;
        let read = match head::content_length(&head.headers) {
            Some(length) if length > limit => Err(NotRead::TooLarge),
            _ => {
                if head.headers.remove(header::EXPECT).is_some() {
                    interims.pass(StatusCode::CONTINUE, HeaderMap::new());
                }
                head.headers.remove(header::TRANSFER_ENCODING);
                read_whole(upload.reader(false), limit).await
            }
        };
        read.map_err(|error| match error {
            NotRead::TooLarge => {
                self.refuse(Subject::of(target), head, WireError::TooLarge(limit).into()).into()
            }
            NotRead::NoRoom => Stopped::Failed(error.to_string()).into(),
            NotRead::Broken(error) => Unanswered::Ended(error),
        })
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
            hides_tokens: loaded.policy.network.hide_tokens,
        }
    }

    fn refuse(&self, subject: Subject, head: &Parts, cause: Cause) -> Refused {
        self.decisions.refuse(subject.with(request_notes(head)), cause)
    }
}

fn rewritten(body: Bytes, original: &Bytes) -> Result<Upload, Stopped> {
    let counted = count_rewritten(body, original);
    counted.map(Upload::Whole).map_err(|error| Stopped::Failed(error.to_string()))
}

fn request_notes(head: &Parts) -> Notes {
    Notes::of_request(head.method.as_str(), head.uri.path())
}

/// Refuses a request if an origin could disagree about where it ends.
fn check_framing(CellRequest { head, has_two_lengths, .. }: &CellRequest) -> Result<(), WireError> {
    head::check(head)?;
    if head.headers.contains_key(header::TRANSFER_ENCODING) && *has_two_lengths {
        return Err(WireError::Malformed("it has both Content-Length and Transfer-Encoding"));
    }
    Ok(())
}

/// Makes the response that tells a client why its request did not go through.
fn explain(stopped: Stopped, version: Version) -> Response<AnyBody> {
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
