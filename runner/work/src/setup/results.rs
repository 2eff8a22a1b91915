//! This module stores, finds and prunes the results of setup.
//!
//! No sandbox mounts a result: each gets a copy. A result appears and disappears by one rename, so
//! whoever copies one gets either all of it or an error.
//!
//! ```text
//! results/KEY-SANDBOX/   its time says when the result was made
//!   result.json   `Record`. Its time says when the result was last used
//!   files/
//!     home/       all that setup left in its home
//!     parts/      what it left in its clone: see `Overlay`
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use ringwall_base::git::Commit;
use ringwall_base::project::Project;
use ringwall_base::state::write_whole;
use ringwall_base::user::User;
use serde::{Deserialize, Serialize};

use super::FOLDER;
use super::overlay::Overlay;
use super::tree::{Listing, Size};
use crate::workspace::discard_folder;

/// A result is deleted this long after it was made, so that a change to a file which is no listed
/// input, or a new release of a package, comes through in the end.
pub const MAX_AGE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// A project's results are deleted past this size, beginning with the one that was used longest ago.
const MAX_TOTAL_BYTES: u64 = 20 << 30;

const RECORD: &str = "result.json";
const FILES: &str = "files";
pub(super) const HOME: &str = "home";
pub(super) const PARTS: &str = "parts";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// Setup ran in the sandbox with this id, on a clone of this commit.
    pub(super) sandbox: String,
    pub(super) commit: Commit,
    /// A result from the default branch has no owner, and serves all.
    pub(super) owner: Option<String>,
    pub(super) overlay: Overlay,
    /// Git ignores these paths for setup's sake.
    pub(super) added: Vec<String>,
    /// Setup changed these tracked files, and left them with these marks.
    pub(super) changed: BTreeMap<String, String>,
    /// A machine that loses power can leave files empty, which shows in the size.
    pub(super) size: Size,
}

pub(super) struct StoredResult {
    folder: PathBuf,
    pub(super) record: Record,
}

/// Returns the folder in which the files of a result must be put before [`store`] is given `staged`.
pub(super) fn files_of(staged: &Path) -> PathBuf {
    staged.join(FILES)
}

/// Makes the folder `staged` a result for `key`.
pub(super) fn store(
    project: &Project,
    key: &str,
    staged: &Path,
    record: Record,
) -> Result<StoredResult> {
    // An installer can end well after a write of its own has failed.
    ringwall_sandbox::check_room(staged)?;
    write_whole(&staged.join(RECORD), serde_json::to_vec(&record)?)?;
    let results = project.state().folder(Path::new(FOLDER).join("results"))?;
    let folder = results.join(format!("{key}-{}", record.sandbox));
    fs::rename(staged, &folder)?;
    prune(project)?;
    Ok(StoredResult { folder, record })
}

/// Returns the results for `key`, with those that serve all first.
pub(super) fn find(project: &Project, key: &str) -> Vec<StoredResult> {
    let is_for_key = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(key.as_bytes()))
    };
    let mut found: Vec<_> =
        folders(project).into_iter().filter(is_for_key).filter_map(StoredResult::open).collect();
    found.sort_by_key(|result| result.record.owner.is_some());
    found
}

/// Deletes the results that were made for `owner` alone.
pub fn forget_own(project: &Project, owner: &str) -> Result<()> {
    let all = folders(project).into_iter().filter_map(StoredResult::open);
    all.filter(|result| result.record.owner.as_deref() == Some(owner))
        .try_for_each(|result| result.discard(project))
}

/// Deletes the results that are damaged, or past the limits of age and size.
pub(super) fn prune(project: &Project) -> Result<()> {
    let mut kept_bytes = 0;
    for folder in folders(project) {
        let made = folder.metadata().and_then(|folder| folder.modified());
        let is_fresh = made.is_ok_and(|time| time.elapsed().unwrap_or_default() < MAX_AGE);
        let fresh = StoredResult::open(folder.clone()).filter(|_| is_fresh);
        match fresh.map(|result| kept_bytes + result.record.size.bytes) {
            Some(bytes) if bytes <= MAX_TOTAL_BYTES => kept_bytes = bytes,
            _ => discard_folder(project, &folder)?,
        }
    }
    Ok(())
}

/// Lists the results' folders, beginning with the one that was used last.
fn folders(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.state().path().join(FOLDER).join("results"));
    let mut folders: Vec<_> = entries.into_iter().flatten().flatten().map(|at| at.path()).collect();
    folders.sort_by_cached_key(|folder| Reverse(last_used(folder)));
    folders
}

fn last_used(folder: &Path) -> Option<SystemTime> {
    folder.join(RECORD).metadata().and_then(|record| record.modified()).ok()
}

impl StoredResult {
    fn open(folder: PathBuf) -> Option<StoredResult> {
        let record = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        Some(StoredResult { folder, record })
    }

    /// Copies the result's [`HOME`] and [`PARTS`] into the empty folder `to`.
    pub(super) fn copy(&self, to: &Path, user: User) -> Result<()> {
        File::open(self.folder.join(RECORD))?.set_modified(SystemTime::now())?;
        let listing = Listing::of(&files_of(&self.folder), |_, _| true)?;
        if listing.size() != self.record.size {
            bail!("it is damaged");
        }
        listing.copy(to, user)
    }

    pub(super) fn discard(&self, project: &Project) -> Result<()> {
        discard_folder(project, &self.folder)
    }
}
