//! The messages and formats that the proxy shares with the programs around it.
//!
//! | Module | Who uses it besides the proxy | Feature |
//! |---|---|---|
//! | [`page`] | Init, from inside the cell | |
//! | `audit`, `aws`, `control` | The runner, from outside the cell | `audit`, which is on by default |
//! | `tunnel` | The runner, for `host:` services and `publish` | `tunnel` |
//!
//! [`resumable`] is between init and the runner alone, and [`pod`] between the runner and a pod's containers.

#![forbid(unsafe_code)]

#[cfg(feature = "audit")]
pub mod audit;
#[cfg(feature = "audit")]
pub mod aws;
#[cfg(feature = "audit")]
pub mod control;
pub mod page;
pub mod pod;
pub mod resumable;
#[cfg(feature = "tunnel")]
pub mod tunnel;
