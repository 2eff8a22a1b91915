//! Ringwall's policy: the file, names, rules and decisions. Nothing here does I/O.
//!
//! [`Policy::parse`] reads a `ringwall.toml`, [`Policy::decide`] makes every decision, and
//! [`Policy::vet`] turns a decision and a resolved address into the only value that may be dialled.

#![forbid(unsafe_code)]

pub mod baseline;
mod decide;
pub mod diff;
pub mod edit;
mod entry;
mod error;
mod file;
mod forge;
mod history;
mod index;
mod name;
mod narrow;
mod overlap;
mod paths;
pub mod presets;
mod request;
pub mod reserved;
mod settings;
mod snapshot;
mod vet;
mod work;

use std::ops::Deref;
use std::sync::Arc;

pub use decide::{Decision, LookupPermit, Permit, Question, Refusal, Route};
pub use entry::{Entry, Pattern, Protocol, Target};
pub use error::{Error, Invalid};
pub use file::{KEYS, MAX_FILE_BYTES, VERSION};
pub use forge::{BranchTemplate, Forge, ForgeKind, MergeMethod, is_repository};
pub use history::{Defaults, Detail, History};
pub use name::{HostName, NameError};
pub use overlap::Overlaps;
pub use paths::PathPattern;
pub use request::{Ambiguity, RequestRule};
pub use settings::*;
pub use snapshot::snapshot;
pub use vet::{Unfit, VettedAddr};
pub use work::*;

/// A valid policy, ready to decide. It dereferences to its [`Settings`].
///
/// The default is that of a project with no file: nothing is allowed.
#[derive(Clone, Debug)]
pub struct Policy {
    settings: Settings,
    index: index::Index,
}

impl Policy {
    /// Reads a project's file.
    pub fn parse(text: &str) -> Result<Self, Error> {
        file::read(text, file::Author::Project)
    }

    /// Reads a project's file or an accepted snapshot, which may also have a `[snapshot]` table.
    pub fn parse_snapshot(text: &str) -> Result<Self, Error> {
        file::read(text, file::Author::Runner)
    }

    fn new(settings: Settings) -> Self {
        Self { index: index::Index::new(&settings), settings }
    }

    /// This policy with more plain allow entries. Deny rules, inspection and the ceiling bind them.
    pub fn with_grants(&self, grants: impl IntoIterator<Item = Entry>) -> Self {
        let mut settings = self.settings.clone();
        settings.network.allow.extend(grants.into_iter().map(|entry| Arc::new(Rule::plain(entry))));
        Self::new(settings)
    }

    /// This policy with the hosts of `setup_allow`: all that any of the project's sandboxes reaches.
    pub fn with_setup_hosts(&self) -> Self {
        let hosts = self.setup.iter().filter(|_| !self.snapshot.setup).flat_map(|it| &it.allow);
        self.with_grants(hosts.cloned())
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Settings::default())
    }
}

impl Deref for Policy {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}
