//! This module holds a policy's network rules as plain data.

use std::sync::Arc;

use ipnet::IpNet;

use crate::entry::{Entry, Pattern, Protocol, Target};
use crate::name::HostName;
use crate::request::RequestRule;

/// These are all the parts of a policy that say where a sandbox's traffic may go.
///
/// The default allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub allow: Vec<Arc<Rule>>,
    /// These names are refused on every port, whatever allows them.
    pub deny: Vec<Pattern>,
    pub services: Vec<Arc<Service>>,
    /// This sandbox's role does not get these services. Their targets are refused, or they would
    /// lead to the real hosts of the same names, which the project itself cannot reach there.
    pub withheld_services: Vec<Arc<Service>>,
    /// These names have a secret, so they are inspected and refuse other credentials. That holds
    /// even for a role that is not given the secret.
    pub secret_hosts: Vec<Pattern>,
    /// Nothing outside the ceiling is allowed, asked about or learned, except a service.
    pub ceiling: Option<Vec<Entry>>,
    /// The proof must see these names refused, so they are never asked about or learned.
    pub blocked: Vec<HostName>,
    pub mode: Mode,
    /// While learning, a host that no rule lists is allowed.
    pub learn: bool,
    /// An allowed name may lead to a private address in these ranges.
    pub private_ranges: Vec<IpNet>,
    /// Only setup's sandbox reaches these entries, so no decision here allows them. A comparison
    /// needs them, because the same restrictions bind that sandbox.
    pub setup_allow: Vec<Entry>,
}

/// The mode says what happens to a host that no rule lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The host is refused.
    #[default]
    Enforce,
    /// A person is asked.
    Ask,
}

/// A rule is an allow entry with its restrictions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub entry: Entry,
    /// This names the preset that the rule came from.
    pub preset: Option<String>,
    /// A sandbox starts even when an optional host does not answer.
    pub optional: bool,
    pub inspect: bool,
    /// Only these requests may go to the entry's names. An empty list allows none.
    pub requests: Option<Vec<RequestRule>>,
    /// At most this many bytes may be sent to the entry's names together.
    pub upload_limit: Option<u64>,
    /// The SRV and TXT records of the entry's names may be looked up.
    pub srv: bool,
}

impl Rule {
    /// Makes a rule with no restrictions.
    pub fn plain(entry: Entry) -> Self {
        Self {
            entry,
            preset: None,
            optional: false,
            inspect: false,
            requests: None,
            upload_limit: None,
            srv: false,
        }
    }
}

/// A service is one port outside the cell, or one container inside it, under a name that the
/// policy chooses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub name: HostName,
    pub port: u16,
    pub to: Destination,
    /// With this list the service is plain HTTP, and takes only these requests.
    pub requests: Option<Vec<RequestRule>>,
}

/// A destination says where a service leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The service is a port of the runner's machine.
    Host(u16),
    /// The service is a port of a container on the proxy's network.
    Sibling(HostName, u16),
    /// The service is a fresh copy of this Compose service, on the cell's loopback.
    Compose(String),
}

impl Service {
    /// Returns what the agent connects to.
    pub fn target(&self) -> Target {
        Target { host: self.name.clone(), port: self.port, protocol: self.protocol() }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        if self.requests.is_some() { Protocol::Http } else { Protocol::Tcp }
    }
}
