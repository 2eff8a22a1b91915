//! Counts the packets that the rules reject.
//!
//! Reading an nftables counter needs `CAP_NET_ADMIN`, which the wall gives up. An nflog socket
//! needs it only to subscribe, and the kernel numbers its messages, so those lost to a full buffer
//! are counted when the next one arrives.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use ringwall_confine::netlink::{Netlink, attribute, find};

/// The rules report to this nflog group. Each network namespace has its own groups.
pub(crate) const LOG_GROUP: u16 = 1;

const CONFIGURE: u16 = (libc::NFNL_SUBSYS_ULOG << 8 | libc::NFULNL_MSG_CONFIG) as u16;

/// This is the length of a `struct nfgenmsg`, which holds a family, a version and a group.
const HEADER_LENGTH: usize = 4;

/// A subscription to the kernel's reports of rejected packets.
pub(crate) struct RejectedPackets {
    kernel: Netlink,
    /// The next report has this number, unless some are lost.
    next_number: u32,
    untaken: u64,
}

impl RejectedPackets {
    pub(crate) fn subscribe() -> io::Result<Self> {
        let kernel = Netlink::netfilter()?;
        let [high, low] = LOG_GROUP.to_be_bytes();
        let header: [u8; HEADER_LENGTH] = [libc::AF_UNSPEC as u8, 0, high, low];
        let set = |kind: i32, value: &[u8]| attribute(kind as u16, value);
        let settings = [
            set(libc::NFULA_CFG_CMD, &[libc::NFULNL_CFG_CMD_BIND as u8])?,
            // No byte of a packet is copied, so the wall parses nothing that the agent wrote.
            set(libc::NFULA_CFG_MODE, &[0, 0, 0, 0, libc::NFULNL_COPY_META as u8, 0])?,
            set(libc::NFULA_CFG_FLAGS, &(libc::NFULNL_CFG_F_SEQ as u16).to_be_bytes())?,
        ];
        // The kernel sends a batch when it is full, or after a second.
        kernel.request(CONFIGURE, 0, &[&header, &settings.concat()])?;
        Ok(Self { kernel, next_number: 0, untaken: 0 })
    }

    /// Reads one batch of reports. Call this when the socket is readable.
    pub(crate) fn read(&mut self) -> io::Result<()> {
        let messages = match self.kernel.receive() {
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => return Ok(()),
            result => result?,
        };
        for number in messages.iter().filter_map(|message| number_of(&message.payload)) {
            let next = number.wrapping_add(1);
            self.untaken += u64::from(next.wrapping_sub(self.next_number));
            self.next_number = next;
        }
        Ok(())
    }

    /// Gives the number of packets that were rejected since the last call.
    pub(crate) fn take(&mut self) -> u64 {
        std::mem::take(&mut self.untaken)
    }
}

impl AsFd for RejectedPackets {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.kernel.as_fd()
    }
}

fn number_of(payload: &[u8]) -> Option<u32> {
    let number = find(payload.get(HEADER_LENGTH..)?, libc::NFULA_SEQ as u16)?;
    Some(u32::from_be_bytes(number.try_into().ok()?))
}
