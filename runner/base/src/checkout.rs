//! This module reads and writes files in a checkout that an agent may have written. It follows no
//! link, and runs nothing that it finds there.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown, lchown};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::fs::OFlags;

use crate::state::read_if_present;

/// Writes a file in `folder`, never through a link.
///
/// The file is written in place. Renaming a new file over it would end its read-only mount in every
/// running sandbox.
pub fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    let write = || {
        let is_new = path.symlink_metadata().is_err();
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).custom_flags(flags).open(&path)?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)?;
        if is_new && rustix::process::geteuid().is_root() {
            let owner = folder.metadata()?;
            fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
        }
        file.sync_data()
    };
    let link = if path.is_symlink() { ", which is a link" } else { "" };
    write().with_context(|| format!("cannot write {}{link}", path.display()))
}

/// Makes the folder `path` below `top`, and any missing parents, never through a link.
pub fn make_folder_below(top: &Path, path: &str) -> Result<PathBuf> {
    std::fs::create_dir_all(top).with_context(|| format!("cannot make {}", top.display()))?;
    let mut folder = top.to_owned();
    for name in Path::new(path) {
        folder.push(name);
        if std::fs::create_dir(&folder).is_ok() {
            give_to_owner(top, &folder)?;
        }
        if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            bail!("cannot make {}; is a link or a file in the way?", folder.display());
        }
    }
    Ok(folder)
}

/// Gives everything at or below `path` to the owner of `top`. This does nothing unless the caller
/// is root.
pub fn give_to_owner(top: &Path, path: &Path) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        let owner = top.metadata()?;
        for entry in walkdir::WalkDir::new(path) {
            lchown(entry?.path(), Some(owner.uid()), Some(owner.gid()))?;
        }
    }
    Ok(())
}

/// Makes git ignore a file in `root`, through `.git/info/exclude`, so that only this user is
/// affected. If `is_excluded` is false, that is undone.
pub fn exclude(root: &Path, name: &str, is_excluded: bool) -> Result<()> {
    let Some(answer) = git(root, &["rev-parse", "--git-common-dir", "--show-prefix"]) else {
        return Ok(());
    };
    let (repository, prefix) = answer.split_once('\n').unwrap_or((&answer, ""));
    let folder = root.join(repository).join("info");
    let escaped = |c: char| if "\\*?[".contains(c) { format!("\\{c}") } else { c.to_string() };
    let pattern = format!("/{}{name}", prefix.chars().map(escaped).collect::<String>());
    std::fs::create_dir_all(&folder)?;
    let old = read_if_present(&folder.join("exclude"))?.unwrap_or_default();
    if folder.is_symlink() || old.lines().any(|line| line == pattern) == is_excluded {
        return Ok(());
    }
    let others = old.lines().filter(|line| *line != pattern);
    let lines: String =
        others.chain(is_excluded.then_some(&*pattern)).map(|line| format!("{line}\n")).collect();
    write(&folder, "exclude", &lines)
}

/// Returns `path` in its normal form, if it leads to a file or a folder in `top` through no link.
/// The engine would follow a link on the machine, and mount whatever an agent had pointed it at.
pub fn real_path(top: &Path, path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        let Component::Normal(name) = component else { return None };
        real.push(name);
        let kind = top.join(&real).symlink_metadata().ok()?.file_type();
        if !kind.is_dir() && !kind.is_file() {
            return None;
        }
    }
    Some(real)
}

/// Runs a git query in a checkout, with the settings that could start a program turned off. Returns
/// `None` if git fails.
pub fn git(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Option<String> {
    let output = Command::new("git")
        .args(["--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never"])
        // Root may start a sandbox on another user's checkout.
        .args(["-c", "safe.directory=*"])
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}
