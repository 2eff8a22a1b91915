//! This crate reads and edits `ringwall.toml`, and holds its schema, presets, baselines and diffs.
//! It does no I/O.
//!
//! [`Policy::parse`] reads a file. What its network rules mean is the business of `ringwall_rules`,
//! whose types this crate passes on. Each key is defined once, in the module of `tables` that is
//! named after its table.

#![forbid(unsafe_code)]

mod accounts;
pub mod baseline;
mod branch_template;
mod defaults;
pub mod diff;
pub mod edit;
mod error;
mod file;
mod keys;
mod model_route;
mod narrow;
mod paths;
mod policy;
pub mod presets;
mod reader;
pub mod receivers;
mod schema;
mod settings;
mod snapshot;
mod steps;
mod tables;
pub mod without_runner;
pub mod wording;
mod work;

pub use branch_template::BranchTemplate;
pub use defaults::Defaults;
pub use error::Error;
pub use model_route::{Billing, Dialect, Inference, ModelRoute, RouteRefusal, shown};
pub use paths::PathPattern;
pub use policy::Policy;
pub use reader::{MAX_FILE_BYTES, VERSION};
pub use ringwall_rules::{
    Access, Ambiguity, Decision, Destination, Entry, HostName, Index, Invalid, LFS_DOWNLOAD,
    LookupPermit, Mode, NameError, PUSHED_REF, Pattern, PatternMap, Permit, Protocol, Question,
    RecordsPermit, Refusal, RequestRule, Right, Route, Rule, Service, Target, Unfit, VettedAddr,
    is_ref_name, reserved,
};
pub use schema::schema;
pub use settings::Settings;
pub use snapshot::snapshot;
pub use steps::{GATES_ROLE, SPECIFIER_ROLE, STEPS};
pub use tables::forge::{Forge, ForgeKind, MergeMethod, is_repository};
pub use tables::gate::Gate;
pub use tables::harness::{Harness, HarnessKind};
pub use tables::history::{Detail, History};
pub use tables::home::Home;
pub use tables::kubernetes::{EngineKind, Kubernetes, Resources, Toleration, is_cluster_name};
pub use tables::models::{Api, Models, Price, Web};
pub use tables::network::Network;
pub use tables::pipeline::{Pipeline, Severity};
pub use tables::proof::Proof;
pub use tables::role::Role;
pub use tables::root::KEYS;
pub use tables::sandbox::Sandbox;
pub use tables::secret::{Secret, Source};
pub use tables::secret_places::{MARK, PathPlace, Template};
pub use tables::setup::Setup;
pub use tables::snapshot::Snapshot;
pub use tables::upstream::UpstreamProxy;
pub use work::Work;
