//! Ringwall's egress proxy.
//!
//! [`ringwall_wall`] makes the cell and hands its listeners to [`serve`]. From there a connection goes
//! `accept` → `connection` (which protocol?) → `admit` (decide, resolve, vet, record) → `dial` →
//! `relay`, or through `http` when each request must be judged.

#![forbid(unsafe_code)]

mod accept;
mod admit;
mod ask;
mod authority;
mod cell;
pub mod client;
mod connection;
mod control;
mod crypto;
mod dial;
mod dns;
mod flow;
mod handover;
mod hello;
mod http;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod log;
mod metrics;
mod page;
mod policy;
mod proof;
mod proxy;
mod rate;
mod refusal;
mod relay;
pub mod serve;
mod state;
mod tcp;
mod uploads;

pub use policy::BadPolicy;
