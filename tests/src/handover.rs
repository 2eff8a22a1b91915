//! Plays the proxy's end of the wall's socket. It shares no code with the proxy, so that it checks
//! the format on the wire.

use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::{Cell, PATIENCE, wait_for};

pub struct WallPeer {
    pub tcp: TcpListener,
    pub dns_udp: UdpSocket,
    pub dns_tcp: TcpListener,
    stream: UnixStream,
}

impl WallPeer {
    /// Waits until the wall hands over its listeners.
    pub fn wait_for(cell: &Cell) -> Self {
        wait_for("the wall's listeners", || Self::connect(cell).ok())
    }

    pub fn connect(cell: &Cell) -> io::Result<Self> {
        let stream = UnixStream::connect(cell.path("wall/wall.sock"))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let [tcp, dns_udp, dns_tcp] = answer(&stream)?.1.try_into().unwrap();
        let peer =
            Self { tcp: tcp.into(), dns_udp: dns_udp.into(), dns_tcp: dns_tcp.into(), stream };
        peer.dns_udp.set_read_timeout(Some(PATIENCE))?;
        Ok(peer)
    }

    /// Sends `L` (listen), `R` (release) or `T` (take the count), and gives the value and sockets.
    pub fn ask(&self, code: u8, port: u16) -> io::Result<(u64, Vec<OwnedFd>)> {
        let [high, low] = port.to_be_bytes();
        (&self.stream).write_all(&[code, high, low])?;
        answer(&self.stream)
    }
}

fn answer(stream: &UnixStream) -> io::Result<(u64, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let mut errno = [0; 8];
    let mut value = [0; 8];
    let mut fields = [IoSliceMut::new(&mut errno), IoSliceMut::new(&mut value)];
    if recvmsg(stream, &mut fields, &mut rights, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let sockets = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(sockets)) => sockets.collect(),
        _ => Vec::new(),
    };
    match i64::from_be_bytes(errno) {
        0 => Ok((u64::from_be_bytes(value), sockets)),
        errno => Err(io::Error::from_raw_os_error(errno.try_into().unwrap())),
    }
}
