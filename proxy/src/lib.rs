//! This crate is Ringwall's egress proxy.
//!
//! [`ringwall_wall`] makes the cell and hands its listeners to [`serve`]. A connection from the
//! cell then takes this path:
//!
//! 1. `connection` finds out which protocol it speaks and which host it wants.
//! 2. `admission` decides, resolves the name, vets the address and writes the audit record.
//! 3. `dial` connects. It takes only what `admission` has recorded.
//! 4. `relay` copies the bytes.
//!
//! Where each request must be judged, `http` reads the requests and takes steps 2 and 3 for them.
//!
//! The modules stand in the layers below. No module uses a later layer, and no two modules use each
//! other, however indirectly. Only [`serve`] knows all the parts, and gives each one what it needs.

#![forbid(unsafe_code)]

// These modules wrap the standard library and the operating system.
mod crypto;
mod lock;
mod room;
mod socket;
mod state;

// This module reads and writes the wire formats, and does no I/O.
mod wire;

// These modules put secrets into requests and take them out of responses, and read calls to models.
// They do no I/O.
mod models;
mod secrets;

// These modules keep the audit log, the counters and the quotas.
mod log;
mod metrics;
mod quota;

// These modules hold the policy in force, admit what it allows, and dial what was admitted.
mod admission;
mod dial;
mod policy;
mod resolve;
mod tls;

// These modules speak with the cell's programs and carry their traffic.
mod client;
mod connection;
mod dns;
mod http;
mod pace;
mod page;
mod proof;
mod relay;

// These modules are what the program's commands and the fuzz targets call.
pub mod commands;
pub mod compose;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
pub mod serve;

pub use policy::BadPolicy;
