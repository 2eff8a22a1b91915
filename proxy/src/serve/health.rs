//! Says whether the proxy can do its work.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::log::Log;

pub(super) struct Health {
    /// The wall has handed over its listeners, and has not gone since.
    is_serving: AtomicBool,
    log: &'static Log,
}

impl Health {
    pub(super) fn new(log: &'static Log) -> Self {
        Self { is_serving: AtomicBool::new(false), log }
    }

    pub(super) fn set_serving(&self, is_serving: bool) {
        self.is_serving.store(is_serving, Ordering::Relaxed);
    }

    /// Says whether the proxy serves its cell and can write its audit log.
    pub(super) fn is_healthy(&self) -> bool {
        self.is_serving.load(Ordering::Relaxed) && self.log.check().is_ok()
    }
}
