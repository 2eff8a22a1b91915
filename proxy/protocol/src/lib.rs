//! The messages and formats that the proxy shares with the programs around it.
//!
//! | Module | Who uses it besides the proxy | Feature |
//! |---|---|---|
//! | [`page`] | Init, from inside the cell | |
//! | `audit`, `aws`, `control` | The runner, from outside the cell | `audit`, which is on by default |
//! | `tunnel` | The runner, for `host:` services and `publish` | `tunnel` |
//!
//! [`resumable`] and [`trust`] are between init and the runner alone. [`pod`] is between the runner and a pod's
//! containers, and [`compose`] between the containers of a Compose file.

#![forbid(unsafe_code)]

#[cfg(feature = "audit")]
pub mod audit;
#[cfg(feature = "audit")]
pub mod aws;
pub mod compose;
#[cfg(feature = "audit")]
pub mod control;
pub mod page;
pub mod pod;
pub mod resumable;
pub mod text;
pub mod trust;
#[cfg(feature = "tunnel")]
pub mod tunnel;
