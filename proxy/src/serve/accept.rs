//! Accepts the cell's connections, up to a limit, and finds where each was going.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Mutex;

use tokio::net::{TcpListener, TcpStream};

use crate::admission::{DecisionKind, DecisionLog, Subject};
use crate::connection::Router;
use crate::dns::SyntheticAddresses;
use crate::lock::lock;
use crate::quota::SlotPool;
use crate::socket;
use crate::wire::destination::OriginalDestination;

pub(super) struct Acceptor {
    pub(super) router: Router,
    pub(super) addresses: &'static Mutex<SyntheticAddresses>,
    pub(super) connection_slots: &'static SlotPool,
    pub(super) decisions: &'static DecisionLog,
}

impl Acceptor {
    /// Serves the connections that the wall redirects.
    pub(super) async fn serve_redirected(&'static self, listener: TcpListener) {
        loop {
            let stream = socket::accept(&listener).await;
            // A connection that was not redirected came straight to this listener.
            let original = rustix::net::sockopt::ip_original_dst(&stream)
                .unwrap_or(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
            let ip = *original.ip();
            let port = original.port();
            let name = lock(self.addresses).name_at(ip);
            self.start(stream, OriginalDestination { name, ip, port });
        }
    }

    /// Serves the service at this port of the cell's loopback.
    pub(super) async fn serve_local(&'static self, listener: TcpListener, port: u16) {
        loop {
            let stream = socket::accept(&listener).await;
            let name = "localhost".parse().ok();
            self.start(stream, OriginalDestination { name, ip: Ipv4Addr::LOCALHOST, port });
        }
    }

    fn start(&'static self, stream: TcpStream, destination: OriginalDestination) {
        match self.connection_slots.take() {
            Ok(slot) => drop(tokio::spawn(self.router.serve(stream, destination, slot))),
            Err(no_slot) => {
                self.decisions.refuse(Subject::unnamed(DecisionKind::Tcp, &destination), no_slot);
                socket::reset(stream);
            }
        }
    }
}
