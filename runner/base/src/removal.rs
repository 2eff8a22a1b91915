//! This module deletes a tree that an agent made, which may have links and any depth, modes and
//! names.
//!
//! `fs::remove_dir_all` needs a descriptor and a stack frame for each level, and the right to write
//! each folder. This code instead moves a deep folder up to the top, and deletes it from there.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A folder whose path is longer than the top's by more than this is moved up before it is deleted.
/// With two more names of 255 bytes, a path still fits in the 1,024 bytes that macOS allows.
const DEEPEST_BYTES: usize = 128;

/// Deletes `top` and everything below it, and follows no link. Nothing else may be writing there.
/// If something cannot be deleted, the rest is still deleted, and the first error is returned.
pub fn remove_all(top: &Path) -> io::Result<()> {
    if !open_up(top)? {
        return fs::remove_file(top);
    }
    let mut removal = Removal { top, moved_up: Vec::new(), next_name: 0 };
    let mut outcome = removal.empty(top);
    while let Some(folder) = removal.moved_up.pop() {
        outcome = outcome.and(removal.remove(&folder));
    }
    outcome.and_then(|()| fs::remove_dir(top))
}

/// Returns whether `path` is a folder and not a link to one. If it is, its mode is set so that its
/// owner can list and write it.
pub fn open_up(path: &Path) -> io::Result<bool> {
    let is_folder = path.symlink_metadata()?.is_dir();
    if is_folder {
        // The mode of another user's folder cannot be changed. The operation that it then forbids
        // gives the better error.
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
    }
    Ok(is_folder)
}

struct Removal<'a> {
    top: &'a Path,
    moved_up: Vec<PathBuf>,
    next_name: u64,
}

impl Removal<'_> {
    fn empty(&mut self, folder: &Path) -> io::Result<()> {
        let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
        let mut outcome = Ok(());
        for path in paths.collect::<io::Result<Vec<_>>>()? {
            outcome = outcome.and(self.remove(&path));
        }
        outcome
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        if !open_up(path)? {
            return fs::remove_file(path);
        }
        if path.as_os_str().len() > self.top.as_os_str().len() + DEEPEST_BYTES {
            return self.move_up(path);
        }
        let emptied = self.empty(path);
        fs::remove_dir(path).or_else(|error| emptied.and(Err(error)))
    }

    fn move_up(&mut self, folder: &Path) -> io::Result<()> {
        loop {
            self.next_name += 1;
            let place = self.top.join(self.next_name.to_string());
            match place.symlink_metadata() {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    fs::rename(folder, &place)?;
                    self.moved_up.push(place);
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }
}
