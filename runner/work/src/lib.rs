//! The work that goes into sandboxes: units, clones, harnesses, the event log and the pipeline.

pub mod harness;
pub mod home;
pub mod in_place;
pub mod knowledge;
pub mod markdown;
mod mirror;
pub mod on_branch;
pub mod pipeline;
pub mod role;
pub mod setup;
pub mod skills;
pub mod store;
pub mod unit;
pub mod workspace;
