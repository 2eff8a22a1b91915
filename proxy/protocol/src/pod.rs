//! Defines how the runner steers the containers of a Kubernetes pod.
//!
//! An *order* is a small file that the runner puts in one folder. Each container's first process reads
//! that folder, and only the keeper can write it. So an order outlasts a cut connection, and giving it
//! twice does no harm.
//!
//! ```text
//! /pod/NAME      each file or folder that the agent mounts
//! /pod/orders/   the orders
//! /pod/private/  the policy, the secrets and the control socket, in memory
//! /pod/state/    the proxy's state, with the audit log
//! ```

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The ferry serves this folder. The next four names are those of its entries.
pub const TOP: &str = "/pod";
pub const INIT: &str = "init";
pub const ORDERS: &str = "orders";
pub const PRIVATE: &str = "private";
pub const STATE: &str = "state";

/// These three are in [`PRIVATE`].
pub const POLICY_FILE: &str = "policy/ringwall.toml";
pub const SECRETS: &str = "secrets";
pub const CONTROL_SOCKET: &str = "control.sock";

/// This file in [`STATE`] holds a [`ProxyReport`].
pub const REPORT_FILE: &str = "report";

/// The agent and the copies of services have the orders here, read-only.
pub const ORDERS_IN_CELL: &str = "/ringwall/orders";

/// The wall finds its node's addresses in this variable, with commas between them.
pub const NODE_VARIABLE: &str = "RINGWALL_NODE";

/// Init holds the agent to as many processes as this variable says.
pub const PIDS_VARIABLE: &str = "RINGWALL_PIDS";

/// All but the wall run as this uid and gid. A pod's user namespace has no id above 65535.
pub const USER: u32 = 65532;

/// The orders are read this often.
pub const POLL: Duration = Duration::from_millis(50);

/// These are the names of the orders.
pub mod order {
    /// It holds a [`Lease`](super::Lease), and changes with each renewal.
    pub const LEASE: &str = "lease";
    /// All files are there, so the other containers may be made.
    pub const LOADED: &str = "loaded";
    /// The proxy may start. Each line is a further argument for it.
    pub const PROXY: &str = "proxy";
    pub const START_COPIES: &str = "start-copies";
    pub const START_AGENT: &str = "start-agent";
    /// It starts with a signal's number, which is sent whenever the file changes.
    pub const SIGNAL: &str = "signal";
    /// The agent and the copies are killed, and the proxy stops. The files can still be fetched.
    pub const END: &str = "end";
    /// Nothing more will be fetched.
    pub const LEAVE: &str = "leave";
}

/// Says how long a pod goes on after it last heard from a runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Lease {
    pub network_seconds: u64,
    pub life_seconds: u64,
}

/// Says what is left of a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Held,
    Offline,
    Over,
}

/// Reads one folder of orders.
pub struct Orders {
    folder: PathBuf,
    /// This is the lease's text, and when it was first seen. So no two clocks need agree.
    renewal: (String, Instant),
}

/// The wall's container says this of its proxy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProxyReport {
    /// The proxy has ended for good, so its log is complete.
    pub is_over: bool,
    /// The proxy last ended with this code while the sandbox went on.
    pub exit: Option<u8>,
}

impl Lease {
    /// A pod has this lease until a runner gives it one, and whenever that cannot be read.
    const FIRST: Lease = Lease { network_seconds: 0, life_seconds: 600 };

    /// Gives the text of a renewal. `nonce` is one word that differs each time.
    pub fn renewal(self, nonce: &str) -> String {
        format!("{} {} {nonce}", self.network_seconds, self.life_seconds)
    }

    fn read(text: &str) -> Option<Lease> {
        let mut numbers = text.split(' ').map(|word| word.parse().ok());
        Some(Lease { network_seconds: numbers.next()??, life_seconds: numbers.next()?? })
    }

    fn after(self, silence: Duration) -> Standing {
        match silence.as_secs() {
            seconds if seconds >= self.life_seconds => Standing::Over,
            seconds if seconds >= self.network_seconds => Standing::Offline,
            _ => Standing::Held,
        }
    }
}

impl Orders {
    pub fn at(folder: impl Into<PathBuf>) -> Orders {
        Orders { folder: folder.into(), renewal: (String::new(), Instant::now()) }
    }

    pub fn read(&self, order: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(order)).ok()
    }

    pub fn has(&self, order: &str) -> bool {
        self.folder.join(order).exists()
    }

    pub fn standing(&mut self) -> Standing {
        // An agent can make this read fail for a moment, by lowering its first process's limit on files.
        if let Some(text) = self.read(order::LEASE).filter(|text| *text != self.renewal.0) {
            self.renewal = (text, Instant::now());
        }
        let lease = Lease::read(&self.renewal.0).unwrap_or(Lease::FIRST);
        if self.has(order::LEAVE) { Standing::Over } else { lease.after(self.renewal.1.elapsed()) }
    }
}

impl ProxyReport {
    pub fn to_text(self) -> String {
        let exit = self.exit.map(|code| code.to_string()).unwrap_or_default();
        format!("{} {exit}", self.is_over)
    }

    pub fn read(text: &str) -> ProxyReport {
        let (is_over, exit) = text.split_once(' ').unwrap_or_default();
        ProxyReport { is_over: is_over == "true", exit: exit.parse().ok() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_loses_the_network_first_and_an_unreadable_one_never_has_it() {
        let lease = Lease { network_seconds: 5, life_seconds: 9 };
        assert_eq!(Lease::read(&lease.renewal("abc")), Some(lease));
        let after = [4, 5, 8, 9].map(|seconds| lease.after(Duration::from_secs(seconds)));
        assert_eq!(after, [Standing::Held, Standing::Offline, Standing::Offline, Standing::Over]);
        assert_eq!(Lease::read("5 x"), None);
        assert_eq!(Orders::at("/missing").standing(), Standing::Offline);
    }

    #[test]
    fn only_a_new_text_renews_a_lease() {
        let folder = tempfile::tempdir().unwrap();
        let write = |text| fs::write(folder.path().join(order::LEASE), text).unwrap();
        let mut orders = Orders::at(folder.path());
        write("5 9 a");
        assert_eq!(orders.standing(), Standing::Held);
        orders.renewal.1 -= Duration::from_secs(9);
        fs::remove_file(folder.path().join(order::LEASE)).unwrap();
        assert_eq!(orders.standing(), Standing::Over);
        write("5 9 a");
        assert_eq!(orders.standing(), Standing::Over);
        write("5 9 b");
        assert_eq!(orders.standing(), Standing::Held);
    }
}
