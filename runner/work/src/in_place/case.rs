//! This module detects file systems that ignore case. A mount covers one spelling of a name, so on
//! such a file system `.ENV` or `.git/CONFIG` opens the file below the cover.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use ringwall_base::error::Failure;

/// Returns a failure if another spelling opens one of the `covered` paths. Some file systems decide
/// this for each folder, so each path is tried. The folders above a cover are mounts too, and so
/// are among the paths.
pub(super) fn refusal(covered: impl Iterator<Item: AsRef<Path>>) -> Option<Failure> {
    let path = covered.into_iter().find(|path| has_other_spelling(path.as_ref()))?;
    let message = format!(
        "the file system of {} ignores case, so no mount can cover a file there: .ENV would open \
         .env, and .git/CONFIG git's settings",
        path.as_ref().parent()?.display()
    );
    let failure = Failure::usage(message).hint("work on a clone: `ringwall run --branch NAME`");
    Some(failure.hint("or keep the checkout on a file system that tells case apart"))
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
        assert!(refusal(paths.iter()).is_none());
    }
}
