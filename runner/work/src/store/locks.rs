//! This module keeps a lock file for each run, which shows whether a runner has the run.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::state::HeldLock;

use super::RunId;

/// A process that only checks the lock holds it for microseconds, so a few tries tell it from a
/// runner.
const LOCK_TRIES: u32 = 10;

const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// These are the lock files of all the runs in one event log.
#[derive(Clone)]
pub(super) struct RunLocks {
    folder: PathBuf,
}

/// While this lock lives, no other runner can take the run up. The kernel frees it if the process
/// dies.
#[derive(Debug)]
pub struct RunLock {
    run: RunId,
    _lock: HeldLock,
}

impl RunLocks {
    pub(super) fn in_folder(folder: &Path) -> RunLocks {
        RunLocks { folder: folder.to_owned() }
    }

    /// Locks a run, or returns `None` if a runner has it.
    pub(super) fn take(&self, run: RunId) -> Result<Option<RunLock>> {
        let lock = File::create(self.path(run)).context("cannot make a run's lock")?;
        for _ in 0..LOCK_TRIES {
            match lock.try_lock() {
                Ok(()) => return Ok(Some(RunLock { run, _lock: HeldLock(lock) })),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock a run"),
            }
        }
        Ok(None)
    }

    pub(super) fn is_taken(&self, run: RunId) -> bool {
        File::open(self.path(run))
            .is_ok_and(|lock| lock.try_lock_shared().map(|()| lock.unlock()).is_err())
    }

    pub(super) fn path(&self, run: RunId) -> PathBuf {
        self.folder.join(format!("{run}.lock"))
    }
}

impl RunLock {
    pub fn run(&self) -> RunId {
        self.run
    }
}
