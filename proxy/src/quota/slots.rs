//! Limits how many connections and requests a sandbox has at once, and so the proxy's memory.

use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// This many connections may be open at once. A large parallel install opens a few hundred.
const MAX_CONNECTIONS: usize = 10_000;

/// The proxy reads HTTP on this many connections at most, counting those to the cell and those to
/// origins. Each of them has buffers.
const MAX_HTTP_CONNECTIONS: usize = 2048;

/// This many HTTP/2 requests may be in flight. Each can make the proxy hold some 700 KiB, and the proxy's
/// container has 1 GiB.
const MAX_REQUESTS: usize = 768;

/// These descriptors are kept for the log, the listeners, look-ups, pipes and the control socket.
const SPARE_DESCRIPTORS: u64 = 256;

/// A slot is one place in a [`SlotPool`], and becomes free again when it is dropped.
pub(crate) type Slot = SemaphorePermit<'static>;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the sandbox is at its limit of {0} such connections or requests")]
pub(crate) struct NoSlot(usize);

pub(crate) struct SlotPool {
    free: Semaphore,
    size: usize,
}

pub(crate) struct Slots {
    pub(crate) connections: SlotPool,
    pub(crate) http_connections: SlotPool,
    pub(crate) requests: SlotPool,
}

impl Slots {
    /// Makes the pools. They are smaller if the process lacks two descriptors for each slot.
    pub(crate) fn new() -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let pairs = descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2) / 2;
        let pool = |most: usize| SlotPool::new(most.min(pairs.try_into().unwrap_or(most)));
        Self {
            connections: pool(MAX_CONNECTIONS),
            http_connections: pool(MAX_HTTP_CONNECTIONS),
            requests: pool(MAX_REQUESTS),
        }
    }
}

impl SlotPool {
    pub(crate) const fn new(size: usize) -> Self {
        Self { free: Semaphore::const_new(size), size }
    }

    /// Takes a slot if one is free. It never waits for one.
    pub(crate) fn take(&'static self) -> Result<Slot, NoSlot> {
        self.free.try_acquire().map_err(|_| NoSlot(self.size))
    }

    pub(crate) fn in_use(&self) -> usize {
        self.size - self.free.available_permits()
    }
}
