//! Ringwall's policy: the file, names, rules and decisions. Nothing here does I/O.
//!
//! [`Policy::parse`] reads a `ringwall.toml`, [`Policy::decide`] makes every decision, and
//! [`Policy::vet`] turns a decision and a resolved address into the only value that may be dialled.

#![forbid(unsafe_code)]

pub mod baseline;
pub mod diff;
pub mod edit;
mod error;
mod file;
mod forge;
mod history;
mod narrow;
mod paths;
mod policy;
pub mod presets;
mod settings;
mod snapshot;
mod work;

pub use error::Error;
pub use file::{KEYS, MAX_FILE_BYTES, VERSION};
pub use forge::{BranchTemplate, Forge, ForgeKind, MergeMethod, is_repository};
pub use history::{Defaults, Detail, History};
pub use paths::PathPattern;
pub use policy::Policy;
pub use ringwall_rules::{
    Ambiguity, Decision, Destination, Entry, HostName, Index, Invalid, LookupPermit, Mode,
    NameError, Pattern, PatternMap, Permit, Protocol, Question, Refusal, RequestRule, Route, Rule,
    Service, Target, Unfit, VettedAddr, reserved,
};
pub use settings::*;
pub use snapshot::snapshot;
pub use work::*;
