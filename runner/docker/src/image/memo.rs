//! This module caches facts about programs that are slow to find out, until the program's file
//! changes.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ringwall_base::state::{cache_home, make_private_folder, write_whole};
use ringwall_sandbox::build_context::digest;

/// A stamp identifies the present state of a program's file.
pub(super) struct Stamp<'a> {
    path: &'a Path,
    stamp: String,
}

impl Stamp<'_> {
    pub(super) fn of(path: &Path) -> std::io::Result<Stamp<'_>> {
        let file = fs::metadata(path)?;
        // Package managers set a fixed modification time, but nothing can set the change time.
        let stamp =
            format!("{} {} {} {}\n", file.len(), file.mtime(), file.ctime(), file.ctime_nsec());
        Ok(Stamp { path, stamp })
    }

    pub(super) fn recall(&self) -> Option<String> {
        Some(recall(self.path.as_os_str().as_bytes())?.strip_prefix(&self.stamp)?.into())
    }

    pub(super) fn keep(&self, fact: String) -> String {
        keep(self.path.as_os_str().as_bytes(), &format!("{}{fact}", self.stamp));
        fact
    }
}

pub(super) fn recall(key: &[u8]) -> Option<String> {
    fs::read_to_string(folder()?.join(digest([key]))).ok()
}

/// Stores `fact` under `key`. A cache that cannot be written only costs time, so that is no error.
pub(super) fn keep(key: &[u8], fact: &str) {
    let Some(folder) = folder() else { return };
    let _ =
        make_private_folder(&folder).and_then(|()| write_whole(&folder.join(digest([key])), fact));
}

fn folder() -> Option<PathBuf> {
    Some(cache_home().ok()?.join("images"))
}
