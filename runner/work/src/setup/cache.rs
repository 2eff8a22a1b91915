//! This module caches what package managers downloaded, so that setup need not download it again
//! for the next home.
//!
//! No sandbox mounts the cache: each gets a copy. It is filled only by a setup that ran the default
//! branch's code in a clone and a home that no agent had touched. So it carries nothing from one
//! agent to another.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ringwall_base::git::{Commit, Repository};
use ringwall_base::project::Project;
use ringwall_base::state::{read_stored, write_whole};
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_sandbox::Launcher;
use tokio::task::spawn_blocking;

use crate::unit;
use crate::workspace::discard_folder;

/// The cache has this name in the project's state folder, and so has its lock.
pub const FOLDER: &str = "downloads";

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

/// Past this size, a copy for each branch costs more disk than the downloads are worth.
const CACHE_BYTES: u64 = 16 << 30;

pub(super) async fn restore(launcher: &Launcher, home: &Path) -> Result<()> {
    let project = launcher.project().clone();
    let user = launcher.user();
    let home = home.to_owned();
    let restored = spawn_blocking(move || {
        let _unchanging = project.state().lock(FOLDER)?;
        let cache = project.state().path().join(FOLDER);
        if cache.join(STAMP).exists() { copy_places(&cache, &home, user) } else { Ok(()) }
    });
    restored.await?.context("cannot copy the download cache")
}

/// Fills the cache from `home`, if `commit` has the default branch's code. No sandbox may have
/// `home` mounted.
pub(super) async fn save(
    launcher: &Launcher,
    home: &Path,
    repository: &Repository,
    commit: &Commit,
) -> Result<()> {
    let Some(trusted) = default_commit_with_same_code(repository, commit)? else { return Ok(()) };
    let project = launcher.project().clone();
    let user = launcher.user();
    let home = home.to_owned();
    if let Err(error) = spawn_blocking(move || replace(&project, &home, user, &trusted)).await? {
        ui::warn(format_args!("setup's downloads are not kept for next time: {error:#}"));
    }
    Ok(())
}

fn default_commit_with_same_code(
    repository: &Repository,
    commit: &Commit,
) -> Result<Option<Commit>> {
    let Ok(default) = repository.default_branch() else { return Ok(None) };
    let shared = repository.git(["merge-base", commit.as_str(), &default.reference()]).answer()?;
    let Some(shared) = shared.map(Commit::try_from).transpose()? else { return Ok(None) };
    let changes = repository.changes(&shared, commit)?;
    let is_prose = |path: &Path| {
        path.starts_with(unit::FOLDER) && path.extension().is_some_and(|end| end == "md")
    };
    Ok(changes.iter().all(|change| is_prose(&change.path)).then_some(shared))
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

/// Copies the downloads. Links are copied as links and never followed, and pipes and sockets are
/// left out.
fn copy_places(from: &Path, to: &Path, user: User) -> Result<()> {
    user.make_folder(to)?;
    for (path, metadata) in list_places(from)? {
        let original = from.join(&path);
        let copy = to.join(&path);
        if metadata.is_dir() {
            user.make_folder(&copy)?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(original)?, &copy)?;
            user.own(&copy)?;
        } else if metadata.is_file() {
            fs::copy(original, &copy)?;
            let plain = metadata.permissions().mode() & 0o777;
            fs::set_permissions(&copy, Permissions::from_mode(plain))?;
            user.own(&copy)?;
        }
    }
    Ok(())
}

/// Lists what there is to copy, with each folder before its contents. If that is too much, this
/// fails before anything is copied.
fn list_places(from: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let is_wanted = |path: &Path, is_folder: bool| {
        PLACES
            .iter()
            .map(Path::new)
            .any(|place| if place.starts_with(path) { is_folder } else { path.starts_with(place) })
    };
    let mut listed = Vec::new();
    let mut pending = vec![PathBuf::new()];
    let mut size = 0;
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(from.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let metadata = entry.metadata()?;
            if !is_wanted(&path, metadata.is_dir()) {
                continue;
            }
            size += metadata.len();
            if size > CACHE_BYTES {
                bail!("they are larger than {} GiB", CACHE_BYTES >> 30);
            }
            pending.extend(metadata.is_dir().then(|| path.clone()));
            listed.push((path, metadata));
        }
    }
    Ok(listed)
}

#[cfg(test)]
mod tests {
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
