//! This module decides which addresses an allowed name may lead to. No other module can make a
//! vetted address.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::decide::{Permit, Route};
use crate::index::Index;
use crate::rules::Destination;

/// No setting opens these ranges.
static FORBIDDEN: LazyLock<Vec<(IpNet, &str)>> = LazyLock::new(|| {
    let ranges = [
        ("0.0.0.0/8", "an address of this machine"),
        ("127.0.0.0/8", "a loopback address"),
        ("169.254.0.0/16", "a link-local address"),
        ("224.0.0.0/4", "a multicast address"),
        ("255.255.255.255/32", "the broadcast address"),
        ("100.100.100.200/32", "a cloud's metadata address"),
        ("168.63.129.16/32", "a cloud's metadata address"),
        ("192.0.0.192/32", "a cloud's metadata address"),
        ("fd00:ec2::/32", "a cloud's metadata address"),
        ("fd20:ce::254/128", "a cloud's metadata address"),
        ("::/127", "a loopback address"),
        ("::/96", "an IPv4 address inside an IPv6 one"),
        ("::ffff:0:0/96", "an IPv4 address inside an IPv6 one"),
        ("::ffff:0:0:0/96", "an IPv4 address inside an IPv6 one"),
        ("64:ff9b::/32", "an IPv4 address inside an IPv6 one"),
        ("2001::/32", "an IPv4 address inside an IPv6 one"),
        ("2002::/16", "an IPv4 address inside an IPv6 one"),
        ("fe80::/10", "a link-local address"),
        ("ff00::/8", "a multicast address"),
    ];
    ranges.map(|(text, what)| (range(text), what)).into()
});

/// These ranges are the rest of IANA's special-purpose registries. `private_ranges` can open them.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = [
        "10.0.0.0/8",
        "100.64.0.0/10",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "240.0.0.0/4",
        // The first three ranges are all that is outside 2000::/3, and the others are holes in it.
        "::/3",
        "4000::/2",
        "8000::/1",
        "2001::/23",
        "2001:db8::/32",
        "3fff::/20",
    ];
    ranges.map(range).into()
});

fn range(text: &str) -> IpNet {
    text.parse().expect("a valid range")
}

/// A [`Permit`] may be dialled at this address.
///
/// Only [`Index::vet`] makes one:
///
/// ```
/// # use ringwall_rules::*;
/// fn vetted(index: &Index, permit: &Permit, address: std::net::SocketAddr) -> Option<VettedAddr> {
///     index.vet(permit, address.ip(), &[]).ok()
/// }
/// ```
///
/// Other code cannot wrap an address of its own:
///
/// ```compile_fail,E0423
/// # use ringwall_rules::*;
/// fn vetted(index: &Index, permit: &Permit, address: std::net::SocketAddr) -> Option<VettedAddr> {
///     Some(VettedAddr(address))
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VettedAddr(SocketAddr);

impl VettedAddr {
    pub fn get(self) -> SocketAddr {
        self.0
    }
}

/// This error says why an address may not be dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error(
        "it resolves to {0}, which is not public; if that is right, add its range to `private_ranges`"
    )]
    Private(IpAddr),
    #[error("it resolves to {0}, which is {1}; not even `private_ranges` opens that")]
    Never(IpAddr, &'static str),
}

impl Unfit {
    /// Returns a stable code for the audit log.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Private(_) => "private-address",
            Self::Never(..) => "forbidden-address",
        }
    }
}

impl Index {
    /// Checks an address that the permit's name resolved to. `nearby` holds the proxy's own
    /// addresses and the engine's gateway.
    pub fn vet(&self, permit: &Permit, ip: IpAddr, nearby: &[IpAddr]) -> Result<VettedAddr, Unfit> {
        if let Some(what) = forbidden_range(IpNet::from(ip)) {
            return Err(Unfit::Never(ip, what));
        }
        if nearby.contains(&ip) {
            return Err(Unfit::Never(ip, "the proxy itself or its gateway to the host"));
        }
        if let Route::Service(service) = permit.route()
            && let Destination::Sibling(_, port) = service.to
        {
            // A sibling container has a private address by nature.
            return Ok(VettedAddr(SocketAddr::new(ip, port)));
        }
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&ip));
        if is_in(&NOT_PUBLIC) && !is_in(&self.rules().private_ranges) {
            return Err(Unfit::Private(ip));
        }
        Ok(VettedAddr(SocketAddr::new(ip, permit.target().port)))
    }
}

/// Describes `range` if no address in it can ever be dialled, as in "a loopback address".
pub fn forbidden_range(range: IpNet) -> Option<&'static str> {
    FORBIDDEN.iter().find(|(forbidden, _)| forbidden.contains(&range)).map(|&(_, what)| what)
}
