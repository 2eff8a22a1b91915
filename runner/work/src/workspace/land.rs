//! This module moves a branch to commits that came back, if that can neither overwrite anything nor
//! make anything run on this machine.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, FileMode, Repository, TreeEntry};
use ringwall_base::text::escape;

use super::holder::BranchHolder;
use super::parked::{self, Parked, WaitingBranch};
use super::start::{self, PriorCommits};
use super::{lfs, merge_command, sensitive};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Landing {
    /// The branch has the commits already.
    Nothing,
    Landed {
        branch: Branch,
        tip: Commit,
        commits: u64,
    },
    Parked(Parked),
}

/// Calls [`land_after`] for a `tip` that was just made on top of the branch.
pub fn land(
    repository: &Repository,
    branch: &Branch,
    tip: &Commit,
    guarded: &[PathBuf],
) -> Result<Landing> {
    land_after(repository, branch, &PriorCommits::default(), tip, guarded)
}

/// Fast-forwards `branch` to `tip`, with the checkout that has it, or else puts the commits on a
/// waiting branch. The paths in `guarded` count as sensitive files, beside those that always do.
pub fn land_after(
    repository: &Repository,
    branch: &Branch,
    prior: &PriorCommits,
    tip: &Commit,
    guarded: &[PathBuf],
) -> Result<Landing> {
    let lock = repository.lock()?;
    let old = repository.tip(branch)?;
    if old.as_ref().map_or(Ok(false), |old| repository.contains(old, tip))? {
        return Ok(Landing::Nothing);
    }
    let waiting = parked::own(repository, branch)?;
    let start = start::find(repository, (branch, old.as_ref()), &waiting, prior, tip)?;
    // What the user has since reset or deleted does not come back a second time.
    if start.as_ref() == Some(tip) {
        return Ok(Landing::Nothing);
    }
    let holder = BranchHolder::of(repository, branch)?;
    let mut reasons = Vec::from_iter(holder_in_the_way(&holder));
    reasons.extend(history_in_the_way(repository, (branch, old.as_ref()), start.as_ref())?);
    if let Some(old) = &old
        && let Some(dropped) = start::dropped_by_both(repository, prior, &waiting, (old, tip))?
    {
        let dropped = dropped.short();
        reasons
            .push(format!("they may hold a copy of {dropped}, which you dropped: read them first"));
    }
    if let Some(commit) = prior.in_doubt.as_ref().map(Commit::short) {
        reasons.push(format!(
            "a landing of {commit} was cut short, and you may have dropped it since"
        ));
    }
    for earlier in &waiting {
        let is_merged = |into| repository.contains(into, &earlier.tip);
        if !is_merged(tip)? && !old.as_ref().map_or(Ok(false), is_merged)? {
            reasons.push(format!("earlier commits still wait on {}", earlier.name));
        }
    }
    // These reasons also matter to someone who merges by hand, so they are given beside any other.
    if let Some(from) = start.as_ref().or(old.as_ref()) {
        reasons.extend(files_in_the_way(repository, &holder, (from, tip), guarded)?);
    }
    if let (Some(old), []) = (&old, &reasons[..]) {
        match advance(repository, holder.checkout(), branch, (old, tip), &lock)? {
            Some(refusal) => reasons.push(format!("git refused: {refusal}")),
            None => {
                delete_merged(repository, &waiting)?;
                let commits = repository.count(old, tip)?;
                return Ok(Landing::Landed { branch: branch.clone(), tip: tip.clone(), commits });
            }
        }
    }
    let reason = reasons.join("; and ");
    parked::park(repository, branch, (start.as_ref(), tip), &reason).map(Landing::Parked)
}

fn holder_in_the_way(holder: &BranchHolder) -> Option<String> {
    match holder {
        BranchHolder::Nobody | BranchHolder::Checkout(_) => None,
        BranchHolder::Busy { operation, .. } => {
            Some(format!("{operation} is under way on the branch: finish that first"))
        }
        BranchHolder::Missing(top) => Some(format!(
            "the branch is checked out in {}, which is gone: if you moved that, run \
             `git worktree repair` in it first",
            shown(top)
        )),
    }
}

fn history_in_the_way(
    repository: &Repository,
    (branch, old): (&Branch, Option<&Commit>),
    start: Option<&Commit>,
) -> Result<Option<String>> {
    let Some(old) = old else {
        return Ok(Some(match merge_command::renamed(repository, branch)? {
            Some((name, _)) => format!("the branch was renamed to {name}"),
            None => "the branch was deleted".to_owned(),
        }));
    };
    Ok(match start {
        Some(start) if !repository.contains(old, start)? => {
            Some(format!("the work builds on {}, which you dropped or rewrote", start.short()))
        }
        Some(start) if start == old => None,
        _ => Some("the branch has moved, or its history was rewritten".to_owned()),
    })
}

fn files_in_the_way(
    repository: &Repository,
    holder: &BranchHolder,
    (from, tip): (&Commit, &Commit),
    guarded: &[PathBuf],
) -> Result<Vec<String>> {
    let changes = repository.changes(from, tip)?;
    let setting = sensitive::first_changed(repository, from, &changes, guarded)?
        .map(|path| format!("the setting {} is changed: read that first", shown(path)));
    // A later `git switch` would overwrite an ignored file just as silently as a merge would.
    let ignored = first_ignored(holder.checkout().unwrap_or(repository), &changes)?
        .map(|path| format!("your ignored {} would be overwritten: move it first", shown(&path)));
    let deleted = holder
        .checkout()
        .map_or(Ok(None), |checkout| first_deleted(checkout, &changes))?
        .map(|path| format!("{}, which you deleted, would be back", shown(path)));
    Ok(setting.into_iter().chain(ignored).chain(deleted).collect())
}

/// Moves the branch from `old` to `tip`. If git refuses, this returns git's reason.
fn advance(
    repository: &Repository,
    checkout: Option<&Repository>,
    branch: &Branch,
    (old, tip): (&Commit, &Commit),
    lock: &File,
) -> Result<Option<String>> {
    // The ref is tried first. A merge changes the files before the ref, and would leave them
    // changed if the ref turned out to be locked.
    let verify = format!("verify {} {old}\n", branch.reference());
    let mut ran = repository.git(["update-ref", "--stdin"]).input(verify).attempt()?;
    // The branch's own options could choose a strategy that drops the work.
    let options = format!("branch.{branch}.mergeOptions");
    let git = match checkout {
        Some(checkout) => checkout
            .git(["merge", "--ff-only", "--quiet", "--no-overwrite-ignore", "--no-autostash"])
            .args(["--no-squash", tip.as_str()])
            .settings(&[&lfs::NO_DOWNLOADS[..], &[(&options, "")]].concat())
            .env("GIT_REFLOG_ACTION", "ringwall: land"),
        None => repository
            .git(["update-ref", "-m", "ringwall: land", &branch.reference()])
            .args([tip.as_str(), old.as_str()]),
    };
    if ran.code == Some(0) {
        ran = git.stdin(lock.try_clone()?).attempt()?;
    }
    let first_lines: Vec<_> = ran.message.lines().take(2).flat_map(str::split_whitespace).collect();
    Ok((ran.code != Some(0)).then(|| escape(first_lines.join(" ").trim_start_matches("error: "))))
}

/// Deletes waiting branches whose commits have landed. One that git will not delete does no harm.
fn delete_merged(repository: &Repository, waiting: &[WaitingBranch]) -> Result<()> {
    for WaitingBranch { name, tip, .. } in waiting {
        if matches!(BranchHolder::of(repository, name)?, BranchHolder::Nobody) {
            repository.git(["update-ref", "-d", &name.reference(), tip.as_str()]).attempt()?;
        }
    }
    Ok(())
}

/// Finds the first file of `changes` that the user has deleted. Git would silently write it again.
fn first_deleted<'a>(checkout: &Repository, changes: &'a [TreeEntry]) -> Result<Option<&'a Path>> {
    let listed = checkout.git(["ls-files", "-z", "--deleted"]).bytes()?;
    let deleted = BTreeSet::from_iter(listed.split(|&byte| byte == 0));
    let written = changes.iter().filter(|entry| entry.mode != FileMode::Deleted);
    let mut paths = written.map(|entry| entry.path.as_path());
    Ok(paths.find(|path| deleted.contains(path.as_os_str().as_bytes())))
}

/// Finds the first path in the checkout that git ignores and that `changes` would replace.
fn first_ignored(checkout: &Repository, changes: &[TreeEntry]) -> Result<Option<PathBuf>> {
    let mut occupied = Vec::new();
    for entry in changes.iter().filter(|entry| entry.mode != FileMode::Deleted) {
        let mut path = PathBuf::new();
        for part in &entry.path {
            path.push(part);
            let Ok(there) = checkout.top().join(&path).symlink_metadata() else { break };
            if there.is_dir() && path == entry.path && entry.mode != FileMode::Submodule {
                // A file is to take the place of a folder, and so of all that is in it.
                let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"];
                let list = checkout.git(list).env("GIT_LITERAL_PATHSPECS", "1").arg(&path);
                if let Some((first, _)) = list.text()?.split_once('\0') {
                    return Ok(Some(first.into()));
                }
            }
            if !there.is_dir() || path == entry.path {
                occupied.extend([b"./", path.as_os_str().as_bytes(), b"\0"].concat());
                break;
            }
            if checkout.top().join(&path).join(".git").exists() {
                break;
            }
        }
    }
    let ignored = checkout.git(["check-ignore", "--stdin", "-z"]).input(occupied).answer()?;
    Ok(ignored.and_then(|paths| Some(paths.split('\0').next()?.strip_prefix("./")?.into())))
}

fn shown(path: &Path) -> String {
    escape(&path.to_string_lossy())
}

impl fmt::Display for Landing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Landing::Nothing => f.write_str("No new commits."),
            Landing::Landed { branch, commits: 1, .. } => write!(f, "Landed 1 commit on {branch}."),
            Landing::Landed { branch, commits, .. } => {
                write!(f, "Landed {commits} commits on {branch}.")
            }
            Landing::Parked(parked) => parked.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests;
