//! Finds the addresses that lead to the proxy itself or to the machine. No rule opens them.

use std::net::{AddrParseError, IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io};

use if_addrs::{IfAddr, get_if_addrs};
use ipnet::IpNet;

use crate::lock::lock;

/// The addresses are found again this often, since the engine may join the running proxy to another
/// network.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// In a container's hosts file, an engine gives its host's address these names.
const NAMES_OF_HOST: [&str; 2] = ["host.docker.internal", "host.containers.internal"];

/// Each use of the flag `--never` gives one of these.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NeverAddress {
    Gateway,
    Address(IpAddr),
}

impl FromStr for NeverAddress {
    type Err = AddrParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "gateway" { Ok(Self::Gateway) } else { text.parse().map(Self::Address) }
    }
}

pub(crate) struct NearbyAddresses {
    never: Vec<NeverAddress>,
    known: Mutex<Option<(Instant, Arc<[IpAddr]>)>>,
}

impl NearbyAddresses {
    pub(crate) fn new(never: Vec<NeverAddress>) -> Self {
        Self { never, known: Mutex::default() }
    }

    pub(super) fn addresses(&self) -> io::Result<Arc<[IpAddr]>> {
        let mut known = lock(&self.known);
        match &*known {
            Some((found_at, addresses)) if found_at.elapsed() < REFRESH_INTERVAL => {
                Ok(addresses.clone())
            }
            _ => Ok(known.insert((Instant::now(), self.find()?.into())).1.clone()),
        }
    }

    fn find(&self) -> io::Result<Vec<IpAddr>> {
        let interfaces = get_if_addrs()?;
        let mut addresses: Vec<_> = interfaces.iter().map(if_addrs::Interface::ip).collect();
        for never in &self.never {
            match never {
                NeverAddress::Address(ip) => addresses.push(*ip),
                NeverAddress::Gateway => {
                    addresses.extend(gateways(&fs::read_to_string("/proc/net/route")?));
                    addresses
                        .extend(of_host(&fs::read_to_string("/etc/hosts").unwrap_or_default()));
                    // An internal network has no route through its gateway, but the machine is
                    // still there, by default at the network's first address.
                    addresses.extend(
                        interfaces.iter().filter_map(|interface| first_address(&interface.addr)),
                    );
                }
            }
        }
        Ok(addresses)
    }
}

fn first_address(own: &IfAddr) -> Option<IpAddr> {
    let prefix = match own {
        IfAddr::V4(own) => own.prefixlen,
        IfAddr::V6(own) => own.prefixlen,
    };
    let network = IpNet::new(own.ip(), prefix).ok()?;
    network.hosts().find(|&ip| ip != network.network())
}

/// Reads the addresses of the engine's host from a hosts file.
fn of_host(hosts: &str) -> impl Iterator<Item = IpAddr> {
    hosts.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        words.next()?.parse().ok().filter(|_| words.any(|name| NAMES_OF_HOST.contains(&name)))
    })
}

/// Reads the gateways from the third column of the kernel's routing table, where an address is a
/// number in the machine's byte order.
fn gateways(table: &str) -> impl Iterator<Item = IpAddr> {
    let numbers = table
        .lines()
        .filter_map(|line| u32::from_str_radix(line.split_whitespace().nth(2)?, 16).ok());
    numbers.filter(|&number| number != 0).map(|number| Ipv4Addr::from(number.to_ne_bytes()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engines_address_for_its_host_is_read_from_the_hosts_file() {
        let hosts = "10.89.0.7\tdatabase\n192.168.65.254\thost.docker.internal\n\
                     fd07::254 other host.containers.internal\n# 10.0.0.1 host.docker.internal\n";
        let found: Vec<_> = of_host(hosts).map(|address| address.to_string()).collect();
        assert_eq!(found, ["192.168.65.254", "fd07::254"]);
    }

    #[test]
    fn gateways_are_read_from_the_routing_table() {
        let gateway = u32::from_ne_bytes([172, 17, 0, 1]);
        let table = format!(
            "Iface\tDestination\tGateway \tFlags\neth0\t00000000\t{gateway:08X}\t0003\neth0\t000011AC\t00000000\t0001\n"
        );
        assert_eq!(gateways(&table).collect::<Vec<_>>(), [IpAddr::from([172, 17, 0, 1])]);
    }
}
