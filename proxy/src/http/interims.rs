//! Carries a request's interim responses, such as 100 and 103, from its origin to the cell.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hyper::{HeaderMap, Response, StatusCode};
use tokio::sync::mpsc;

use crate::secrets::Masks;
use crate::wire::head;

/// One request may have this many interim responses, and any more are dropped. Servers send one or
/// two, and HTTP/2's flow control would not stop a flood of them.
const MAX_INTERIMS: usize = 8;

#[derive(Clone)]
pub(super) struct Interims {
    /// Each is boxed, since a channel sets aside room for 32 and most requests have none.
    sender: mpsc::Sender<Box<Response<()>>>,
    passed: Arc<AtomicUsize>,
    pub(super) masks: Arc<Masks>,
}

impl Interims {
    pub(super) fn channel() -> (Self, mpsc::Receiver<Box<Response<()>>>) {
        let (sender, receiver) = mpsc::channel(MAX_INTERIMS);
        (Self { sender, passed: Arc::default(), masks: Arc::default() }, receiver)
    }

    pub(super) fn pass(&self, status: StatusCode, mut headers: HeaderMap) {
        if self.passed.fetch_add(1, Ordering::Relaxed) >= MAX_INTERIMS {
            return;
        }
        head::remove_hop_headers(&mut headers);
        self.masks.apply_to_headers(&mut headers);
        let mut response = Response::new(());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        let _ = self.sender.try_send(response.into());
    }
}
