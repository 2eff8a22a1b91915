//! This module makes short-lived folders beside the repository's objects.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Repository;
use crate::removal::remove_all;

/// The prefix starts with `tmp_` so that `git gc` also removes old folders that were left behind.
const PREFIX: &str = "tmp_objdir-ringwall-";

/// A scratch folder can be written by the checkout's owner, and is removed when this value is
/// dropped.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    /// Every scratch folder in use holds this shared lock.
    _lock: File,
}

impl Repository {
    /// Makes a scratch folder. If no other is in use, those that a crash left are removed first.
    pub fn scratch(&self) -> Result<Scratch> {
        let objects = self.common.join("objects");
        let lock = File::open(&objects)?;
        if lock.try_lock().is_ok() {
            for entry in fs::read_dir(&objects)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                    // A folder that cannot be removed is in nobody's way.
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
