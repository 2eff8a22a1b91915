//! Holds a request's body, so that it can be sent again to an origin that has not acted on it.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::time::timeout;

use crate::lock::lock;
use crate::wire::response::{AnyBody, BodyError};

/// This much of a streamed body is kept for another try. An origin that ignores a stream takes only
/// its first window, which is 64 KiB at nginx.
const MAX_KEPT_BYTES: usize = 256 << 10;

/// A whole body is sent in pieces of this size, so that a change of policy can cut it short.
const PIECE_BYTES: usize = 32 << 10;

pub(crate) enum Upload {
    Whole(Bytes),
    Streamed(Arc<Mutex<Source>>),
}

pub(crate) struct Source {
    body: AnyBody,
    /// These bytes come before what is left of `body`.
    put_back: Bytes,
    /// This is all that has been read, unless that is no longer kept.
    kept: Option<Vec<u8>>,
    has_ended: bool,
    /// Only the latest reader may read, and it has this number.
    reader: u32,
    discard_time: Duration,
}

struct Reader {
    source: Arc<Mutex<Source>>,
    number: u32,
    /// An earlier reader has taken these bytes from the source.
    replay: Bytes,
    keeps: bool,
}

struct Pieces(Bytes);

impl Upload {
    /// What is left of `body` when nobody wants it is read and thrown away for `discard_time`. A
    /// client that sends its whole body before it reads can then finish, and see the response.
    pub(crate) fn new(body: AnyBody, discard_time: Duration) -> Self {
        if body.is_end_stream() {
            return Self::Whole(Bytes::new());
        }
        let kept = Some(Vec::new());
        let source = Source {
            body,
            put_back: Bytes::new(),
            kept,
            has_ended: false,
            reader: 0,
            discard_time,
        };
        Self::Streamed(Arc::new(Mutex::new(source)))
    }

    /// Returns the body from its start, and cuts off any earlier reader. If it `keeps`, then what it
    /// reads can be read again.
    pub(crate) fn reader(&self, keeps: bool) -> AnyBody {
        match self {
            Self::Whole(bytes) => Pieces(bytes.clone()).boxed_unsync(),
            Self::Streamed(shared) => {
                let mut source = lock(shared);
                source.reader += 1;
                let replay = source.kept.clone().unwrap_or_default().into();
                Reader { source: shared.clone(), number: source.reader, replay, keeps }
                    .boxed_unsync()
            }
        }
    }

    /// Puts back the `start` that a reader has taken, so that the next reader has it too.
    pub(crate) fn put_back(&self, start: Bytes) {
        if let Self::Streamed(source) = self {
            let mut source = lock(source);
            source.put_back = start;
            source.kept = Some(Vec::new());
        }
    }

    /// Stops the present reader, and says whether another could read the body from its start.
    pub(crate) fn rewind(&self) -> bool {
        let Self::Streamed(source) = self else { return true };
        let mut source = lock(source);
        source.reader += 1;
        source.kept.is_some()
    }

    /// Frees what was kept for another try.
    pub(crate) fn stop_keeping(&self) {
        if let Self::Streamed(source) = self {
            lock(source).kept = None;
        }
    }
}

impl Source {
    fn is_at_end(&self) -> bool {
        self.put_back.is_empty() && (self.has_ended || self.body.is_end_stream())
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if !self.has_ended && !self.body.is_end_stream() {
            let mut rest = std::mem::take(&mut self.body);
            tokio::spawn(timeout(self.discard_time, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}

impl Body for Reader {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self { source, number, replay, keeps } = self.get_mut();
        let mut source = lock(source);
        if source.reader != *number {
            return Poll::Ready(Some(
                Err("the request is being sent on another connection".into()),
            ));
        } else if !replay.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(replay)))));
        }
        let frame = match std::mem::take(&mut source.put_back) {
            start if !start.is_empty() => Some(Ok(Frame::data(start))),
            _ if source.has_ended => None,
            _ => ready!(Pin::new(&mut source.body).poll_frame(cx)),
        };
        source.has_ended |= frame.is_none();
        if let Some(frame) = &frame {
            // The bytes are copied, since a small frame can pin a large buffer.
            let data = frame.as_ref().ok().and_then(Frame::data_ref).filter(|_| *keeps);
            match (&mut source.kept, data) {
                (Some(kept), Some(data)) if kept.len() + data.len() <= MAX_KEPT_BYTES => {
                    kept.extend_from_slice(data);
                }
                (kept, _) => *kept = None,
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        let source = lock(&self.source);
        source.reader == self.number && self.replay.is_empty() && source.is_at_end()
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let length = self.0.len().min(PIECE_BYTES);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.0.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }
}
