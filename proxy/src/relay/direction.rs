//! Moves the bytes of one direction of a relay.
//!
//! Small reads go through one buffer that all connections share. Once a read fills it, the
//! direction counts as bulky. Its bytes then move by `splice` through a pipe, without entering this
//! process.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use rustix::net::{SendFlags, send};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::pipe::Pipe;
use crate::admission::Flow;
use crate::pace::Pace;

/// The buffer holds one TLS record. That is also the most that a connection keeps when its reader
/// stalls.
const BUFFER_BYTES: usize = 16 << 10;

thread_local! {
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; BUFFER_BYTES].into());
}

#[derive(Default)]
pub(super) struct Direction {
    progress: Progress,
    is_bulky: bool,
}

#[derive(Default)]
enum Progress {
    #[default]
    Reading,
    /// These are the first bytes for a new socket, which has room for them before tokio knows it.
    Opening(Vec<u8>),
    /// The sink has yet to take these bytes.
    Buffered(Vec<u8>),
    /// The sink has yet to take this many bytes from the pipe.
    Piped(Pipe, usize),
    Ended,
}

/// A direction ends early if its source fails, its sink fails, or an upload limit is used up.
pub(super) enum Broken {
    Source(io::Error),
    Sink(io::Error),
    Limit,
}

/// A direction reports its bytes to a counter.
pub(super) trait ByteCounter {
    /// Charges bytes to the limits, before they are written.
    fn charge(&mut self, count: usize) -> Result<(), Broken>;
    fn written(&mut self) -> &mut u64;
}

pub(super) struct Sent<'a>(pub(super) &'a mut Flow);
pub(super) struct Received<'a>(pub(super) &'a mut Flow);

impl ByteCounter for Sent<'_> {
    fn charge(&mut self, count: usize) -> Result<(), Broken> {
        self.0.charge(count).map_err(|_| Broken::Limit)
    }

    fn written(&mut self) -> &mut u64 {
        &mut self.0.sent
    }
}

impl ByteCounter for Received<'_> {
    fn charge(&mut self, _: usize) -> Result<(), Broken> {
        Ok(())
    }

    fn written(&mut self) -> &mut u64 {
        &mut self.0.received
    }
}

impl Direction {
    /// Makes a direction that first writes `bytes`, which have been read and charged already.
    pub(super) fn starting_with(bytes: Vec<u8>) -> Self {
        Self {
            progress: if bytes.is_empty() { Progress::Reading } else { Progress::Opening(bytes) },
            is_bulky: false,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.progress, Progress::Ended)
    }

    pub(super) fn end(&mut self) {
        self.progress = Progress::Ended;
    }

    /// Moves bytes. It is ready only once: when the source has ended and the sink has taken
    /// everything, or when either has broken.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut TcpStream,
        sink: &mut TcpStream,
        counter: &mut impl ByteCounter,
        pace: &mut Pace,
    ) -> Poll<Result<(), Broken>> {
        if self.has_ended() {
            return Poll::Pending;
        }
        let mut outcome = Ok(());
        while outcome.is_ok() && !self.has_ended() {
            if matches!(self.progress, Progress::Reading) {
                ready!(pace.poll_turn(cx));
            }
            outcome = ready!(match self.progress {
                Progress::Reading if self.is_bulky => self.fill_pipe(cx, source, counter, pace),
                Progress::Reading => self.copy(cx, source, sink, counter, pace),
                _ => self.flush(cx, sink, counter),
            });
        }
        self.end();
        Poll::Ready(outcome)
    }

    fn copy(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut TcpStream,
        sink: &TcpStream,
        counter: &mut impl ByteCounter,
        pace: &mut Pace,
    ) -> Poll<Result<(), Broken>> {
        BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            ready!(Pin::new(&mut *source).poll_read(cx, &mut buffer)).map_err(Broken::Source)?;
            let bytes = buffer.filled();
            if bytes.is_empty() {
                self.end();
                return Poll::Ready(Ok(()));
            }
            counter.charge(bytes.len())?;
            self.is_bulky = bytes.len() == BUFFER_BYTES;
            pace.note(bytes.len());
            // The last bytes wait a moment, to share a packet with the end that follows them.
            let flags = if has_finished(source) { SendFlags::MORE } else { SendFlags::empty() };
            let written = taken(sink.try_io(Interest::WRITABLE, || Ok(send(sink, bytes, flags)?)))?;
            *counter.written() += written as u64;
            if written < bytes.len() {
                self.progress = Progress::Buffered(bytes[written..].to_vec());
            }
            Poll::Ready(Ok(()))
        })
    }

    fn fill_pipe(
        &mut self,
        cx: &mut Context<'_>,
        source: &TcpStream,
        counter: &mut impl ByteCounter,
        pace: &mut Pace,
    ) -> Poll<Result<(), Broken>> {
        ready!(source.poll_read_ready(cx)).map_err(Broken::Source)?;
        let Some(pipe) = Pipe::take() else {
            self.is_bulky = false;
            return Poll::Ready(Ok(()));
        };
        match source.try_io(Interest::READABLE, || pipe.fill(source, pace.limit())) {
            // `splice` also stops at urgent data, so an ordinary read says whether this is the end.
            Ok(0) => self.is_bulky = false,
            Ok(count) => {
                self.is_bulky = count >= BUFFER_BYTES / 4;
                pace.note(count);
                self.progress = Progress::Piped(pipe, count);
                return Poll::Ready(counter.charge(count));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Poll::Ready(Err(Broken::Source(error))),
        }
        pipe.give_back();
        Poll::Ready(Ok(()))
    }

    fn flush(
        &mut self,
        cx: &mut Context<'_>,
        sink: &mut TcpStream,
        counter: &mut impl ByteCounter,
    ) -> Poll<Result<(), Broken>> {
        let (written, left) = match &mut self.progress {
            Progress::Opening(bytes) => {
                let sent = send(&*sink, bytes, SendFlags::empty());
                let written = taken(sent.map_err(io::Error::from))?;
                let rest = bytes.split_off(written);
                let left = rest.len();
                self.progress = Progress::Buffered(rest);
                (written, left)
            }
            Progress::Buffered(bytes) => {
                let written =
                    ready!(Pin::new(&mut *sink).poll_write(cx, bytes)).map_err(Broken::Sink)?;
                bytes.drain(..written);
                (written, bytes.len())
            }
            Progress::Piped(pipe, left) => {
                ready!(sink.poll_write_ready(cx)).map_err(Broken::Sink)?;
                let written = taken(sink.try_io(Interest::WRITABLE, || pipe.empty(&*sink, *left)))?;
                *left -= written;
                (written, *left)
            }
            Progress::Reading | Progress::Ended => return Poll::Ready(Ok(())),
        };
        *counter.written() += written as u64;
        if left == 0
            && let Progress::Piped(pipe, _) = std::mem::take(&mut self.progress)
        {
            pipe.give_back();
        }
        Poll::Ready(Ok(()))
    }
}

/// Returns how many bytes a sink took, which is none if it is full.
fn taken(written: io::Result<usize>) -> Result<usize, Broken> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        written => written.map_err(Broken::Sink),
    }
}

/// Says whether the peer has ended in good order. A reset does not count, because after one nothing
/// would push out the bytes that wait.
fn has_finished(source: &TcpStream) -> bool {
    let known = source.ready(Interest::READABLE | Interest::WRITABLE).now_or_never();
    matches!(known, Some(Ok(ready)) if ready.is_read_closed() && !ready.is_write_closed())
}
