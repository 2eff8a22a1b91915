//! Gives the cell its address and its routes.
//!
//! Without a route, `connect` fails before the rules see a packet. So the cell gets default routes,
//! to links that lead nowhere.

use std::io;
use std::net::Ipv4Addr;

use ringwall_confine::links;
use ringwall_confine::netlink::{Netlink, attribute};
use tracing::{debug, warn};

const LOOPBACK: u32 = 1;
const BRIDGE: &str = "cell0";
const CREATE: i32 = libc::NLM_F_CREATE | libc::NLM_F_REPLACE;

// These values are from linux/if_link.h.
const IFLA_BR_MCAST_SNOOPING: u16 = 23;
const IFLA_INET6_ADDR_GEN_MODE: u16 = 8;
const IN6_ADDR_GEN_MODE_NONE: u8 = 1;

pub(crate) fn set_up(address: Ipv4Addr) -> io::Result<()> {
    let kernel = Netlink::route()?;
    bring_up(&kernel, LOOPBACK)?;
    let bridge = add_bridge(&kernel)
        .inspect_err(|error| warn!("the cell has only loopback; some programs will think that they are offline: {error}"))
        .ok();
    add_address(&kernel, bridge.unwrap_or(LOOPBACK), address)?;
    // The IPv4 route goes through loopback, which a kernel without bridges has too.
    let source = attribute(libc::RTA_PREFSRC, &address.octets())?;
    add_default_route(&kernel, libc::AF_INET, LOOPBACK, &source)?;
    // This route only lets the rules count IPv6. Without it, IPv6 fails as unreachable.
    if let Some(Err(error)) =
        bridge.map(|bridge| add_default_route(&kernel, libc::AF_INET6, bridge, &[]))
    {
        debug!("the cell has no IPv6: {error}");
    }
    Ok(())
}

/// Adds a bridge with no ports, because some programs take a machine with only loopback to be
/// offline. A dummy link would do as well, but more kernels have bridges.
fn add_bridge(kernel: &Netlink) -> io::Result<u32> {
    // With snooping or a link-local address, the kernel itself would send packets to be rejected.
    let no_snooping = attribute(IFLA_BR_MCAST_SNOOPING, &[0])?;
    let info = [
        attribute(libc::IFLA_INFO_KIND, b"bridge")?,
        attribute(libc::IFLA_INFO_DATA, &no_snooping)?,
    ];
    let name = attribute(libc::IFLA_IFNAME, BRIDGE.as_bytes())?;
    let info = attribute(libc::IFLA_LINKINFO, &info.concat())?;
    kernel.request(libc::RTM_NEWLINK, libc::NLM_F_CREATE, &[&link(0, 0), &name, &info])?;
    let bridge = links::list()?.into_iter().find(|link| link.name == BRIDGE);
    let index = bridge.ok_or(io::ErrorKind::NotFound)?.index;

    let no_address = attribute(IFLA_INET6_ADDR_GEN_MODE, &[IN6_ADDR_GEN_MODE_NONE])?;
    let ipv6 = attribute(libc::IFLA_AF_SPEC, &attribute(libc::AF_INET6 as u16, &no_address)?)?;
    if let Err(error) = kernel.request(libc::RTM_SETLINK, 0, &[&link(index, 0), &ipv6]) {
        debug!("the cell has no IPv6: {error}");
    }
    bring_up(kernel, index)?;
    Ok(index)
}

fn bring_up(kernel: &Netlink, index: u32) -> io::Result<()> {
    kernel.request(libc::RTM_SETLINK, 0, &[&link(index, libc::IFF_UP as u32)]).map(drop)
}

/// Encodes a `struct ifinfomsg` that sets `flags` and leaves the others alone.
fn link(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

fn add_address(kernel: &Netlink, index: u32, address: Ipv4Addr) -> io::Result<()> {
    // A `struct ifaddrmsg` holds the family, prefix length, flags and scope, then the link's index.
    let header = [libc::AF_INET as u8, 32, 0, libc::RT_SCOPE_UNIVERSE];
    let address = attribute(libc::IFA_LOCAL, &address.octets())?;
    kernel.request(libc::RTM_NEWADDR, CREATE, &[&header, &index.to_ne_bytes(), &address]).map(drop)
}

fn add_default_route(
    kernel: &Netlink,
    family: i32,
    index: u32,
    attributes: &[u8],
) -> io::Result<()> {
    // A `struct rtmsg` holds the family, two prefix lengths and the TOS; then the table, origin,
    // scope and type; then the flags.
    let header = [
        [family as u8, 0, 0, 0],
        [libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, libc::RT_SCOPE_LINK, libc::RTN_UNICAST],
        [0; 4],
    ];
    let link = attribute(libc::RTA_OIF, &index.to_ne_bytes())?;
    kernel
        .request(libc::RTM_NEWROUTE, CREATE, &[header.as_flattened(), &link, attributes])
        .map(drop)
}
