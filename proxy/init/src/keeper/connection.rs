//! Serves one connection from the runner, and holds the frames that the runner has yet to confirm.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use ringwall_protocol::resumable::{Frame, ResumeKey};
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
    /// These bytes are not yet a whole offset.
    unread: Vec<u8>,
    /// All before this offset has been sent. A later connection has none until the runner says where it is.
    sent: Option<u64>,
    /// The connection has yet to show this key.
    key: Option<ResumeKey>,
}

impl Kept {
    pub(super) fn push(&mut self, frame: Frame) {
        self.bytes.extend(frame.to_bytes());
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
    pub(super) fn first() -> io::Result<Connection> {
        Connection::new(io::stdin(), io::stdout(), Some(0))
    }

    pub(super) fn later(stream: &UnixStream, key: ResumeKey) -> io::Result<Connection> {
        Ok(Connection { key: Some(key), ..Connection::new(stream, stream, None)? })
    }

    fn new(
        from_runner: impl AsFd,
        to_runner: impl AsFd,
        sent: Option<u64>,
    ) -> io::Result<Connection> {
        ioctl_fionbio(&from_runner, true)?;
        ioctl_fionbio(&to_runner, true)?;
        Ok(Connection {
            from_runner: from_runner.as_fd().try_clone_to_owned()?,
            to_runner: to_runner.as_fd().try_clone_to_owned()?,
            unread: Vec::new(),
            sent,
            key: None,
        })
    }

    /// Reads and writes what it can without waiting. An error means that the connection is over.
    pub(super) fn exchange(&mut self, kept: &mut Kept) -> io::Result<()> {
        let mut buffer = [0; 256];
        match read(&self.from_runner, &mut buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.unread.extend(&buffer[..length]),
            Err(Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        if let Some(key) = self.key {
            let Some((shown, rest)) = self.unread.split_first_chunk() else { return Ok(()) };
            if *shown != key {
                return Err(ErrorKind::PermissionDenied.into());
            }
            self.unread = rest.to_vec();
            self.key = None;
        }
        while let Some((offset, rest)) = self.unread.split_first_chunk() {
            let offset = u64::from_be_bytes(*offset);
            kept.confirm(offset)?;
            self.sent.get_or_insert(offset);
            self.unread = rest.to_vec();
        }
        let Some(sent) = &mut self.sent else { return Ok(()) };
        match write(&self.to_runner, kept.after(*sent)?) {
            Ok(length) => *sent += length as u64,
            Err(Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) fn awaited(&self, kept: &Kept) -> Vec<PollFd<'_>> {
        let unsent = self.sent.and_then(|sent| kept.after(sent).ok()).unwrap_or_default();
        let mut awaited = vec![PollFd::new(&self.from_runner, PollFlags::IN)];
        awaited.extend((!unsent.is_empty()).then(|| PollFd::new(&self.to_runner, PollFlags::OUT)));
        awaited
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_a_connection_that_has_the_key_can_confirm_a_frame() {
        let confirms = |shown: ResumeKey| {
            let mut kept = Kept::default();
            kept.push(Frame::Ready);
            let (near, mut far) = UnixStream::pair().unwrap();
            far.write_all(&[&shown[..], &(kept.len() as u64).to_be_bytes()].concat()).unwrap();
            let is_served = Connection::later(&near, [7; 16]).unwrap().exchange(&mut kept).is_ok();
            (is_served, kept.is_empty())
        };
        assert_eq!(confirms([7; 16]), (true, true));
        assert_eq!(confirms([8; 16]), (false, false));
    }
}
