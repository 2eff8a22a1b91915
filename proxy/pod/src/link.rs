//! Moves a link to another namespace, with its addresses, routes, rules and permanent neighbours.
//!
//! The kernel forgets all of those in a move. So its own descriptions are read first and given back
//! afterwards, which also carries over what a network plugin set and this code has never heard of. Of two
//! attributes of one kind the kernel takes the last, so one is changed by appending another.

use std::io;
use std::net::IpAddr;

use anyhow::{Context, Result};
use ringwall_confine::links;
use ringwall_confine::netlink::{Netlink, attribute, find};

use crate::guard::Link;

const LOOPBACK: u32 = 1;

/// A `struct ifaddrmsg` has this length. The headers of routes, rules and neighbours have the other.
const ADDRESS_HEADER: usize = 8;
const HEADER: usize = 12;

/// The headers of an address and of a neighbour have the link's index here.
const INDEX: std::ops::Range<usize> = 4..8;

// These values are from linux/fib_rules.h, linux/if_addr.h and linux/rtnetlink.h.
const FRA_PRIORITY: u16 = 6;
const IFA_FLAGS: u16 = 8;
const IFA_F_NODAD: u32 = 0x02;
const IFA_F_NOPREFIXROUTE: u32 = 0x200;
const RTA_VIA: u16 = 18;
const RTNH_F_ONLINK: u32 = 4;

/// Holds the kernel's descriptions of all that belongs to one link.
pub(crate) struct LinkSettings<'a> {
    link: &'a Link,
    addresses: Vec<Vec<u8>>,
    routes: Vec<Vec<u8>>,
    rules: Vec<Vec<u8>>,
    neighbours: Vec<Vec<u8>>,
}

/// Lists the addresses of all links.
pub(crate) fn addresses(kernel: &Netlink) -> io::Result<Vec<IpAddr>> {
    let address = |message: &Vec<u8>| {
        let attributes = &message[ADDRESS_HEADER..];
        let bytes = find(attributes, libc::IFA_LOCAL).or(find(attributes, libc::IFA_ADDRESS))?;
        let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
        v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
    };
    Ok(dump(kernel, libc::RTM_GETADDR, ADDRESS_HEADER)?.iter().filter_map(address).collect())
}

impl<'a> LinkSettings<'a> {
    pub(crate) fn read(kernel: &Netlink, link: &'a Link) -> io::Result<LinkSettings<'a>> {
        let index = link.index.to_ne_bytes();
        let mut addresses = dump(kernel, libc::RTM_GETADDR, ADDRESS_HEADER)?;
        addresses.retain(|address| address[INDEX] == index);

        let mut routes = dump(kernel, libc::RTM_GETROUTE, HEADER)?;
        // The kernel fills its local table by itself. A route with no link may be one that forbids.
        routes.retain(|route| {
            route[4] != libc::RT_TABLE_LOCAL
                && find(&route[HEADER..], libc::RTA_OIF).is_none_or(|own| own == index)
        });
        // A gateway must be in reach before a route can name it.
        routes.sort_by_key(|route| {
            [libc::RTA_GATEWAY, RTA_VIA].iter().any(|&kind| find(&route[HEADER..], kind).is_some())
        });

        let mut neighbours = dump(kernel, libc::RTM_GETNEIGH, HEADER)?;
        neighbours.retain(|neighbour| {
            let state = u16::from_ne_bytes([neighbour[8], neighbour[9]]);
            neighbour[INDEX] == index && state & libc::NUD_PERMANENT != 0
        });
        let rules = dump(kernel, libc::RTM_GETRULE, HEADER)?;
        Ok(LinkSettings { link, addresses, routes, rules, neighbours })
    }

    /// Moves the link to this process's namespace, from the one in which `there` was opened.
    pub(crate) fn bring_here(self, there: &Netlink) -> Result<()> {
        let here = attribute(libc::IFLA_NET_NS_PID, &std::process::id().to_ne_bytes())?;
        there.request(libc::RTM_SETLINK, 0, &[&link_header(self.link.index, 0), &here])?;
        let moved = links::list()?.into_iter().find(|link| link.name == self.link.name);
        let index = moved.context("the link did not arrive")?.index;
        let kernel = Netlink::route()?;
        for index in [LOOPBACK, index] {
            kernel.request(libc::RTM_SETLINK, 0, &[&link_header(index, libc::IFF_UP as u32)])?;
        }

        // A new namespace has the usual rules, and a link that comes up gets a link-local address.
        let add = |what: &str, kind, parts: &[&[u8]]| match kernel.request(
            kind,
            libc::NLM_F_CREATE | libc::NLM_F_EXCL,
            parts,
        ) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            added => added.map(drop).with_context(|| format!("cannot copy {what}")),
        };
        let index = index.to_ne_bytes();
        // Some plugins delete the route that an address brings, so only those that were there are made.
        let flags = attribute(IFA_FLAGS, &(IFA_F_NODAD | IFA_F_NOPREFIXROUTE).to_ne_bytes())?;
        for mut address in self.addresses {
            address[INDEX].copy_from_slice(&index);
            add("an address", libc::RTM_NEWADDR, &[&address, &flags])?;
        }
        for mut route in self.routes {
            // Its other flags tell of the link's state, and may not be given.
            let flags = u32::from_ne_bytes([route[8], route[9], route[10], route[11]]);
            route[8..HEADER].copy_from_slice(&(flags & RTNH_F_ONLINK).to_ne_bytes());
            let link =
                find(&route[HEADER..], libc::RTA_OIF).map(|_| attribute(libc::RTA_OIF, &index));
            add("a route", libc::RTM_NEWROUTE, &[&route, &link.transpose()?.unwrap_or_default()])?;
        }
        for rule in self.rules {
            // The kernel leaves a priority of 0 out, and would choose another for a rule with none.
            let priority = find(&rule[HEADER..], FRA_PRIORITY).unwrap_or(&[0; 4]);
            add("a rule", libc::RTM_NEWRULE, &[&rule, &attribute(FRA_PRIORITY, priority)?])?;
        }
        for mut neighbour in self.neighbours {
            neighbour[INDEX].copy_from_slice(&index);
            add("a neighbour", libc::RTM_NEWNEIGH, &[&neighbour])?;
        }
        Ok(())
    }
}

/// Gives the kernel's descriptions of one kind, for IPv4 and IPv6. Each starts with its family.
fn dump(kernel: &Netlink, kind: u16, header: usize) -> io::Result<Vec<Vec<u8>>> {
    let messages = kernel.request(kind, libc::NLM_F_DUMP, &[&[0; HEADER][..header]])?;
    let is_ip = |message: &Vec<u8>| {
        message.len() >= header && [libc::AF_INET, libc::AF_INET6].contains(&message[0].into())
    };
    Ok(messages.into_iter().map(|message| message.payload).filter(is_ip).collect())
}

/// Encodes a `struct ifinfomsg` that sets `flags` and leaves the others alone.
fn link_header(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}
