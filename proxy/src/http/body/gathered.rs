//! Waits for the start of a body, so that it can leave together with its head.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::time::sleep;

use crate::wire::response::AnyBody;

/// An error's text comes in one or two frames.
const MAX_FRAMES: usize = 4;

/// A body that takes longer than this is not waited for.
const GATHER_TIME: Duration = Duration::from_secs(2);

/// Returns the same body, once its first frames or its end have come.
pub(crate) async fn gathered(body: AnyBody) -> AnyBody {
    let mut rest = StreamExt::fuse(BodyStream::new(body));
    let start = (&mut rest).take(MAX_FRAMES).take_until(sleep(GATHER_TIME));
    StreamBody::new(stream::iter(start.collect::<Vec<_>>().await).chain(rest)).boxed_unsync()
}
