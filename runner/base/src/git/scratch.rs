//! Short-lived folders beside the repository's objects.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Repository;
use crate::removal::remove_all;

/// `git gc` also removes old folders whose names start with `tmp_`.
const PREFIX: &str = "tmp_objdir-ringwall-";

/// A folder that the checkout's owner can write, and that is removed with this value.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    /// Shared by every scratch folder in use.
    _lock: File,
}

impl Repository {
    /// A new scratch folder. If no other is in use, those that a crash left are removed first.
    pub fn scratch(&self) -> Result<Scratch> {
        let objects = self.common.join("objects");
        let lock = File::open(&objects)?;
        if lock.try_lock().is_ok() {
            for entry in fs::read_dir(&objects)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                    // One that resists is in nobody's way.
                    let _ = remove_all(&entry.path());
                }
            }
        }
        lock.lock_shared()?;
        let folder = TempDir::with_prefix_in(PREFIX, &objects)
            .with_context(|| format!("cannot write in {}", objects.display()))?;
        self.give_to_owner(folder.path())?;
        Ok(Scratch { folder, _lock: lock })
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
