//! This module finds what setup changed in one new clone, and makes the same changes in another.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::tree::{self, Fingerprint};

/// Tools such as husky and pre-commit change these parts of a `.git`. Its other parts say which
/// commit a clone is at, and so stay each clone's own.
const GIT_PARTS: [&str; 4] = ["config", "hooks", "info", "modules"];

/// This is what a clone held before setup ran there.
pub(super) struct Before(BTreeMap<PathBuf, Fingerprint>);

/// This lists each topmost path that setup added, changed or deleted, with what was there before.
/// What setup left at the nth path is kept in a folder of parts, under the name n.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Overlay(Vec<(PathBuf, Fingerprint)>);

impl Before {
    pub(super) fn of(clone: &Path) -> Result<Before> {
        let mut found = BTreeMap::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            for path in entries(clone, &folder)? {
                let fingerprint = Fingerprint::of(&clone.join(&path))?;
                pending.extend((fingerprint == Fingerprint::Folder).then(|| path.clone()));
                found.insert(path, fingerprint);
            }
        }
        Ok(Before(found))
    }

    /// Moves what has changed out of `clone`, and into the folder `parts`.
    pub(super) fn take_changes(mut self, clone: &Path, parts: &Path) -> Result<Overlay> {
        let mut changed = Vec::new();
        let mut pending = vec![PathBuf::new()];
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            for path in entries(clone, &folder)? {
                let was = self.0.remove(&path).unwrap_or(Fingerprint::Absent);
                if was == Fingerprint::Absent || was != Fingerprint::of(&clone.join(&path))? {
                    changed.push((path, was));
                } else if was == Fingerprint::Folder {
                    folders.push(path.clone());
                    pending.push(path);
                }
            }
        }
        folders.sort();
        let is_topmost = |path: &Path| {
            path.parent().is_some_and(|parent| folders.binary_search(&parent.into()).is_ok())
        };
        changed.extend(self.0.into_iter().filter(|(deleted, _)| is_topmost(deleted)));
        for (number, (path, _)) in changed.iter().enumerate() {
            tree::replace(&clone.join(path), &parts.join(number.to_string()))?;
        }
        Ok(Overlay(changed))
    }
}

/// Lists what counts in one folder of a clone.
fn entries(clone: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let is_git = folder.file_name() == Some(OsStr::new(".git"));
    let mut paths = Vec::new();
    for entry in fs::read_dir(clone.join(folder))? {
        let name = entry?.file_name();
        if !is_git || GIT_PARTS.iter().any(|part| name == *part) {
            paths.push(folder.join(name));
        }
    }
    Ok(paths)
}

impl Overlay {
    /// Says whether the new clone at `clone` has, at each of these paths, what setup found there. A
    /// commit can put a link on the way to one, and then the overlay does not fit.
    pub(super) fn fits(&self, clone: &Path) -> bool {
        self.0.iter().all(|(path, was)| {
            is_behind_folders(clone, path)
                && Fingerprint::of(&clone.join(path)).is_ok_and(|found| found == *was)
        })
    }

    /// Says whether a change to `path` can keep the overlay from fitting.
    pub(super) fn overlaps(&self, path: &Path) -> bool {
        self.0.iter().any(|(own, _)| own.starts_with(path) || path.starts_with(own))
    }

    /// Moves the wanted parts of a copy into a clone that the overlay fits.
    pub(super) fn apply(
        &self,
        parts: &Path,
        clone: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let mut numbered = self.0.iter().enumerate().filter(|(_, (path, _))| is_wanted(path));
        numbered.try_for_each(|(number, (path, _))| {
            tree::replace(&parts.join(number.to_string()), &clone.join(path))
        })
    }
}

/// Says whether each part of the way from `top` to `path` is a folder, and not a link to one.
pub(super) fn is_behind_folders(top: &Path, path: &Path) -> bool {
    let mut way: Vec<_> = path.ancestors().skip(1).collect();
    way.reverse();
    way.iter().all(|folder| top.join(folder).symlink_metadata().is_ok_and(|found| found.is_dir()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use ringwall_base::git::sample::Sample;

    use super::*;

    fn clone() -> Sample {
        let sample = Sample::new();
        sample.commit(&[("lock", "old"), ("src/main", ""), ("old/deep/file", ""), ("same", "")]);
        sample
    }

    /// Does as a setup might, and returns its overlay and parts.
    fn set_up() -> (Overlay, tempfile::TempDir) {
        let sample = clone();
        let top = sample.repository.top();
        let before = Before::of(top).unwrap();
        for path in ["lock", "src/built", ".venv/bin/tool", ".git/hooks/own", ".git/HEAD"] {
            sample.write(path, "new");
        }
        sample.write("same", "");
        fs::remove_dir_all(top.join("old")).unwrap();
        let parts = tempfile::tempdir().unwrap();
        (before.take_changes(top, parts.path()).unwrap(), parts)
    }

    #[test]
    fn another_clone_gets_what_setup_changed_and_keeps_its_own_commits() {
        let (overlay, parts) = set_up();
        let other = clone();
        let head = other.commit(&[("same", "work"), ("src/main", "work")]);
        let top = other.repository.top();
        assert!(overlay.fits(top));
        overlay.apply(parts.path(), top, |_| true).unwrap();
        for path in ["lock", "src/built", ".venv/bin/tool", ".git/hooks/own"] {
            assert_eq!(other.read(path), "new");
        }
        assert_eq!([other.read("same"), other.read("src/main")], ["work", "work"]);
        assert!(!top.join("old").exists());
        assert_eq!(other.repository.head().unwrap(), head);
    }

    #[test]
    fn an_overlay_fits_no_clone_that_differs_where_it_would_write() {
        let (overlay, _parts) = set_up();
        for path in ["lock", "src/built", ".venv/theirs"] {
            let other = clone();
            other.write(path, "work");
            assert!(!overlay.fits(other.repository.top()), "{path}");
            assert!(overlay.overlaps(Path::new(path)));
        }
        assert!(!overlay.overlaps(Path::new("src/main")));

        let other = clone();
        let top = other.repository.top();
        fs::rename(top.join("src"), top.join("outside")).unwrap();
        symlink("outside", top.join("src")).unwrap();
        assert!(!overlay.fits(top));
    }
}
