//! Describes where a client addressed its connection, before any of its bytes are read.

use std::net::Ipv4Addr;

use ringwall_policy::{HostName, Protocol, Target};

/// The client believed that it was connecting to this address. The proxy never dials it.
#[derive(Clone, Debug)]
pub(crate) struct OriginalDestination {
    /// The cell's DNS gave the address to this name, or the client put this name in a CONNECT.
    pub(crate) name: Option<HostName>,
    pub(crate) ip: Ipv4Addr,
    pub(crate) port: u16,
}

impl OriginalDestination {
    /// Returns the target that a connection in `protocol` has, if the address has a name.
    pub(crate) fn target(&self, protocol: Protocol) -> Option<Target> {
        Some(Target { host: self.name.clone()?, port: self.port, protocol })
    }
}
