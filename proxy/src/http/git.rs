//! Reads what a request of git or Git LFS does, where only its body says so.

use http_body_util::BodyExt;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use ringwall_policy::{Decision, LFS_DOWNLOAD, PUSHED_REF, Question, Target};
use ringwall_protocol::audit::PushedRef;

use super::cell_request::CellRequest;
use super::unanswered::Unanswered;
use crate::admission::{Cause, DecisionLog, Notes, Subject};
use crate::policy::PolicyInForce;
use crate::secrets::MAX_DOCUMENT_BYTES;
use crate::wire::push::{self, CommandsEnd, Push};
use crate::wire::response::{AnyBody, typed};
use crate::wire::{head, lfs};

pub(super) struct GitReader<'a> {
    pub(super) target: &'a Target,
    pub(super) policy: &'a PolicyInForce,
    pub(super) decisions: &'a DecisionLog,
}

pub(super) enum Reading {
    /// The policy is to be asked about this path, which has the query or an ending from the body.
    Path(String),
    /// The push is refused and recorded, and git finds the reasons in this response.
    Report(Response<AnyBody>),
}

impl GitReader<'_> {
    /// Reads the request if it is one of those, and adds a push's refs to `notes`.
    pub(super) async fn read(
        &self,
        request: &mut CellRequest,
        notes: &mut Notes,
    ) -> Result<Reading, Unanswered> {
        let path = head::whole_path(&request.head.uri).to_owned();
        if lfs::is_batch(&request.head) {
            Box::pin(self.read_batch(request, path)).await.map(Reading::Path)
        } else if push::is_push(&request.head) {
            Box::pin(self.read_push(request, path, notes)).await
        } else {
            Ok(Reading::Path(path))
        }
    }

    /// Where the policy allows only downloads, this marks the path of a batch that asks for nothing
    /// else.
    async fn read_batch(
        &self,
        request: &mut CellRequest,
        path: String,
    ) -> Result<String, Unanswered> {
        let marked = format!("{path}{LFS_DOWNLOAD}");
        if self.allows(&path) || !self.allows(&marked) {
            return Ok(path);
        }
        let body = request.read_body(self.target, MAX_DOCUMENT_BYTES, self.decisions).await?;
        // A person may yet allow any other request as it is.
        let Some(download) = lfs::as_download(&body) else { return Ok(path) };
        let headers = &mut request.head.headers;
        // Under another type, a server could find a form's `operation=upload` in one of the strings.
        headers.remove(header::CONNECTION);
        headers.remove(header::CONTENT_ENCODING);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(lfs::MEDIA_TYPE));
        headers.insert(header::CONTENT_LENGTH, download.len().into());
        request.replace_body(download.into(), &body)?;
        Ok(marked)
    }

    async fn read_push(
        &self,
        request: &mut CellRequest,
        path: String,
        notes: &mut Notes,
    ) -> Result<Reading, Unanswered> {
        let marked = |name: &str| format!("{path}{PUSHED_REF}{name}");
        let is_limited = !self.allows(&path);
        if is_limited && !self.allows(&marked("")) {
            return Ok(Reading::Path(path));
        }
        let mut end = CommandsEnd::default();
        let is_enough = |body: &[u8]| end.is_in(body) || body.len() > push::MAX_COMMAND_BYTES / 2;
        let start = request
            .read_start(self.target, push::MAX_COMMAND_BYTES, self.decisions, is_enough)
            .await?;
        let is_encoded = request.head.headers.contains_key(header::CONTENT_ENCODING);
        let push = Push::read(&start).filter(|_| !is_encoded);
        if let Some((line, push)) = notes.request.as_mut().zip(push.as_ref()) {
            line.content.refs.clone_from(&push.refs);
        }
        if !is_limited {
            return Ok(Reading::Path(path));
        }
        let refuse = |why: String| {
            self.decisions.refuse(Subject::of(self.target).with(notes.clone()), Cause::Push(why))
        };
        let push =
            push.ok_or_else(|| refuse("its commands are signed, compressed or too many".into()))?;
        let is_other = |pushed: &PushedRef| !self.allows(&marked(&pushed.name));
        let why = match push.refs.iter().find(|pushed| is_other(pushed)) {
            Some(other) => format!("{} is not one of them", other.name),
            None if push.has_options() => "a push option could act on other branches".to_owned(),
            None => {
                return Ok(Reading::Path(marked(
                    push.refs.first().map_or("", |first| &first.name),
                )));
            }
        };
        let refused = refuse(why);
        let reason = |pushed: &PushedRef| match is_other(pushed) {
            true => "Ringwall refused it: it is not one of the policy's `branches`".to_owned(),
            false if push.has_options() => format!("Ringwall refused it: {}", refused.cause),
            false => "Ringwall refused another ref of this push".to_owned(),
        };
        let Some(report) = push.report(reason) else { return Err(refused.into()) };
        // Git hangs if a report arrives while it is still writing its pack.
        let mut pack = request.upload.reader(false);
        while let Some(Ok(_)) = pack.frame().await {}
        Ok(Reading::Report(typed(StatusCode::OK, push::REPORT_TYPE, report.into())))
    }

    fn allows(&self, path: &str) -> bool {
        let question = Question::Request { target: self.target, method: "POST", path };
        matches!(self.policy.borrow().policy.decide(question), Decision::Allow(_))
    }
}
