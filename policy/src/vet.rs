//! Which addresses an allowed name may lead to.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::{Permit, Policy, Route};

/// No setting opens these.
static NEVER: LazyLock<Vec<(IpNet, &str)>> = LazyLock::new(|| {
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

/// The rest of IANA's special-purpose registries. `private_ranges` can open these.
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
        // All that is outside 2000::/3, then the holes in it.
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

/// An address at which a [`Permit`] may be dialled.
///
/// Only [`Policy::vet`] makes one:
///
/// ```
/// # use ringwall_policy::*;
/// fn vetted(policy: &Policy, permit: &Permit, address: std::net::SocketAddr) -> Option<VettedAddr> {
///     policy.vet(permit, address.ip(), &[]).ok()
/// }
/// ```
///
/// Other code cannot wrap an address of its own:
///
/// ```compile_fail,E0423
/// # use ringwall_policy::*;
/// fn vetted(policy: &Policy, permit: &Permit, address: std::net::SocketAddr) -> Option<VettedAddr> {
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
    /// A stable code for the audit log.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Private(_) => "private-address",
            Self::Never(..) => "forbidden-address",
        }
    }
}

impl Policy {
    /// Checks an address that the permit's name resolved to. `nearby` holds the proxy's own
    /// addresses and the engine's gateway.
    pub fn vet(&self, permit: &Permit, ip: IpAddr, nearby: &[IpAddr]) -> Result<VettedAddr, Unfit> {
        if let Some(what) = never(IpNet::from(ip)) {
            return Err(Unfit::Never(ip, what));
        }
        if nearby.contains(&ip) {
            return Err(Unfit::Never(ip, "the proxy itself or its gateway to the host"));
        }
        if let Route::Service(service) = permit.route()
            && let crate::Destination::Sibling(_, port) = service.to
        {
            // A sibling container has a private address by nature.
            return Ok(VettedAddr(SocketAddr::new(ip, port)));
        }
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&ip));
        if is_in(&NOT_PUBLIC) && !is_in(&self.network.private_ranges) {
            return Err(Unfit::Private(ip));
        }
        Ok(VettedAddr(SocketAddr::new(ip, permit.target().port)))
    }
}

/// What `range` is, if no address in it can ever be dialled.
pub(crate) fn never(range: IpNet) -> Option<&'static str> {
    NEVER.iter().find(|(never, _)| never.contains(&range)).map(|&(_, what)| what)
}
