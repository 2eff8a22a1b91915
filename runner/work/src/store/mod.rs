//! The event log is one SQLite file for all of a user's projects, and is the only source of a run's
//! state.
//!
//! Any number of processes may append and read at once. Every event that is not activity is called
//! a *fact*, and a run's state follows from its facts.

mod advice;
pub mod analysis;
mod append;
mod damage;
mod database;
mod delivery;
mod detail;
mod event;
mod locks;
mod numbers;
mod prune;
mod read;
mod report;
mod run_id;
mod runs;
mod salvage;
mod scrub;
mod tally;
mod totals;

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::state;
use serde::Serialize;

use self::analysis::Analysis;
use self::database::{Database, FILE};
pub use self::delivery::{Delivery, QueuePlace};
pub use self::detail::FAILED_CHECKS;
pub use self::event::*;
pub use self::locks::RunLock;
use self::locks::RunLocks;
pub use self::numbers::PINS;
pub use self::report::*;
pub use self::run_id::RunId;
pub use self::runs::{RunFilter, RunState, RunSummary};
pub(crate) use self::scrub::replace_keys;
pub use self::scrub::scrub;
pub use self::totals::RunTotals;

/// A store is an open event log. Its clones share one connection.
#[derive(Clone)]
pub struct Store {
    database: Database,
    locks: RunLocks,
}

/// This is an event with its run, its time and its position in the log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoggedEvent {
    pub seq: i64,
    pub run: RunId,
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

impl Store {
    /// Opens this user's event log, and makes it if it does not exist.
    pub fn open() -> Result<Store> {
        Self::at(&Self::folder()?)
    }

    /// Returns whether this user has an event log yet.
    pub fn exists() -> Result<bool> {
        Ok(Self::folder()?.join(FILE).exists())
    }

    /// Returns the folder of this user's event log.
    pub fn folder() -> Result<PathBuf> {
        Ok(state::state_home()?.join("runs"))
    }

    /// Opens the event log in `folder`, and makes it if it does not exist.
    pub fn at(folder: &Path) -> Result<Store> {
        Ok(Store { database: Database::open(folder)?, locks: RunLocks::in_folder(folder) })
    }

    /// Returns the queries that sum over many runs.
    pub fn analysis(&self) -> Analysis<'_> {
        Analysis::of(&self.database)
    }

    /// Locks a run so that this process can take it up. Returns `None` if another runner has it.
    pub fn lock_run(&self, run: RunId) -> Result<Option<RunLock>> {
        self.refuse_damaged(run)?;
        self.locks.take(run)
    }

    /// Returns whether a runner has the run.
    pub fn is_locked(&self, run: RunId) -> bool {
        self.locks.is_taken(run)
    }
}

#[cfg(test)]
mod tests;
