//! Describes how an allowed target is reached, and where a connection to it went.

use std::net::SocketAddr;

use ringwall_policy::{Target, VettedAddr};

/// A plan says how to reach what a permit allows. The dialler follows only the plan in an
/// `Admitted`, so a plan that was made anywhere else leads nowhere.
pub(crate) enum Plan {
    Direct(Vec<VettedAddr>),
    Upstream(Box<UpstreamHop>),
    /// The runner's tunnel leads to this port on the machine's loopback.
    MachinePort(u16),
    Canary(SocketAddr),
}

/// A hop leads through the policy's upstream proxy.
pub(crate) struct UpstreamHop {
    /// The upstream proxy has these addresses. The user chose it, so they are not vetted.
    pub(crate) addresses: Vec<SocketAddr>,
    /// The login is a whole header line, or is empty.
    pub(crate) login: String,
    pub(crate) connect_to: ConnectTo,
}

/// The upstream proxy is asked to connect to this.
pub(crate) enum ConnectTo {
    Addresses(Vec<VettedAddr>),
    /// The policy leaves it to the upstream proxy to resolve the name.
    Name(Target),
}

/// A connection went to this place.
#[derive(Clone, Copy)]
pub(crate) enum Dialled {
    Vetted(VettedAddr),
    /// This is the address of the canary, or of an upstream proxy that resolves names itself.
    Trusted(SocketAddr),
    Machine,
}

impl Plan {
    /// Returns the address that will be dialled, if there is no choice.
    pub(crate) fn only_address(&self) -> Option<SocketAddr> {
        match self {
            Self::Direct(addresses) if addresses.len() == 1 => Some(addresses[0].get()),
            _ => None,
        }
    }
}

impl Dialled {
    pub(crate) fn address(self) -> Option<SocketAddr> {
        match self {
            Self::Vetted(address) => Some(address.get()),
            Self::Trusted(address) => Some(address),
            Self::Machine => None,
        }
    }

    /// Returns the address if it was vetted, and so must be vetted again when the policy changes.
    pub(crate) fn vetted(self) -> Option<SocketAddr> {
        self.address().filter(|_| matches!(self, Self::Vetted(_)))
    }
}
