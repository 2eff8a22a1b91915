//! The runner: the `ringwall` command. It runs on the host, outside every sandbox.
//!
//! The modules stand in layers, the lowest first. None uses one of a later layer, and no two use
//! each other, however indirectly. `layers.rs` holds them to that.

#![expect(unreachable_pub, reason = "a module's `pub` items are its interface to the others")]

// The terminal, errors and text.
mod error;
mod excerpt;
mod exit;
mod host;
mod page;
mod removal;
mod sha256;
mod small_file;
mod terminal;
mod version;
mod yaml;

// Files: the project's, and what Ringwall keeps.
mod audit;
mod baseline;
mod checkout;
mod compose_files;
mod policy_file;
mod portal_port;
pub mod project;
mod state;
mod user;

// Other programs and services.
mod api;
mod discover;
mod engine;
mod file_tree;
mod forge;
mod git;
mod harness;
mod image;
mod role;

// One sandbox.
mod accept;
mod extra_mount;
mod sandbox;
mod secrets;
mod status_line;

// The work that goes into sandboxes, and its record.
mod knowledge;
mod setup;
mod skills;
pub mod store;
mod tracker;
mod unit;
mod workspace;

// The ways to run it.
mod apply;
mod compose;
mod in_place;
mod on_branch;
mod pipeline;

// What people ask and see.
mod doctor;
mod export;
mod import;
mod inbox;
mod init;
mod learn;
mod moved;
mod portal;
mod report;

// The command line.
pub mod cli;

#[cfg(test)]
mod layers;
