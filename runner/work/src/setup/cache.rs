//! This module caches what package managers downloaded, so that setup need not download it again
//! for the next home.
//!
//! No sandbox mounts the cache: each gets a copy. It is filled only by a setup that ran the default
//! branch's code in a clone and a home that no agent had touched. So it carries nothing from one
//! agent to another.

use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::git::Commit;
use ringwall_base::project::Project;
use ringwall_base::state::{read_stored, write_whole};
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_sandbox::Launcher;

use super::tree::{self, Listing};
use crate::workspace::discard_folder;

/// The cache has this name in the project's state folder, and so has its lock.
const FOLDER: &str = "downloads";

/// This file names the commit of the default branch that the cache was made for. It is written
/// last.
const STAMP: &str = "commit";

/// Tools keep downloads at these places in a home. Their settings and logins are elsewhere.
const PLACES: [&str; 12] = [
    ".cache",
    ".npm/_cacache",
    ".yarn/berry/cache",
    ".local/share/pnpm/store",
    ".bun/install/cache",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg/mod",
    ".m2/repository",
    ".gradle/caches",
    ".gradle/wrapper",
    ".nuget/packages",
];

/// Says whether `path`, in a home, is at or below a place for downloads.
pub(super) fn holds(path: &Path) -> bool {
    PLACES.iter().any(|place| path.starts_with(place))
}

/// Deletes the cache.
pub fn forget(project: &Project) -> Result<()> {
    let _not_being_copied = project.state().lock(FOLDER)?;
    discard_folder(project, &project.state().path().join(FOLDER))
}

/// Gives a new home a copy of the cache.
pub(super) fn restore(launcher: &Launcher, home: &Path) -> Result<()> {
    let state = launcher.project().state();
    let _unchanging = state.lock(FOLDER)?;
    let cache = state.path().join(FOLDER);
    if !cache.join(STAMP).exists() {
        return Ok(());
    }
    let restore = || {
        launcher.user().make_folder(home)?;
        let copy = tempfile::tempdir_in(home)?;
        copy_places(&cache, copy.path(), launcher.user())?;
        tree::merge(copy.path(), home)
    };
    restore().context("cannot copy the download cache")
}

/// Fills the cache from `home`, where setup ran the code that the default branch has at `commit`. No
/// sandbox may have `home` mounted.
pub(super) fn save(launcher: &Launcher, home: &Path, commit: &Commit) {
    if let Err(error) = replace(launcher.project(), home, launcher.user(), commit) {
        ui::warn(format_args!("setup's downloads are not kept for next time: {error:#}"));
    }
}

fn replace(project: &Project, home: &Path, user: User, commit: &Commit) -> Result<()> {
    let _alone = project.state().lock(FOLDER)?;
    let cache = project.state().path().join(FOLDER);
    if read_stored(&cache.join(STAMP))?.as_deref() == Some(commit.as_str()) {
        return Ok(());
    }
    discard_folder(project, &cache)?;
    match copy_places(home, &project.state().folder(FOLDER)?, user) {
        Ok(()) => write_whole(&cache.join(STAMP), commit.as_str()),
        Err(error) => discard_folder(project, &cache).and(Err(error)),
    }
}

/// Copies the downloads into the empty folder `to`.
fn copy_places(from: &Path, to: &Path, user: User) -> Result<()> {
    let is_wanted = |path: &Path, is_folder: bool| {
        PLACES
            .iter()
            .map(Path::new)
            .any(|place| if place.starts_with(path) { is_folder } else { path.starts_with(place) })
    };
    Listing::of(from, is_wanted)?.copy(to, user)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn only_downloads_are_copied_and_no_link_is_followed() {
        let home = Sample::new();
        let outside = Sample::new();
        outside.write("registry/private", "");
        for path in [".cache/pip/wheel", ".npm/_cacache/package", ".npm/_logs/log", ".npmrc"] {
            home.write(path, "");
        }
        let from = home.repository.top();
        symlink(outside.repository.top(), from.join(".cargo")).unwrap();
        symlink(outside.repository.top(), from.join(".cache/link")).unwrap();
        let to = tempfile::tempdir().unwrap();
        copy_places(from, to.path(), User::current()).unwrap();

        let mut find = std::process::Command::new("find");
        let found = find.current_dir(&to).args([".", "!", "-type", "d"]).output().unwrap().stdout;
        let mut found: Vec<_> = str::from_utf8(&found).unwrap().lines().collect();
        found.sort();
        assert_eq!(found, ["./.cache/link", "./.cache/pip/wheel", "./.npm/_cacache/package"]);
    }
}
