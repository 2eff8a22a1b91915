//! Reads and writes the whole messages of a WebSocket.

use std::io;

use ring::rand::{self, SystemRandom};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::models::MAX_BODY_BYTES;
use crate::room::Buffer;
use crate::wire::websocket::{CONTINUATION, FrameHead};

/// A message of up to this size goes out in one write with its head.
const SMALL_BYTES: usize = 16 << 10;

pub(super) struct Message {
    pub(super) opcode: u8,
    pub(super) payload: Buffer,
}

pub(super) struct MessageReader<R> {
    source: BufReader<R>,
    /// The frames of this message have not all come. A control frame may come between them.
    begun: Option<Message>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Cell,
    Origin,
}

impl<R: AsyncRead + Unpin> MessageReader<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source: BufReader::new(source), begun: None }
    }

    /// Reads the next message. One that is too large fails with [`io::ErrorKind::FileTooLarge`].
    pub(super) async fn next(&mut self) -> io::Result<Message> {
        loop {
            let head = self.head().await?;
            let new = || Message { opcode: head.opcode, payload: Buffer::default() };
            let mut message = match (head.opcode, self.begun.is_some()) {
                _ if head.is_control() => new(),
                (CONTINUATION, _) => self.begun.take().ok_or(io::ErrorKind::InvalidData)?,
                (_, false) => new(),
                (_, true) => return Err(io::ErrorKind::InvalidData.into()),
            };
            self.payload(&head, &mut message.payload).await?;
            if head.is_last {
                return Ok(message);
            }
            self.begun = Some(message);
        }
    }

    async fn head(&mut self) -> io::Result<FrameHead> {
        let mut start = [0; 2];
        self.source.read_exact(&mut start).await?;
        let rest = &mut [0; 12][..FrameHead::rest_length(start)];
        self.source.read_exact(rest).await?;
        FrameHead::read(start, rest).ok_or(io::ErrorKind::InvalidData.into())
    }

    async fn payload(&mut self, head: &FrameHead, payload: &mut Buffer) -> io::Result<()> {
        let start = payload.len();
        if head.length > (MAX_BODY_BYTES - start) as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let end = start + head.length as usize;
        while payload.len() < end {
            let bytes = self.source.fill_buf().await?;
            let count = bytes.len().min(end - payload.len());
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            payload.extend(&bytes[..count]).map_err(io::Error::other)?;
            self.source.consume(count);
        }
        head.toggle_mask(&mut payload[start..]);
        Ok(())
    }
}

/// Writes a message as one frame. What goes to the origin is masked, as a client's frames must be.
pub(super) async fn write(
    sink: &mut (impl AsyncWrite + Unpin),
    to: Side,
    opcode: u8,
    payload: &mut [u8],
) -> io::Result<()> {
    let mask = (to == Side::Origin).then(|| rand::generate(&SystemRandom::new()));
    let mask = mask.transpose().map_err(|_| io::Error::other("no random numbers"))?;
    let mask = mask.map(rand::Random::expose);
    let head = FrameHead { is_last: true, opcode, mask, length: payload.len() as u64 };
    head.toggle_mask(payload);
    let (start, rest) = payload.split_at(payload.len().min(SMALL_BYTES));
    sink.write_all(&[&head.write(), start].concat()).await?;
    sink.write_all(rest).await?;
    sink.flush().await
}
