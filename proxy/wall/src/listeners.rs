//! The sockets that listen inside the cell. The wall never accepts on them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::addresses::CellAddresses;

/// This many connections can wait while the proxy restarts. The kernel cuts it to `somaxconn`.
const BACKLOG: i32 = 65_535;

/// This many bytes hold a package manager's burst of look-ups. The kernel cuts it to `rmem_max`.
const DNS_BUFFER: usize = 4 << 20;

pub(crate) struct Listeners {
    tcp: OwnedFd,
    dns_udp: UdpSocket,
    dns_tcp: OwnedFd,
    /// These are the listeners of the services named `localhost`, by port.
    local: BTreeMap<u16, Vec<OwnedFd>>,
}

impl Listeners {
    pub(crate) fn bind(addresses: CellAddresses) -> io::Result<Self> {
        let dns_udp = UdpSocket::bind((Ipv4Addr::LOCALHOST, addresses.dns_port))?;
        sockopt::set_socket_recv_buffer_size(&dns_udp, DNS_BUFFER)?;
        Ok(Self {
            tcp: listen(Ipv4Addr::LOCALHOST.into(), addresses.tcp_port)?,
            dns_udp,
            dns_tcp: listen(Ipv4Addr::LOCALHOST.into(), addresses.dns_port)?,
            local: BTreeMap::new(),
        })
    }

    /// Gives the listeners that the rules redirect to, in the order of the hand-over.
    pub(crate) fn captured(&self) -> [BorrowedFd<'_>; 3] {
        [self.tcp.as_fd(), self.dns_udp.as_fd(), self.dns_tcp.as_fd()]
    }

    /// Gives the listeners of a service named `localhost`, and binds them on first use.
    pub(crate) fn local(&mut self, port: u16) -> io::Result<Vec<BorrowedFd<'_>>> {
        let listeners = match self.local.entry(port) {
            Entry::Occupied(kept) => kept.into_mut(),
            Entry::Vacant(free) => {
                let mut bound = vec![listen(Ipv4Addr::LOCALHOST.into(), port)?];
                bound.extend(listen(Ipv6Addr::LOCALHOST.into(), port).ok());
                free.insert(bound)
            }
        };
        Ok(listeners.iter().map(AsFd::as_fd).collect())
    }

    pub(crate) fn release(&mut self, port: u16) {
        self.local.remove(&port);
    }
}

fn listen(ip: IpAddr, port: u16) -> io::Result<OwnedFd> {
    let family = if ip.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &SocketAddr::new(ip, port))?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket)
}
