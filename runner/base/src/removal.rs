//! Deleting a tree that an agent shaped: of any depth, with any modes and names, and with links.
//!
//! `fs::remove_dir_all` needs a descriptor and a stack frame for each level, and the right to write
//! each folder. Here a deep folder is moved up to the top, and deleted from there.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// How far below the top a folder is deleted where it is. With two names of 255 bytes more, a path
/// still fits the 1,024 bytes of macOS.
const DEEPEST_BYTES: usize = 128;

/// Deletes `top` and all below it, and follows no link. Nothing else may be writing there. What
/// cannot be deleted does not keep the rest, and gives the error.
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

/// Whether `path` itself is a folder, which its owner can then list and write.
pub fn open_up(path: &Path) -> io::Result<bool> {
    let is_folder = path.symlink_metadata()?.is_dir();
    if is_folder {
        // Another user's folder keeps its mode, and what that forbids is the error to report.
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
