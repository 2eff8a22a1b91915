//! Lists the network links of the caller's namespace, and tells whether any of them leaves it.

use std::io;

use crate::netlink::{Netlink, find};

/// These kinds of link lead nowhere. A bridge leads only to its ports, which are links themselves.
const CLOSED_KINDS: [&str; 2] = ["bridge", "dummy"];

/// Once the module for one of these kinds is loaded, the kernel puts one such device, which is
/// down, in every new namespace.
const FALLBACK_KINDS: [&str; 9] =
    ["ipip", "sit", "gre", "gretap", "erspan", "vti", "vti6", "ip6tnl", "ip6gre"];

/// Describes one network interface.
#[derive(Debug)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    /// Hardware and loopback have no kind.
    pub kind: Option<String>,
    /// Its other end, or the link that it rides on, is in another namespace.
    pub is_tied_elsewhere: bool,
    flags: u32,
}

/// Gives the names of the links that lead out of this namespace. A namespace with none is sealed.
///
/// A link that is down counts too: the host's own namespace is no cell, even when it is offline.
pub fn leaving() -> io::Result<Vec<String>> {
    Ok(list()?.into_iter().filter(Interface::leaves).map(|link| link.name).collect())
}

/// Gives every link of this namespace.
pub fn list() -> io::Result<Vec<Interface>> {
    let every_link = [0; size_of::<libc::ifinfomsg>()];
    Netlink::route()?
        .request(libc::RTM_GETLINK, libc::NLM_F_DUMP, &[&every_link])?
        .iter()
        .map(|message| Interface::parse(&message.payload))
        .collect::<Option<_>>()
        .ok_or_else(|| io::Error::other("the kernel's description of a link cannot be read"))
}

impl Interface {
    fn parse(payload: &[u8]) -> Option<Self> {
        let (header, attributes) = payload.split_at_checked(size_of::<libc::ifinfomsg>())?;
        let &[_family_and_type, index, flags, _change] = header.as_chunks().0 else { return None };
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
        let info = find(attributes, libc::IFLA_LINKINFO);
        Some(Self {
            index: u32::from_ne_bytes(index),
            name: text(find(attributes, libc::IFLA_IFNAME)?),
            kind: info.and_then(|info| find(info, libc::IFLA_INFO_KIND)).map(text),
            is_tied_elsewhere: find(attributes, libc::IFLA_LINK_NETNSID).is_some(),
            flags: u32::from_ne_bytes(flags),
        })
    }

    /// Tells whether this link leads out of its namespace.
    pub fn leaves(&self) -> bool {
        let has_flag = |flag: i32| self.flags & flag.cast_unsigned() != 0;
        let is_among =
            |kinds: &[&str]| self.kind.as_deref().is_some_and(|kind| kinds.contains(&kind));
        let stays = has_flag(libc::IFF_LOOPBACK)
            || is_among(&CLOSED_KINDS)
            || (is_among(&FALLBACK_KINDS) && !has_flag(libc::IFF_UP));
        !stays
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_bridges_and_idle_fallback_tunnels_stay_inside() {
        let (up, down) = (libc::IFF_UP, 0);
        for (kind, flags, leaves) in [
            (None, up | libc::IFF_LOOPBACK, false),
            (Some("bridge"), up, false),
            (Some("sit"), down, false),
            (Some("sit"), up, true),
            (Some("veth"), up, true),
            (Some("veth"), down, true),
            (Some("tun"), up, true),
            (Some("invented-next-year"), down, true),
            (None, down, true),
        ] {
            let kind = kind.map(String::from);
            let (name, flags) = ("x".into(), flags.cast_unsigned());
            let link = Interface { index: 1, name, kind, is_tied_elsewhere: false, flags };
            assert_eq!(link.leaves(), leaves, "{link:?}");
        }
    }

    #[test]
    fn the_kernels_list_is_read() {
        let loopback = list().unwrap().into_iter().find(|link| link.name == "lo").unwrap();
        assert_eq!((loopback.index, loopback.leaves()), (1, false));
    }
}
