//! This crate confines Ringwall's own processes and the agent.
//!
//! A process calls [`drop_capabilities`], [`Files::enforce`] and [`filter_syscalls`] before it
//! starts a thread: each binds the calling thread and all that it starts later, for ever.
//! [`links`] tells whether a network namespace has a way out, and [`users`] is for rootless engines.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod capabilities;
mod error;
mod files;
pub mod links;
pub mod netlink;
mod syscalls;
pub mod users;

pub use capabilities::{become_user, drop_capabilities, held_capabilities};
pub use error::Error;
pub use files::{Files, Landlock};
pub use syscalls::{Profile, filter_syscalls};
