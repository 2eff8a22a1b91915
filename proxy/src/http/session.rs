//! A session holds the state that the requests of one connection from the cell share.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::pool::OriginPool;
use crate::admission::{DecisionKind, Recorded, Subject};
use crate::quota::Slot;
use crate::wire::framing::FramingScan;
use crate::wire::head::RequestScope;

pub(super) struct Session {
    pub(super) scope: RequestScope,
    /// An inspected connection was allowed by this record of its hello.
    pub(super) hello: Option<Recorded>,
    /// The scan is fed the bytes of an HTTP/1 connection as they are read.
    pub(super) framing: Arc<Mutex<FramingScan>>,
    pub(super) origins: OriginPool,
    /// This is signalled when a request's head has arrived.
    pub(super) request_arrived: Notify,
    _slot: Slot,
}

impl Session {
    pub(super) fn new(scope: RequestScope, hello: Option<Recorded>, slot: Slot) -> Self {
        Self {
            scope,
            hello,
            framing: Arc::default(),
            origins: OriginPool::default(),
            request_arrived: Notify::new(),
            _slot: slot,
        }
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
