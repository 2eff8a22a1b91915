//! A session holds the state that the requests of one connection from the cell share.

use tokio_util::sync::CancellationToken;

use super::pool::OriginPool;
use crate::admission::{DecisionKind, Recorded, Subject};
use crate::quota::Slot;
use crate::wire::head::RequestScope;

pub(super) struct Session {
    pub(super) scope: RequestScope,
    /// An inspected connection was allowed by this record of its hello.
    pub(super) hello: Option<Recorded>,
    pub(super) origins: OriginPool,
    /// This is cancelled when the client has closed its sending side.
    pub(super) client_closed: CancellationToken,
    /// This is cancelled when the session is dropped.
    pub(super) ended: CancellationToken,
    _slot: Slot,
}

impl Session {
    pub(super) fn new(scope: RequestScope, hello: Option<Recorded>, slot: Slot) -> Self {
        let client_closed = CancellationToken::new();
        Self {
            scope,
            hello,
            origins: OriginPool::default(),
            client_closed,
            ended: CancellationToken::new(),
            _slot: slot,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

/// Returns the subject of a refusal for which no request has named a host.
pub(super) fn connection_subject(scope: &RequestScope) -> Subject {
    match scope {
        RequestScope::Plain(destination) => Subject::unnamed(DecisionKind::Http, destination),
        RequestScope::Proxy => Subject::as_sent(DecisionKind::Http, b"", 0),
        RequestScope::Service(target) | RequestScope::Inspected(target) => Subject::of(target),
    }
}
