//! The files of `/etc` by which accounts and hosts have their names in the cell.

use std::net::{IpAddr, Ipv4Addr};

use ringwall_policy::{Destination, Policy};

use crate::paths::HOME;

pub const PASSWD: &str = "/etc/passwd";
pub const GROUP: &str = "/etc/group";
pub const HOSTS: &str = "/etc/hosts";
pub const RESOLVER: &str = "/etc/resolv.conf";

pub const HOSTNAME: &str = "ringwall";

/// Port 53 of any address is the cell's DNS. This one stays harmless if the rules are ever lost.
pub const CELL_RESOLVER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 53));

/// Lists the names that lead to the cell's loopback: its own, and those of the copies of services.
pub fn loopback_names(policy: &Policy) -> Vec<String> {
    let copies = policy.services.iter().filter_map(|service| match service.to {
        Destination::Compose(_) => Some(service.name.to_string()),
        _ => None,
    });
    let mut names: Vec<_> = copies.chain([HOSTNAME.to_owned()]).collect();
    names.sort();
    names.dedup();
    names
}

pub fn hosts(loopback_names: &[String]) -> String {
    let named: String = loopback_names.iter().map(|name| format!("127.0.0.1\t{name}\n")).collect();
    format!("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{named}")
}

pub fn resolver() -> String {
    format!("nameserver {CELL_RESOLVER}\n")
}

/// Adds the agent to an image's file. Some programs, such as ssh, will not run for a uid with no name.
pub fn passwd(of_image: Option<Vec<u8>>, (uid, gid): (u32, u32)) -> String {
    with_entry(of_image, &format!("agent:x:{uid}:{gid}::{HOME}:/bin/sh"))
}

pub fn group(of_image: Option<Vec<u8>>, gid: u32) -> String {
    with_entry(of_image, &format!("agent:x:{gid}:"))
}

/// Returns an account file with `entry` in place of any line that has its name or its id.
fn with_entry(file: Option<Vec<u8>>, entry: &str) -> String {
    let file = file.unwrap_or_default();
    let shares = |line: &str, field| line.split(':').nth(field) == entry.split(':').nth(field);
    let text = String::from_utf8_lossy(&file);
    let others = text.lines().filter(|line| !shares(line, 0) && !shares(line, 2));
    others.chain([entry]).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_replaces_an_account_with_its_id_or_name() {
        let image = b"root:x:0:\ndialout:x:20:\nagent:x:7:\nstaff:x:50:".to_vec();
        assert_eq!(with_entry(Some(image), "agent:x:20:"), "root:x:0:\nstaff:x:50:\nagent:x:20:\n");
        assert_eq!(with_entry(None, "agent:x:20:"), "agent:x:20:\n");
    }
}
