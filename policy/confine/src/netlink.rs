//! Makes blocking requests to the kernel over netlink.
//!
//! Messages stay bytes, and callers pick out the attributes that they need. A parser of every
//! attribute fails when a newer kernel lengthens one that nobody asked about.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkBuffer, NlasIterator,
};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER_LENGTH: usize = size_of::<libc::nlmsghdr>();

/// Holds a netlink socket that is connected to the kernel.
pub struct Netlink(OwnedFd);

/// Holds one message from the kernel, without its netlink header.
pub struct Message {
    pub kind: u16,
    pub payload: Vec<u8>,
}

impl Netlink {
    /// Opens a socket for links, addresses and routes.
    pub fn route() -> io::Result<Self> {
        // `NETLINK_ROUTE` is protocol 0, which rustix writes as `None`.
        Self::open(None)
    }

    /// Opens a socket for netfilter.
    pub fn netfilter() -> io::Result<Self> {
        Self::open(Some(net::netlink::NETFILTER))
    }

    fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, protocol)?;
        // Port 0 asks `bind` for any free port, and names the kernel to `connect`. Once connected,
        // the socket takes messages from the kernel alone.
        let port_zero = SocketAddrNetlink::new(0, 0);
        net::bind(&socket, &port_zero)?;
        net::connect(&socket, &port_zero)?;
        Ok(Self(socket))
    }

    /// Sends one request, and collects the answers up to the kernel's acknowledgement.
    pub fn request(&self, kind: u16, flags: i32, parts: &[&[u8]]) -> io::Result<Vec<Message>> {
        let payload = parts.concat();
        let length = (HEADER_LENGTH + payload.len()) as u32;
        let flags = flags as u16 | NLM_F_REQUEST | NLM_F_ACK;
        let sequence_and_port = [0; 8];
        let request: [&[u8]; 5] = [
            &length.to_ne_bytes(),
            &kind.to_ne_bytes(),
            &flags.to_ne_bytes(),
            &sequence_and_port,
            &payload,
        ];
        net::send(&self.0, &request.concat(), SendFlags::empty())?;

        let mut answers = Vec::new();
        loop {
            for message in self.receive()? {
                if ![libc::NLMSG_ERROR, libc::NLMSG_DONE].contains(&message.kind.into()) {
                    answers.push(message);
                    continue;
                }
                return match message.payload.first_chunk().map(|code| i32::from_ne_bytes(*code)) {
                    None | Some(0) => Ok(answers),
                    Some(code) => Err(io::Error::from_raw_os_error(-code)),
                };
            }
        }
    }

    /// Waits for one datagram, and gives the messages in it.
    pub fn receive(&self) -> io::Result<Vec<Message>> {
        // With these flags the kernel tells the datagram's whole length, and leaves it queued.
        let (_, length) = net::recv(&self.0, &mut [0_u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC)?;
        let mut datagram = vec![0; length];
        let (length, _) = net::recv(&self.0, &mut datagram[..], RecvFlags::empty())?;
        let mut rest = &datagram[..length];
        let mut messages = Vec::new();
        while !rest.is_empty() {
            let message = NetlinkBuffer::new(rest).map_err(io::Error::other)?;
            if message.flags() & NLM_F_DUMP_INTR != 0 {
                return Err(io::Error::other("the kernel's list changed while it was read"));
            }
            messages
                .push(Message { kind: message.message_type(), payload: message.payload().into() });
            rest = rest.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        }
        Ok(messages)
    }
}

impl AsFd for Netlink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Encodes one attribute. Its value may be further attributes.
pub fn attribute(kind: u16, value: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    [DefaultNla::new(kind, value.into())].emit(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

/// Gives the value of the first attribute of this kind.
pub fn find(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    let found =
        NlasIterator::new(attributes).ok()?.find(|attribute| attribute.kind_bare() == kind)?;
    Some(found.value())
}
