//! This module deletes what an agent could write. It follows no link, and leaves nothing half
//! deleted in its old place.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::project::Project;
use ringwall_base::removal::{open_up, remove_all};
use ringwall_base::state::random_id;
use ringwall_base::{sweeper, ui};

const TRASH: &str = "trash";

/// Moves a folder or file of the project's state away in one step, and then deletes it. No
/// sandbox may be able to write it. It is no error if it is not there.
pub fn discard_folder(project: &Project, path: &Path) -> Result<()> {
    move_to_trash(project, path)?.map_or(Ok(()), |moved| remove_unless_taken(&moved))
}

/// Does what [`discard_folder`] does, but leaves the deletion of a folder to the sweeper.
pub fn discard_later(project: &Project, path: &Path) -> Result<()> {
    match move_to_trash(project, path)? {
        Some(moved) if !sweeper::leave(project) => remove_unless_taken(&moved),
        _ => Ok(()),
    }
}

/// Deletes what is in the trash, but for what another process is deleting.
pub(super) fn empty_trash(project: &Project) -> Result<()> {
    let mut entries = fs::read_dir(project.state().path().join(TRASH)).into_iter().flatten();
    entries.try_for_each(|entry| remove_unless_taken(&entry?.path()))
}

/// Returns the place of a folder in the trash. Anything else is deleted at once.
fn move_to_trash(project: &Project, path: &Path) -> Result<Option<PathBuf>> {
    if path.symlink_metadata().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied) {
        return Ok(None);
    }
    let place = project.state().folder(TRASH)?.join(random_id()?);
    // Moving a folder writes its `..` entry, so the folder must be writable.
    let moved = open_up(path).and_then(|is_folder| match is_folder {
        true => fs::rename(path, &place).map(|()| Some(place)),
        false => fs::remove_file(path).map(|()| None),
    });
    match moved {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        moved => moved.with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// Two removals of one tree would get in each other's way, so each holds a lock on its folder.
fn remove_unless_taken(folder: &Path) -> Result<()> {
    let lock = match fs::File::open(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        lock => lock.with_context(|| format!("cannot delete {}", folder.display()))?,
    };
    if lock.try_lock().is_ok() && folder.exists() {
        remove(folder);
    }
    Ok(())
}

fn remove(folder: &Path) {
    if let Err(error) = remove_all(folder) {
        ui::warn(format_args!("cannot delete all of {}: {error}", folder.display()));
    }
}
