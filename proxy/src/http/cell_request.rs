//! Holds a request as it came from the cell, and reads its body where that must be judged.

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use ringwall_policy::Target;

use super::body::{NotRead, Upload, count_rewritten, read_until, read_whole};
use super::interims::Interims;
use super::unanswered::Unanswered;
use crate::admission::{DecisionLog, Notes, Stopped, Subject};
use crate::wire::error::WireError;
use crate::wire::head;

pub(super) struct CellRequest {
    pub(super) head: Parts,
    pub(super) upload: Upload,
    pub(super) interims: Interims,
    /// Its raw head had both Content-Length and Transfer-Encoding.
    pub(super) has_two_lengths: bool,
}

impl CellRequest {
    pub(super) fn notes(&self) -> Notes {
        Notes::of_request(self.head.method.as_str(), self.head.uri.path())
    }

    /// Refuses the request if an origin could disagree about where it ends.
    pub(super) fn check_framing(&self) -> Result<(), WireError> {
        head::check(&self.head)?;
        if self.head.headers.contains_key(header::TRANSFER_ENCODING) && self.has_two_lengths {
            return Err(WireError::Malformed("it has both Content-Length and Transfer-Encoding"));
        }
        Ok(())
    }

    /// Reads the whole body, which may have `limit` bytes. It stays the request's upload.
    pub(super) async fn read_body(
        &mut self,
        target: &Target,
        limit: usize,
        decisions: &DecisionLog,
    ) -> Result<Bytes, Unanswered> {
        let read = match (head::content_length(&self.head.headers), &self.upload) {
            (Some(length), _) if length > limit => Err(NotRead::TooLarge),
            (_, Upload::Whole(body)) if body.len() <= limit => Ok(body.clone()),
            _ => {
                self.ask_for_body();
                self.head.headers.remove(header::TRANSFER_ENCODING);
                read_whole(self.upload.reader(false), limit).await
            }
        };
        let body = read.map_err(|error| self.explain(error, target, limit, decisions))?;
        self.upload = Upload::Whole(body.clone());
        Ok(body)
    }

    /// Reads the body until what has come `is_enough`, and leaves all of it to be sent.
    pub(super) async fn read_start(
        &mut self,
        target: &Target,
        limit: usize,
        decisions: &DecisionLog,
        is_enough: impl FnMut(&[u8]) -> bool,
    ) -> Result<Bytes, Unanswered> {
        self.ask_for_body();
        let read = read_until(&mut self.upload.reader(false), limit, is_enough).await;
        let start = read.map_err(|error| self.explain(error, target, limit, decisions))?;
        self.upload.put_back(start.clone());
        Ok(start)
    }

    /// Has `body` sent in place of the `original` that was read.
    pub(super) fn replace_body(&mut self, body: Bytes, original: &Bytes) -> Result<(), Stopped> {
        let counted = count_rewritten(body, original);
        self.upload = Upload::Whole(counted.map_err(|error| Stopped::Failed(error.to_string()))?);
        Ok(())
    }

    /// Tells a client that waits for the origin's leave to send its body now.
    fn ask_for_body(&mut self) {
        if self.head.headers.remove(header::EXPECT).is_some() {
            self.interims.pass(StatusCode::CONTINUE, HeaderMap::new());
        }
    }

    fn explain(
        &self,
        error: NotRead,
        target: &Target,
        limit: usize,
        decisions: &DecisionLog,
    ) -> Unanswered {
        match error {
            NotRead::TooLarge => decisions
                .refuse(Subject::of(target).with(self.notes()), WireError::TooLarge(limit))
                .into(),
            NotRead::NoRoom(error) => Stopped::Failed(error.to_string()).into(),
            NotRead::Broken(error) => Unanswered::Ended(error),
        }
    }
}
