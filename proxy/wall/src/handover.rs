//! The messages on the Unix socket between the wall and the proxy.
//!
//! The wall speaks first, with an [`Answer`] that holds [`VERSION`] and three listeners: for TCP,
//! for DNS over UDP and for DNS over TCP, in that order. After that the proxy sends a [`Request`]
//! and the wall answers it. On the wire, an answer is an error number (0 for success), a value,
//! and any sockets as `SCM_RIGHTS`.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// The version of these messages.
pub const VERSION: u64 = 1;

/// Each side answers at once, so this time passes only when the other side is frozen.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// No answer carries more sockets than the first one.
const MAX_SOCKETS: usize = 3;

/// What a proxy can ask of the wall.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// Asks for listeners on this port of the cell's loopback addresses.
    ListenLocal(u16),
    /// Asks the wall to close its copies of the listeners on this port.
    ReleaseLocal(u16),
    /// Asks how many packets were rejected since this was last asked.
    TakeRejected,
}

impl Request {
    /// Encodes the request as a letter and a port.
    pub fn to_bytes(self) -> [u8; 3] {
        let (letter, port) = match self {
            Self::ListenLocal(port) => (b'L', port),
            Self::ReleaseLocal(port) => (b'R', port),
            Self::TakeRejected => (b'T', 0),
        };
        let [high, low] = port.to_be_bytes();
        [letter, high, low]
    }

    pub(crate) fn read(mut stream: &UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 3];
        stream.read_exact(&mut bytes)?;
        let [letter, port @ ..] = bytes;
        match letter {
            b'L' => Ok(Self::ListenLocal(u16::from_be_bytes(port))),
            b'R' => Ok(Self::ReleaseLocal(u16::from_be_bytes(port))),
            b'T' => Ok(Self::TakeRejected),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// What the wall sends on success.
#[derive(Debug)]
pub struct Answer {
    pub value: u64,
    pub sockets: Vec<OwnedFd>,
}

impl Answer {
    /// Reads one answer, or the error that the wall sent in its place.
    ///
    /// The wall sends an answer in one call, so it arrives whole.
    pub fn read(stream: impl AsFd) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let mut fields = [[0; 8]; 2];
        let mut parts = [IoSliceMut::new(fields.as_flattened_mut())];
        let received = recvmsg(stream, &mut parts, &mut rights, RecvFlags::CMSG_CLOEXEC)?;
        if received.bytes != size_of_val(&fields) {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the wall has ended"));
        }
        let mut sockets = Vec::new();
        for message in rights.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                sockets.extend(received);
            }
        }
        match i64::from_be_bytes(fields[0]) {
            0 => Ok(Self { value: u64::from_be_bytes(fields[1]), sockets }),
            errno => Err(io::Error::from_raw_os_error(errno as i32)),
        }
    }
}

pub(crate) fn send_answer(
    proxy: &UnixStream,
    value: u64,
    sockets: &[BorrowedFd],
) -> io::Result<()> {
    send(proxy, 0, value, sockets)
}

pub(crate) fn send_error(proxy: &UnixStream, error: &io::Error) -> io::Result<()> {
    send(proxy, error.raw_os_error().unwrap_or(libc::EIO).into(), 0, &[])
}

fn send(proxy: &UnixStream, errno: i64, value: u64, sockets: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(sockets));
    let fields = [errno.to_be_bytes(), value.to_be_bytes()];
    sendmsg(proxy, &[IoSlice::new(fields.as_flattened())], &mut rights, SendFlags::NOSIGNAL)?;
    Ok(())
}
