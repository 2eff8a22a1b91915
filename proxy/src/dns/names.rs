//! Gives each allowed name a synthetic address, which means something only in the cell.
//!
//! A name's address follows from its hash, and is never given to another name, so a raw TCP
//! connection can be judged by its address. The names are kept in a file in the order of their
//! arrival, from which a restarted proxy works out the same addresses.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::FileExt;

use ipnet::Ipv4Net;
use ring::digest::{SHA256, digest};
use ringwall_policy::{HostName, reserved};

use crate::state::StateFolder;

/// A name that comes from a wildcard, from asking or from learning gets its own address only while
/// the table is smaller than this. Later ones share one address. That serves TLS and HTTP as well
/// as any, since they are judged by the name that they carry.
const MAX_LOOSE_NAMES: usize = 16_384;

const RESERVED_OFFSET: u32 = 1;
const SHARED_OFFSET: u32 = 2;
const FIRST_OFFSET: u32 = 3;

pub(crate) struct SyntheticAddresses {
    range: Ipv4Net,
    addresses: HashMap<HostName, Ipv4Addr>,
    names: HashMap<Ipv4Addr, HostName>,
    file: File,
    /// The file's last whole line ends at this offset.
    length: u64,
}

impl SyntheticAddresses {
    pub(crate) fn open(state: &StateFolder, range: Ipv4Net) -> io::Result<Self> {
        let name = format!("names-{}-{}", range.network(), range.prefix_len());
        let text = state.read(&name)?.unwrap_or_default();
        let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .open(state.path().join(name))?;
        let mut table = Self {
            range,
            addresses: HashMap::new(),
            names: HashMap::new(),
            file,
            length: whole.len() as u64,
        };
        for name in whole.lines().filter_map(|line| line.parse::<HostName>().ok()) {
            if table.names.len() < table.capacity() {
                table.insert(&name);
            }
        }
        let page = reserved::ZONE.parse().map_err(io::Error::other)?;
        table.names.insert(table.reserved(), page);
        Ok(table)
    }

    pub(crate) fn name_at(&self, address: Ipv4Addr) -> Option<HostName> {
        self.names.get(&address).cloned()
    }

    /// Returns the one address that all the sandbox's own names have.
    pub(crate) fn reserved(&self) -> Ipv4Addr {
        self.at(RESERVED_OFFSET)
    }

    /// Returns the address of `name`, and gives it one if it has none. Half of the range is kept
    /// for the names that a rule spells out, for which `is_exact` is true.
    pub(super) fn address_of(&mut self, name: &HostName, is_exact: bool) -> io::Result<Ipv4Addr> {
        if let Some(&address) = self.addresses.get(name) {
            return Ok(address);
        }
        if reserved::contains(name) {
            return Ok(self.reserved());
        }
        let room =
            if is_exact { self.capacity() } else { MAX_LOOSE_NAMES.min(self.capacity() / 2) };
        if self.addresses.len() >= room {
            return Ok(self.at(SHARED_OFFSET));
        }
        let line = format!("{name}\n");
        self.file.write_all_at(line.as_bytes(), self.length)?;
        self.length += line.len() as u64;
        Ok(self.insert(name))
    }

    fn insert(&mut self, name: &HostName) -> Ipv4Addr {
        let hash = digest(&SHA256, name.as_str().as_bytes());
        let start =
            hash.as_ref().iter().take(4).fold(0, |number, &byte| number << 8 | usize::from(byte));
        let mut candidates = (0..self.capacity())
            .map(|step| self.at(FIRST_OFFSET + ((start + step) % self.capacity()) as u32));
        let address = candidates
            .find(|address| !self.names.contains_key(address))
            .expect("the table is not full");
        self.names.insert(address, name.clone());
        self.addresses.insert(name.clone(), address);
        address
    }

    /// Returns how many names can have addresses of their own. The range's last address is left
    /// out, like its first.
    fn capacity(&self) -> usize {
        (self.range.hostmask().to_bits() - FIRST_OFFSET) as usize
    }

    fn at(&self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.range.network().to_bits() + offset)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn name(number: usize) -> HostName {
        format!("host{number}.test").parse().unwrap()
    }

    #[test]
    fn a_crowded_table_never_shares_an_exact_names_address_and_survives_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateFolder::open(folder.path()).unwrap();
        let range: Ipv4Net = "198.18.0.0/24".parse().unwrap();
        let mut names = SyntheticAddresses::open(&state, range).unwrap();

        let loose: HashSet<_> =
            (0..1000).map(|number| names.address_of(&name(number), false).unwrap()).collect();
        assert_eq!(loose.len(), 126 + 1);
        assert_eq!(names.name_at(names.at(SHARED_OFFSET)), None);
        let exact: Vec<_> =
            (1000..1100).map(|number| names.address_of(&name(number), true).unwrap()).collect();

        let restarted = SyntheticAddresses::open(&state, range).unwrap();
        for (number, address) in (1000..).zip(exact) {
            assert!(range.contains(&address) && !loose.contains(&address));
            assert_eq!(restarted.name_at(address), Some(name(number)));
        }
    }
}
