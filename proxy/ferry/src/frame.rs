//! The wire. A frame is a tag, a length and that many bytes. A message is any frames and then
//! [`Tag::End`], which holds the hash of them all.

use std::io::{self, BufReader, ErrorKind, Read, Write};

use ring::digest::{Context, SHA256};

/// A frame holds at most this many bytes.
pub(crate) const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    /// These three ask the far side to take a folder, to give one, and to give the log.
    Take,
    Give,
    GiveLog,
    /// These tell of one path each. A file's bytes follow it as [`Tag::Data`], up to [`Tag::Close`].
    Folder,
    File,
    Link,
    Gone,
    LeftBehind,
    Data,
    Close,
    /// The far side could not do what it was asked, and this frame says why.
    Failed,
    End,
}

const TAGS: [Tag; 12] = {
    use Tag::*;
    [Take, Give, GiveLog, Folder, File, Link, Gone, LeftBehind, Data, Close, Failed, End]
};

pub(crate) struct Wire {
    input: BufReader<Box<dyn Read + Send>>,
    output: Box<dyn Write + Send>,
    /// A `BufWriter` would write when it is dropped, which may be on a thread that must not block.
    unsent: Vec<u8>,
    received: Context,
    sent: Context,
}

impl Wire {
    pub(crate) fn new(
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
    ) -> Wire {
        Wire {
            input: BufReader::with_capacity(MAX_BYTES, Box::new(input)),
            output: Box::new(output),
            unsent: Vec::new(),
            received: Context::new(&SHA256),
            sent: Context::new(&SHA256),
        }
    }

    pub(crate) fn send(&mut self, tag: Tag, parts: &[&[u8]]) -> io::Result<()> {
        let length = parts.iter().map(|part| part.len() as u32).sum::<u32>();
        for part in [&[tag as u8][..], &length.to_be_bytes()].iter().chain(parts) {
            self.sent.update(part);
            self.unsent.extend_from_slice(part);
        }
        if self.unsent.len() < MAX_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        let written = self.output.write_all(&self.unsent).and_then(|()| self.output.flush());
        self.unsent.clear();
        written.map_err(cut)
    }

    pub(crate) fn end(&mut self) -> io::Result<()> {
        let hash = self.sent.clone().finish();
        self.send(Tag::End, &[hash.as_ref()])?;
        self.sent = Context::new(&SHA256);
        self.flush()
    }

    /// Gives the next frame of a message, or `None` once the message has ended whole.
    pub(crate) fn next(&mut self) -> io::Result<Option<(Tag, Vec<u8>)>> {
        let mut head = [0; 5];
        self.input.read_exact(&mut head).map_err(cut)?;
        let [tag, length @ ..] = head;
        let tag = *TAGS.get(usize::from(tag)).ok_or_else(garbled)?;
        let length =
            Some(u32::from_be_bytes(length) as usize).filter(|&length| length <= MAX_BYTES);
        let mut bytes = vec![0; length.ok_or_else(garbled)?];
        self.input.read_exact(&mut bytes).map_err(cut)?;
        match tag {
            Tag::Failed => Err(io::Error::other(String::from_utf8_lossy(&bytes))),
            Tag::End => {
                let hash = std::mem::replace(&mut self.received, Context::new(&SHA256)).finish();
                if hash.as_ref() == bytes { Ok(None) } else { Err(garbled()) }
            }
            _ => {
                self.received.update(&head);
                self.received.update(&bytes);
                Ok(Some((tag, bytes)))
            }
        }
    }

    /// Reads the end of a message that must have no further frame.
    pub(crate) fn expect_end(&mut self) -> io::Result<()> {
        self.next()?.map_or(Ok(()), |_| Err(garbled()))
    }
}

pub(crate) fn garbled() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "what arrived is not what was sent")
}

/// Every failure of the streams has this one kind, so that a caller knows when to try again.
fn cut(error: io::Error) -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, error)
}
