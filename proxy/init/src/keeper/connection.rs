//! Serves one connection from the runner, and holds the frames that the runner has yet to confirm.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};

use ringwall_protocol::resumable::{self, Greeting, Kind, MAX_FRAME_BYTES};
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, ioctl_fionbio, read, write};

/// Holds the frames that the runner has not confirmed.
#[derive(Default)]
pub(super) struct Kept {
    /// This is the offset of the first of `bytes`.
    start: u64,
    bytes: Vec<u8>,
}

pub(super) struct Connection {
    from_runner: OwnedFd,
    to_runner: OwnedFd,
    /// These bytes are not yet a whole greeting or confirmation.
    unread: Vec<u8>,
    /// Everything before this offset has been sent. It is `None` until the greeting has come.
    sent: Option<u64>,
}

impl Kept {
    pub(super) fn push(&mut self, kind: Kind, bytes: &[u8]) {
        self.bytes.extend(resumable::frame(kind, bytes));
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Gives the bytes from `offset` on. It is an error if they are gone, or have yet to come.
    fn after(&self, offset: u64) -> io::Result<&[u8]> {
        let skipped = offset.checked_sub(self.start).and_then(|count| usize::try_from(count).ok());
        skipped.and_then(|count| self.bytes.get(count..)).ok_or(ErrorKind::InvalidData.into())
    }

    fn confirm(&mut self, offset: u64) -> io::Result<()> {
        let confirmed = self.bytes.len() - self.after(offset)?.len();
        self.bytes.drain(..confirmed);
        self.start = offset;
        Ok(())
    }
}

impl Connection {
    pub(super) fn new(from_runner: impl AsFd, to_runner: impl AsFd) -> io::Result<Connection> {
        ioctl_fionbio(&from_runner, true)?;
        ioctl_fionbio(&to_runner, true)?;
        Ok(Connection {
            from_runner: from_runner.as_fd().try_clone_to_owned()?,
            to_runner: to_runner.as_fd().try_clone_to_owned()?,
            unread: Vec::new(),
            sent: None,
        })
    }

    /// Reads and writes what it can without waiting, and gives the input in a greeting that has just
    /// come. An error means that the connection is over.
    pub(super) fn exchange(&mut self, kept: &mut Kept) -> io::Result<Option<Vec<u8>>> {
        let mut buffer = [0; MAX_FRAME_BYTES];
        match read(&self.from_runner, &mut buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.unread.extend(&buffer[..length]),
            Err(Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        let mut greeted_with = None;
        if self.sent.is_none()
            && let Some(Greeting { offset, input, rest }) = resumable::read_greeting(&self.unread)
        {
            kept.confirm(offset)?;
            greeted_with = Some(input.to_vec());
            self.sent = Some(offset);
            self.unread = rest.to_vec();
        }
        let Some(sent) = &mut self.sent else { return Ok(None) };
        while let Some((offset, rest)) = resumable::read_offset(&self.unread) {
            kept.confirm(offset)?;
            self.unread = rest.to_vec();
        }
        // If the connection has just failed, the next read says so, and the input is not lost.
        *sent += write(&self.to_runner, kept.after(*sent)?).unwrap_or(0) as u64;
        Ok(greeted_with)
    }

    pub(super) fn awaited(&self, kept: &Kept) -> Vec<PollFd<'_>> {
        let unsent = self.sent.and_then(|sent| kept.after(sent).ok()).unwrap_or_default();
        let mut awaited = vec![PollFd::new(&self.from_runner, PollFlags::IN)];
        awaited.extend((!unsent.is_empty()).then(|| PollFd::new(&self.to_runner, PollFlags::OUT)));
        awaited
    }
}
