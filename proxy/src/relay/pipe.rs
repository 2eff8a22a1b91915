//! Keeps a small pool of pipes for `splice`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use crate::lock::lock;
use crate::quota::{Slot, SlotPool};

/// This is the largest pipe that Linux gives an unprivileged process by default.
const PIPE_BYTES: usize = 1 << 20;

/// This many pipes may exist, and without one bytes are copied instead. A connection holds a pipe
/// only while its sink is full.
const MAX_PIPES: usize = 32;

/// Pipes count against a quota that the user's other processes share, so few are kept idle.
const MAX_IDLE_PIPES: usize = 2;

static SLOTS: SlotPool = SlotPool::new(MAX_PIPES);
static IDLE: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

/// Dropping a pipe closes it, and discards whatever it holds.
pub(super) struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
    _slot: Slot,
}

impl Pipe {
    /// Returns an empty pipe, if there is one to be had.
    pub(super) fn take() -> Option<Self> {
        lock(&IDLE).pop().or_else(|| {
            let slot = SLOTS.take().ok()?;
            let (reader, writer) = pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC).ok()?;
            // A pipe of the default size is slower, but works.
            let _ = fcntl_setpipe_size(&writer, PIPE_BYTES);
            Some(Self { reader, writer, _slot: slot })
        })
    }

    /// Puts a pipe back in the pool. It must be empty, or one connection's bytes would reach
    /// another.
    pub(super) fn give_back(self) {
        let mut idle = lock(&IDLE);
        if idle.len() < MAX_IDLE_PIPES {
            idle.push(self);
        }
    }

    pub(super) fn fill(&self, source: impl AsFd, limit: Option<usize>) -> io::Result<usize> {
        Ok(splice(
            source,
            None,
            &self.writer,
            None,
            limit.unwrap_or(PIPE_BYTES),
            SpliceFlags::MOVE | SpliceFlags::NONBLOCK,
        )?)
    }

    pub(super) fn empty(&self, sink: impl AsFd, count: usize) -> io::Result<usize> {
        Ok(splice(
            &self.reader,
            None,
            sink,
            None,
            count,
            SpliceFlags::MOVE | SpliceFlags::NONBLOCK,
        )?)
    }
}
