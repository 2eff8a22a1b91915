//! This module defines the tables of a policy file, one in each of its modules.
//!
//! To add a key, add one `key` entry to its table. The compiler then asks, in `diff`, what a change
//! to that key means. The module `keys` describes the entries. Tests then ask for the key in
//! `docs/policy.md`, and for a fresh `docs/ringwall.schema.json`.

pub(crate) mod forge;
pub(crate) mod gate;
pub(crate) mod harness;
pub(crate) mod history;
pub(crate) mod home;
pub(crate) mod kubernetes;
pub(crate) mod models;
pub(crate) mod network;
pub(crate) mod pipeline;
pub(crate) mod proof;
pub(crate) mod role;
pub(crate) mod root;
pub(crate) mod rule;
pub(crate) mod sandbox;
pub(crate) mod secret;
pub(crate) mod secret_places;
pub(crate) mod service;
pub(crate) mod setup;
pub(crate) mod snapshot;
pub(crate) mod upstream;
