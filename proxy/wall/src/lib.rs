//! The wall turns a network namespace with no link into the cell, and holds that namespace open.
//!
//! The cell is closed because it has no link, not because of anything that is done here. The wall
//! adds the one way out: listeners inside the cell, on which the proxy accepts from outside.
//!
//! This crate holds the code that needs `CAP_NET_ADMIN`, and it reads nothing that the agent wrote.
//! [`run`] sets the cell up, gives up every capability, and then serves the proxy. The proxy shares
//! [`handover`] and [`socket_path`], which are what it needs to talk to the wall.

#![forbid(unsafe_code)]

mod addresses;
pub mod handover;
mod listeners;
mod network;
mod rejected;
mod rules;
mod server;
pub mod socket_path;
mod start;

pub use addresses::CellAddresses;
pub use start::{linger, run};
