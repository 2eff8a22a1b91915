//! This crate holds what every part of the runner needs: errors, the state folder, the project and
//! git.

pub mod checkout;
pub mod error;
pub mod excerpt;
pub mod exit;
pub mod file_tree;
pub mod git;
pub mod host;
pub mod https;
pub mod interrupts;
pub mod own_program;
pub mod policy_file;
pub mod project;
pub mod removal;
pub mod sha256;
pub mod small_file;
pub mod state;
pub mod sweeper;
pub mod text;
pub mod ui;
pub mod user;
pub mod version;
pub mod yaml;
