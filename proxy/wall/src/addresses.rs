//! The address and the ports that the cell is built with.

use std::net::Ipv4Addr;

/// The address and the ports that belong to the cell itself.
///
/// The caller supplies them, because the policy's crates define them in order to refuse their use,
/// and the wall does not depend on those crates.
#[derive(Clone, Copy, Debug)]
pub struct CellAddresses {
    /// The cell has this address besides loopback.
    pub own: Ipv4Addr,
    /// TCP connections to other machines are redirected to this port of 127.0.0.1.
    pub tcp_port: u16,
    /// DNS questions, over UDP and TCP, are redirected to this port of 127.0.0.1.
    pub dns_port: u16,
}
