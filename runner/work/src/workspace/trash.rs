//! This module deletes what an agent could write. It follows no link, and leaves nothing half
//! deleted in its old place.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::project::Project;
use ringwall_base::removal::{open_up, remove_all};
use ringwall_base::ui;

const TRASH: &str = "trash";

/// Moves a folder or file of the project's state away in one step, and then deletes it. No
/// sandbox may have it mounted. It is no error if it is not there.
pub fn discard_folder(project: &Project, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied) {
        return Ok(());
    }
    let _not_being_emptied = lock_trash(project, fs::File::lock_shared)?;
    let bin = tempfile::tempdir_in(project.state().folder(TRASH)?)?.keep();
    // Moving a folder writes its `..` entry, so the folder must be writable.
    open_up(path)
        .and_then(|_| fs::rename(path, bin.join("discarded")))
        .with_context(|| format!("cannot delete {}", path.display()))?;
    remove(&bin);
    Ok(())
}

/// Finishes the deletions that a crash cut short, unless another deletion is under way.
pub fn empty_trash(project: &Project) -> Result<()> {
    if let Ok(_alone) = lock_trash(project, |trash| Ok(trash.try_lock()?)) {
        for entry in fs::read_dir(project.state().folder(TRASH)?)? {
            remove(&entry?.path());
        }
    }
    Ok(())
}

fn lock_trash(project: &Project, lock: fn(&fs::File) -> io::Result<()>) -> Result<fs::File> {
    let trash = fs::File::open(project.state().folder(TRASH)?)?;
    lock(&trash)?;
    Ok(trash)
}

fn remove(folder: &Path) {
    if let Err(error) = remove_all(folder) {
        ui::warn(format_args!("cannot delete all of {}: {error}", folder.display()));
    }
}
