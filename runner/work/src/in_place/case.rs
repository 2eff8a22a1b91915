//! This module detects file systems that ignore case. A mount covers one spelling of a name, so on
//! such a file system `.ENV` or `.git/CONFIG` opens the file below the cover.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ringwall_base::error::Failure;
use ringwall_base::ui;
use walkdir::WalkDir;

/// This holds what the read-only files were, where an agent could change them under another spelling.
#[derive(Default)]
pub(super) struct WeakCovers {
    paths: Vec<PathBuf>,
    before: BTreeMap<PathBuf, (u64, i64, i64)>,
}

/// Says why covers do not hold, if another spelling opens one of the `covered` paths. Some file systems
/// decide this for each folder, so each path is tried. The folders above a cover are mounts too, and so
/// are among the paths.
pub(super) fn weakness(covered: impl Iterator<Item: AsRef<Path>>) -> Option<String> {
    let path = covered.into_iter().find(|path| has_other_spelling(path.as_ref()))?;
    Some(format!(
        "the file system of {} ignores case, so no mount can cover a file there: .ENV would open \
         .env, and .git/CONFIG git's settings",
        path.as_ref().parent()?.display()
    ))
}

pub(super) fn refusal(weakness: String) -> Failure {
    Failure::usage(weakness)
        .hint("work on a clone: `ringwall run --branch NAME`")
        .hint("or keep the checkout on a file system that tells case apart")
        .hint("or accept that, with `covers = \"optional\"` under [sandbox]")
}

impl WeakCovers {
    pub(super) fn note(paths: Vec<PathBuf>) -> WeakCovers {
        WeakCovers { before: stamps(&paths), paths }
    }

    /// Names each file that has changed since, or is new.
    pub(super) fn warn_of_changes(&self) {
        for (path, now) in stamps(&self.paths) {
            if self.before.get(&path) != Some(&now) {
                ui::warn(format_args!(
                    "{} changed while the sandbox ran. Unless you changed it, read it before you run \
                     git or Compose here",
                    path.display()
                ));
            }
        }
    }
}

fn stamps(paths: &[PathBuf]) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let entries =
        paths.iter().flat_map(|path| WalkDir::new(path).follow_root_links(false)).flatten();
    let files = entries.filter_map(|entry| {
        let found = entry.metadata().ok().filter(|found| !found.is_dir())?;
        Some((entry.into_path(), (found.len(), found.ctime(), found.ctime_nsec())))
    });
    files.collect()
}

fn has_other_spelling(path: &Path) -> bool {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return false };
    let spellings = BTreeSet::from([name.to_ascii_lowercase(), name.to_ascii_uppercase()]);
    let both_open = spellings.iter().all(|name| folder.join(name).symlink_metadata().is_ok());
    // Where case counts, two spellings that both open are listed as two entries.
    let listed = || {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(|entry| spellings.contains(&entry.file_name())).count()
    };
    both_open && listed() < spellings.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_files_whose_names_differ_in_case_are_no_reason_to_refuse() {
        let folder = tempfile::tempdir().unwrap();
        let paths = [".env", ".ENV", "Mixed", "123"].map(|name| folder.path().join(name));
        paths.iter().for_each(|path| fs::write(path, "").unwrap());
        assert!(weakness(paths.iter()).is_none());
    }
}
