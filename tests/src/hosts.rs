//! [`Hosts`] is the lab's internet. It has a DNS server, a CA and origins, in a namespace of their
//! own.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU8, Ordering};

use tokio::runtime::{Builder, Runtime};
use toml_edit::{Array, DocumentMut, table, value};

use crate::{Ca, Dns, Namespace, NewOrigin, Origin};

/// The lab's CA is written to this file, beside each policy.
pub(crate) const CA_FILE: &str = "lab-ca.pem";

/// The DNS server has this host number in the lab's one /24. A cell's proxy has 2, and an engine
/// hands out 128 and up.
pub(crate) const DNS_HOST: u8 = 3;
const ORIGIN_HOSTS: std::ops::Range<u8> = 10..128;

pub struct Hosts {
    pub dns: Dns,
    pub ca: Ca,
    /// The servers listen in this namespace, whose link is `eth0`.
    pub namespace: Namespace,
    /// The threads of this runtime are in that namespace.
    pub runtime: Runtime,
    subnet: Subnet,
    next_host: AtomicU8,
}

#[derive(Clone, Copy)]
pub(crate) struct Subnet(pub(crate) u8, pub(crate) u8);

impl Subnet {
    pub(crate) fn host(self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, self.1, host)
    }
}

impl Hosts {
    /// Starts the hosts. `link` is given their new namespace, and must put an `eth0` in it.
    pub(crate) fn start(subnet: Subnet, link: impl FnOnce(&Namespace)) -> Self {
        let resolver = subnet.host(DNS_HOST);
        let namespace = Namespace::new(resolver);
        link(&namespace);
        namespace.ip(&format!("address add {resolver}/24 dev eth0\nlink set eth0 up"));
        let home = namespace.clone();
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .on_thread_start(move || home.adopt_thread())
            .enable_all()
            .build()
            .unwrap();
        Self {
            dns: Dns::start(&namespace, runtime.handle(), (resolver, 53).into()),
            ca: Ca::new("Ringwall lab"),
            namespace,
            runtime,
            subnet,
            next_host: AtomicU8::new(ORIGIN_HOSTS.start),
        }
    }

    /// Begins to describe one server for all of `names`.
    pub fn origin(&self, names: &[&str]) -> NewOrigin<'_> {
        NewOrigin::new(self, names)
    }

    /// Starts one HTTPS server for all of `names`, which says `hello from HOST`.
    pub fn https(&self, names: &[&str]) -> Origin {
        self.origin(names).start()
    }

    /// Starts one plain HTTP server for all of `names`, which says `hello from HOST`.
    pub fn http(&self, names: &[&str]) -> Origin {
        self.origin(names).plain().start()
    }

    /// Gives the hosts one more address.
    pub fn new_address(&self) -> Ipv4Addr {
        let host = self.next_host.fetch_add(1, Ordering::Relaxed);
        assert!(ORIGIN_HOSTS.contains(&host), "the lab has no more addresses");
        let address = self.subnet.host(host);
        self.namespace.ip(&format!("address add {address}/24 dev eth0"));
        address
    }

    /// Gives the lab's range of addresses.
    pub fn range(&self) -> String {
        format!("{}/24", self.subnet.host(0))
    }

    /// Makes a policy for this lab from `text`. It adds `version`, `resolvers`, `private_ranges`
    /// and `extra_roots` where `text` does not set them.
    pub fn policy(&self, text: &str) -> DocumentMut {
        let mut policy: DocumentMut = text.parse().unwrap();
        policy.entry("version").or_insert(value(1));
        let network = policy.entry("network").or_insert(table()).as_table_like_mut().unwrap();
        for (key, item) in [
            ("resolvers", self.dns.address().to_string()),
            ("private_ranges", self.range()),
            ("extra_roots", CA_FILE.to_owned()),
        ] {
            network.entry(key).or_insert(value(Array::from_iter([item])));
        }
        policy
    }
}
