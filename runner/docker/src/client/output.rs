//! This module delivers a process's whole output, however slowly it is read.
//!
//! Two seconds after a process ends, the engine throws away what it has not yet taken from it. A
//! slow reader would lose the end of the output. So while the reader is behind, the engine is asked
//! whether the process still runs, and if not, the rest is read ahead into memory.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ringwall_sandbox::engine::{Chunk, Output, Stdio};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{MissedTickBehavior, interval, timeout};

/// A chunk is twice the engine's own copy buffer, so that a frame is rarely split.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

/// While the process lives, at most this many bytes are read ahead of the reader.
const WINDOW_BYTES: usize = 4 * CHUNK_BYTES;

/// This is more than the engine and its pipes hold of an ended process's two streams.
const REST_BYTES: usize = 4 << 20;

/// A busy engine can make a process seem to have ended. This bounds how often the rest is read
/// ahead, and so the memory that it costs.
const MAX_RESTS: usize = 16;

/// Asking and waiting for the answer fit well within the engine's two seconds.
const ASK_INTERVAL: Duration = Duration::from_millis(250);

/// Reads a process's output from `stream`. `still_runs` asks the engine about the process.
pub(super) fn read<Answer: Future<Output = bool> + Send>(
    stream: impl AsyncRead + Send + Unpin + 'static,
    stdio: Stdio,
    still_runs: impl Fn() -> Answer + Send + Sync + 'static,
) -> Output {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let reader = BufReader::with_capacity(CHUNK_BYTES, stream);
    let mut frames = Frames { reader, framed: stdio != Stdio::Terminal, stream: 0, left: 0 };
    let window = Arc::new(Semaphore::new(WINDOW_BYTES));
    let mut asks = interval(ASK_INTERVAL);
    asks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    tokio::spawn(async move {
        let pump = async {
            let mut rests = 0;
            while let Some(chunk) = frames.next().await? {
                let (Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = &chunk;
                let room = loop {
                    tokio::select! {
                        biased;
                        room = window.clone().acquire_many_owned(bytes.len() as u32) => break room,
                        _ = asks.tick(), if rests < MAX_RESTS => {}
                    }
                    // The engine does not answer while it ends a container.
                    if timeout(ASK_INTERVAL, still_runs()).await != Ok(true) {
                        window.add_permits(REST_BYTES);
                        rests += 1;
                    }
                };
                let _ = sender.send(Ok((chunk, room.map_err(io::Error::other)?)));
            }
            Ok(())
        };
        tokio::select! {
            pumped = pump => if let Err(error) = pumped {
                let _ = sender.send(Err(error));
            },
            () = sender.closed() => {}
        }
    });
    Output::new(futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map_ok(|(chunk, _room)| chunk)
    }))
}

/// This splits the engine's stream into chunks. Without a terminal, each piece of output follows
/// its stream's number and its length.
struct Frames<R> {
    reader: BufReader<R>,
    framed: bool,
    stream: u8,
    /// This many bytes of the current frame are still to come.
    left: usize,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    async fn next(&mut self) -> io::Result<Option<Chunk>> {
        const STDOUT: u8 = 1;
        if !self.framed {
            (self.stream, self.left) = (STDOUT, CHUNK_BYTES);
        }
        while self.left == 0 {
            if self.reader.fill_buf().await?.is_empty() {
                return Ok(None);
            }
            [self.stream, ..] = self.reader.read_u32().await?.to_be_bytes();
            self.left = self.reader.read_u32().await? as usize;
        }
        let mut bytes = BytesMut::with_capacity(self.left.min(self.reader.fill_buf().await?.len()));
        self.left -= (&mut self.reader).take(self.left as u64).read_buf(&mut bytes).await?;
        Ok(match self.stream {
            _ if bytes.is_empty() => None,
            STDOUT => Some(Chunk::Stdout(bytes.freeze())),
            _ => Some(Chunk::Stderr(bytes.freeze())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_terminals_bytes_are_never_taken_for_a_frame() {
        let bytes: &[u8] = b"\x02\0\0\0\0\0\0\x01e\x01\0\0\0\0\0\0\x02\0o";
        let read = |stdio| super::read(bytes, stdio, || async { true }).collect(100);
        assert_eq!(read(Stdio::Pipes).await.unwrap(), (b"\0o".to_vec(), b"e".to_vec()));
        assert_eq!(read(Stdio::Terminal).await.unwrap(), (bytes.to_vec(), vec![]));
    }
}
