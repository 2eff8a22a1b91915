//! Bounds the memory of all the bodies and messages that the proxy holds whole.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

/// All buffers together may have this many bytes, which is a quarter of the proxy's memory.
const MAX_TOTAL_BYTES: usize = 256 << 20;

static ROOM: Semaphore = Semaphore::const_new(MAX_TOTAL_BYTES);

#[derive(Debug, thiserror::Error)]
#[error("the proxy already holds {} MiB of whole bodies", MAX_TOTAL_BYTES >> 20)]
pub(crate) struct NoRoom;

/// These bytes count against [`ROOM`] for as long as any part of the proxy has them.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    taken: Option<SemaphorePermit<'static>>,
}

impl Buffer {
    pub(crate) fn holding(bytes: Vec<u8>) -> Result<Self, NoRoom> {
        Ok(Self { taken: Some(take(bytes.len())?), bytes })
    }

    pub(crate) fn extend(&mut self, bytes: &[u8]) -> Result<(), NoRoom> {
        let held = self.taken.as_ref().map_or(0, SemaphorePermit::num_permits);
        let more = take((self.bytes.len() + bytes.len()).saturating_sub(held))?;
        match &mut self.taken {
            Some(taken) => taken.merge(more),
            None => self.taken = Some(more),
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.bytes.truncate(length);
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

fn take(count: usize) -> Result<SemaphorePermit<'static>, NoRoom> {
    ROOM.try_acquire_many(count as u32).map_err(|_| NoRoom)
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
