//! Decides whether a pod's link may be taken. In the node's own namespace, that would cut the node off.

use std::net::IpAddr;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use ringwall_confine::links::{self, Interface};
use ringwall_confine::netlink::Netlink;
use ringwall_protocol::pod::NODE_VARIABLE;

use crate::link;

/// A network plugin makes one of these for a pod, and the kernel deletes it with its namespace.
const POD_KINDS: [&str; 4] = ["veth", "netkit", "ipvlan", "macvlan"];

/// Holds what tells a pod's own namespaces from its node's.
pub(crate) struct Surroundings {
    is_first_process: bool,
    uid_map: String,
    links: Vec<Link>,
    own_addresses: Vec<IpAddr>,
    pub(crate) node_addresses: Vec<IpAddr>,
}

/// Describes a link that leaves the namespace.
pub(crate) struct Link {
    pub(crate) index: u32,
    pub(crate) name: String,
    is_a_pods: bool,
}

impl Surroundings {
    pub(crate) fn find() -> Result<Surroundings> {
        let node = env::var(NODE_VARIABLE).unwrap_or_default();
        let node_addresses = node.split(',').map(str::parse).collect::<Result<_, _>>();
        Ok(Surroundings {
            is_first_process: rustix::process::getpid().is_init(),
            uid_map: fs::read_to_string("/proc/self/uid_map")?,
            links: links::list()?.into_iter().filter(Interface::leaves).map(Link::from).collect(),
            own_addresses: link::addresses(&Netlink::route()?)?,
            node_addresses: node_addresses
                .with_context(|| format!("{NODE_VARIABLE} must list the node's addresses"))?,
        })
    }

    pub(crate) fn link_to_take(&self) -> Result<&Link> {
        // A node that is itself rootless has a user namespace too, but with a range beside its root.
        let map: Vec<_> = self.uid_map.split_whitespace().collect();
        ensure!(
            matches!(map[..], ["0", outside, _] if outside != "0"),
            "the pod has no user namespace of its own. It needs `hostUsers: false`, and a runtime \
             that honours it"
        );
        ensure!(self.is_first_process, "the wall shares its processes with another container");
        if let Some(shared) =
            self.own_addresses.iter().find(|own| self.node_addresses.contains(own))
        {
            bail!("the pod has its node's address {shared}, so this is the node's own network");
        }
        match &self.links[..] {
            [link] if link.is_a_pods => Ok(link),
            [link] => bail!("{} is no link that a network plugin makes for one pod", link.name),
            links => bail!("the pod has {} links, and must have exactly one", links.len()),
        }
    }
}

impl From<Interface> for Link {
    fn from(Interface { index, name, kind, is_tied_elsewhere, .. }: Interface) -> Link {
        let is_a_pods = is_tied_elsewhere && kind.is_some_and(|kind| POD_KINDS.contains(&&*kind));
        Link { index, name, is_a_pods }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_taken_only_where_that_cannot_harm_the_node() {
        let link = |is_a_pods| Link { index: 2, name: "eth0".into(), is_a_pods };
        let pod = || Surroundings {
            is_first_process: true,
            uid_map: "         0     196608      65536\n".into(),
            links: vec![link(true)],
            own_addresses: vec![[192, 0, 2, 7].into()],
            node_addresses: vec![[192, 0, 2, 1].into()],
        };
        assert_eq!(pod().link_to_take().map(|link| link.index).ok(), Some(2));
        for (said, found) in [
            ("user namespace", Surroundings { uid_map: "0 0 4294967295".into(), ..pod() }),
            (
                "user namespace",
                Surroundings { uid_map: "0 1000 1\n1 100000 65536".into(), ..pod() },
            ),
            ("shares its processes", Surroundings { is_first_process: false, ..pod() }),
            ("node's own network", Surroundings { own_addresses: pod().node_addresses, ..pod() }),
            ("no link that", Surroundings { links: vec![link(false)], ..pod() }),
            ("2 links", Surroundings { links: vec![link(true), link(true)], ..pod() }),
            ("0 links", Surroundings { links: Vec::new(), ..pod() }),
        ] {
            let refusal = found.link_to_take().err().map(|error| error.to_string());
            assert!(refusal.is_some_and(|refusal| refusal.contains(said)), "{said}");
        }
    }
}
