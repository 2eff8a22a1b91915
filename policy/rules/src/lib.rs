//! This crate says what a policy's network rules mean. It reads no TOML and does no I/O.
//!
//! [`Rules`] holds the rules as plain data, and an [`Index`] arranges them by name. The index
//! answers every question about them:
//!
//! | Question | Answer |
//! |---|---|
//! | May this connection or request go out? | [`Index::decide`], which alone makes a [`Permit`] |
//! | May this name be looked up? | [`Index::decide_lookup`], which alone makes a [`LookupPermit`] |
//! | May its SRV and TXT records be fetched? | [`Index::decide_records`], which alone makes a [`RecordsPermit`] |
//! | May this address be dialled? | [`Index::vet`], which alone makes a [`VettedAddr`] |
//! | What is left of the rules for a role? | [`Index::narrow`] |
//! | Does a change widen the rules? | [`Comparison::between`] |
//!
//! The specification is `tests/model/specification.rs`, and the tests beside it hold this crate to
//! it.

#![forbid(unsafe_code)]

mod compare;
mod decide;
mod entry;
mod entry_text;
mod index;
mod invalid;
mod name;
mod narrow;
mod pattern_map;
mod readings;
mod records;
mod refusal;
mod repository;
mod request;
mod requests;
pub mod reserved;
mod rules;
mod vet;

pub use compare::{Comparison, Effect, RequestsOf, RuleChange, UploadLimitChange};
pub use decide::{Decision, LookupPermit, Permit, Question, Route};
pub use entry::{Entry, Pattern, Protocol, Target};
pub use entry_text::EntryParts;
pub use index::{Covering, Index};
pub use invalid::Invalid;
pub use name::{HostName, NameError};
pub use narrow::RoleShare;
pub use pattern_map::PatternMap;
pub use records::RecordsPermit;
pub use refusal::Refusal;
pub use repository::{Access, Branches, LFS_DOWNLOAD, PUSHED_REF, Right, is_ref_name};
pub use request::{Ambiguity, RequestRule, has_one_reading};
pub use requests::Requests;
pub use rules::{Destination, Mode, Rule, Rules, Service};
pub use vet::{Unfit, VettedAddr, forbidden_range};
