//! This module defines what a rule covers and what a connection asks for.

use crate::name::HostName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Protocol {
    Tls,
    Http,
    Tcp,
}

/// A transport is a port together with the protocol that is spoken on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Transport {
    pub(crate) port: u16,
    pub(crate) protocol: Protocol,
}

impl Transport {
    pub(crate) const HTTPS: Self = Self { port: 443, protocol: Protocol::Tls };
}

/// A pattern stands for the names that a rule covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pattern {
    Exact(HostName),
    /// This wildcard matches names at any depth below the name, but not the name itself.
    Below(HostName),
}

/// An entry allows the names of one pattern on one port and protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Entry {
    pub pattern: Pattern,
    pub port: u16,
    pub protocol: Protocol,
}

/// A target is what one connection asks for. It is written as the entry that would allow just that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    pub host: HostName,
    pub port: u16,
    pub protocol: Protocol,
}

impl Pattern {
    /// Returns the name that is written in the pattern.
    pub fn name(&self) -> &HostName {
        let (Self::Exact(name) | Self::Below(name)) = self;
        name
    }

    pub fn matches(&self, host: &HostName) -> bool {
        match self {
            Self::Exact(name) => host == name,
            Self::Below(name) => host.is_below(name.as_str()),
        }
    }

    /// Returns whether this pattern matches every name that `other` matches.
    pub fn covers(&self, other: &Pattern) -> bool {
        self == other || matches!(self, Self::Below(_)) && self.matches(other.name())
    }
}

impl Entry {
    pub fn matches(&self, target: &Target) -> bool {
        self.transport() == target.transport() && self.pattern.matches(&target.host)
    }

    /// Returns the one target that this entry allows, unless the entry is a wildcard.
    pub fn target(&self) -> Option<Target> {
        let Pattern::Exact(host) = &self.pattern else { return None };
        Some(Target { host: host.clone(), port: self.port, protocol: self.protocol })
    }

    pub(crate) fn transport(&self) -> Transport {
        Transport { port: self.port, protocol: self.protocol }
    }
}

impl Target {
    pub(crate) fn transport(&self) -> Transport {
        Transport { port: self.port, protocol: self.protocol }
    }
}

impl From<Target> for Entry {
    fn from(Target { host, port, protocol }: Target) -> Self {
        Self { pattern: Pattern::Exact(host), port, protocol }
    }
}
