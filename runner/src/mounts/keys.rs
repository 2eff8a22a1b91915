//! This module looks for keys in a folder that is about to be mounted.

use std::fs;
use std::path::{Path, PathBuf};

use ringwall_work::home::is_store_name;

/// The search for keys goes level by level and stops after this many entries, so that a large
/// folder does not hold up a start.
const SEARCHED_ENTRIES: usize = 20_000;

/// Returns the first path in or above `source` whose name suggests a key.
pub(super) fn first_key(source: &Path) -> Option<PathBuf> {
    let is_key =
        |path: &&Path| is_store_name(&path.file_name().unwrap_or_default().to_string_lossy());
    let mut found = vec![source.to_owned()];
    let mut next = 0;
    while let Some(path) = found.get(next) {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            found.extend(entries.take(SEARCHED_ENTRIES - found.len()).map(|entry| entry.path()));
        }
        next += 1;
    }
    source.ancestors().chain(found.iter().map(PathBuf::as_path)).find(is_key).map(Path::to_owned)
}
