//! Carries folders and the audit log between the runner and an engine that lacks the runner's files.
//!
//! The far side is `ringwall-proxy ferry`, which [`serve`]s one volume on its standard streams. The runner
//! holds the other end as a [`Ferry`]. Each side keeps a ledger of what its own files were when they last
//! crossed, and sends only what has changed since.
//!
//! An agent writes the far files, perhaps while they cross. So neither side ever follows a link, and the
//! runner believes nothing that it is sent.

#![forbid(unsafe_code)]

mod far;
mod frame;
mod ledger;
mod log;
mod near;
mod receive;
mod send;
mod tree;

pub use far::serve;
pub use near::{Ferry, NearFolder, NewFile};
pub use receive::LeftBehind;

#[cfg(test)]
mod tests;
