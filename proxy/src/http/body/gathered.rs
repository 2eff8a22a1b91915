//! Waits for the start of a body, so that it can leave together with its head.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::time::timeout;

use crate::wire::response::AnyBody;

/// An error's text comes in one or two frames.
const MAX_FRAMES: usize = 4;

/// A body that takes longer than this is not waited for.
const GATHER_TIME: Duration = Duration::from_secs(2);

/// Returns the same body, once its first frames, its end or its failure have come.
pub(crate) async fn gathered(body: AnyBody) -> AnyBody {
    let mut rest = StreamExt::fuse(BodyStream::new(body));
    let mut start = Vec::new();
    let gathering = async {
        while start.len() < MAX_FRAMES
            && start.last().is_none_or(Result::is_ok)
            && let Some(frame) = rest.next().await
        {
            start.push(frame);
        }
    };
    let _ = timeout(GATHER_TIME, gathering).await;
    StreamBody::new(stream::iter(start).chain(rest)).boxed_unsync()
}
