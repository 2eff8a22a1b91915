//! This module gathers what `ringwall run` mounts from the user's machine besides the workspace.

pub mod extra;
mod keys;
pub mod status_line;
