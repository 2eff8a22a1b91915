//! Reads a body whole, for the few messages that cannot be judged or signed as they stream.

use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::wire::response::{AnyBody, BodyError};

/// All whole bodies together may have this many bytes, which is a quarter of the proxy's memory.
const MAX_TOTAL_BYTES: usize = 256 << 20;

static ROOM: Semaphore = Semaphore::const_new(MAX_TOTAL_BYTES);

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotRead {
    #[error("it is too large to be read whole")]
    TooLarge,
    #[error("the proxy already holds {} MiB of whole bodies", MAX_TOTAL_BYTES >> 20)]
    NoRoom,
    #[error("{0}")]
    Broken(BodyError),
}

/// These bytes count against [`ROOM`] for as long as any part of the proxy has them.
struct Counted(Vec<u8>, SemaphorePermit<'static>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn take(count: usize) -> Result<SemaphorePermit<'static>, NotRead> {
    ROOM.try_acquire_many(count as u32).map_err(|_| NotRead::NoRoom)
}

/// Counts a body that was written in place of `original`, if it is not that same one.
pub(crate) fn count_rewritten(body: Bytes, original: &Bytes) -> Result<Bytes, NotRead> {
    if body.as_ptr() == original.as_ptr() {
        return Ok(body);
    }
    let permit = take(body.len())?;
    Ok(Bytes::from_owner(Counted(body.into(), permit)))
}

pub(crate) async fn read_whole(mut body: AnyBody, limit: usize) -> Result<Bytes, NotRead> {
    let mut whole = Counted(Vec::new(), take(0)?);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(NotRead::Broken)?.into_data().unwrap_or_default();
        if whole.0.len() + data.len() > limit {
            return Err(NotRead::TooLarge);
        }
        whole.1.merge(take(data.len())?);
        whole.0.extend_from_slice(&data);
    }
    Ok(Bytes::from_owner(whole))
}
