//! What a sandbox is, whichever engine runs it.
//!
//! A [`Launcher`] is made once, and starts any number of [`Sandbox`]es from [`Plan`]s, side by side.
//! It gives each to an [`Engine`] as one description. This crate binds the policy, reads the secrets,
//! waits for the proof, and keeps a running sandbox in step with the accepted policy.

pub mod accept;
pub mod audit;
pub mod baseline;
pub mod build_context;
pub mod compose_files;
mod disk;
pub mod dockerfile;
pub mod engine;
pub mod etc;
mod faults;
mod find;
mod follow;
mod git;
mod image_facts;
pub mod labels;
mod launcher;
mod live;
mod options;
pub mod paths;
pub mod portal_port;
mod region;
mod running;
pub mod secrets;
pub mod services;
#[cfg(feature = "stand-in")]
pub mod stand_in;
mod start;
pub mod waiting;
mod wrappers;

pub use self::disk::{blame_full_disk, check_room};
pub use self::engine::Engine;
pub use self::faults::{failed_proof, is_from_outside, killed};
pub use self::find::{
    await_end, chosen, remove_abandoned, remove_orphans, running, running_if_any,
};
pub use self::follow::Adjust;
pub use self::git::{CHECKOUT_CONFIG, GitSetup, SYSTEM_CONFIG, define_filter};
pub use self::image_facts::{facts_folder, image_folder};
pub use self::launcher::{Launcher, Plan};
pub use self::live::Live;
pub use self::options::Options;
pub use self::paths::WORKSPACE;
pub use self::running::Sandbox;
