//! Reads a body whole, for the few messages that cannot be judged or signed as they stream.

use bytes::Bytes;
use http_body_util::BodyExt;

use crate::room::{Buffer, NoRoom};
use crate::wire::response::{AnyBody, BodyError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotRead {
    #[error("it is too large to be read whole")]
    TooLarge,
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error("{0}")]
    Broken(BodyError),
}

/// Counts a body that was written in place of `original`, if it is not that same one.
pub(crate) fn count_rewritten(body: Bytes, original: &Bytes) -> Result<Bytes, NoRoom> {
    if body.as_ptr() == original.as_ptr() {
        return Ok(body);
    }
    Buffer::holding(body.into()).map(Buffer::into_bytes)
}

pub(crate) async fn read_whole(mut body: AnyBody, limit: usize) -> Result<Bytes, NotRead> {
    read_until(&mut body, limit, |_| false).await
}

/// Reads to the end of `body`, or until what has come `is_enough`.
pub(crate) async fn read_until(
    body: &mut AnyBody,
    limit: usize,
    mut is_enough: impl FnMut(&[u8]) -> bool,
) -> Result<Bytes, NotRead> {
    let mut read = Buffer::default();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(NotRead::Broken)?.into_data().unwrap_or_default();
        if read.len() + data.len() > limit {
            return Err(NotRead::TooLarge);
        }
        read.extend(&data)?;
        if is_enough(&read) {
            break;
        }
    }
    Ok(read.into_bytes())
}
