//! This module carries what one table declares to the tables that are read after it.

use std::collections::BTreeSet;

use ringwall_rules::{HostName, Index, Rule};

/// These are the things that a value may refer to. Each is filled in once its table has been read.
#[derive(Default)]
pub(crate) struct Declared {
    /// A snapshot records the presets' rules as they were when the policy was accepted.
    pub(crate) accepted_preset_rules: Option<Vec<Rule>>,
    pub(crate) presets: Vec<String>,
    pub(crate) upstream_login: Option<String>,
    pub(crate) services: BTreeSet<HostName>,
    pub(crate) secrets: BTreeSet<String>,
    /// The index holds the project's network rules, which a role can only narrow.
    pub(crate) index: Index,
    pub(crate) harnesses: BTreeSet<String>,
    pub(crate) roles: BTreeSet<String>,
    pub(crate) roles_with_writes: BTreeSet<String>,
}
