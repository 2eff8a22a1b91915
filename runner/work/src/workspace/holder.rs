//! This module finds which of the user's worktrees has a branch, and whether git is in the middle
//! of an operation there.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::{Branch, Repository};

/// While HEAD is detached for an operation, git notes the branch in one of these files. Each is
/// paired with the operation's name.
const DETACHED: [(&str, &str); 4] = [
    ("rebase-merge/head-name", "a rebase"),
    ("rebase-merge/update-refs", "a rebase"),
    ("rebase-apply/head-name", "a rebase"),
    ("BISECT_START", "a bisect"),
];

/// Git keeps one of these files during an operation on the branch that is checked out. Each is
/// paired with the operation's name.
const ATTACHED: [(&str, &str); 6] = [
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("rebase-apply", "a `git am`"),
    ("rebase-merge", "a rebase"),
];

pub(super) enum BranchHolder {
    Nobody,
    Checkout(Repository),
    /// An operation is under way, and git expects to find the branch where it left it.
    Busy {
        top: PathBuf,
        operation: &'static str,
    },
    /// The worktree was moved or deleted, or its disk is not mounted.
    Missing(PathBuf),
}

impl BranchHolder {
    pub(super) fn of(repository: &Repository, branch: &Branch) -> Result<BranchHolder> {
        let names = [branch.reference(), branch.to_string()];
        for folder in git_folders(repository) {
            for (file, operation) in DETACHED {
                let text = fs::read_to_string(folder.join(file)).unwrap_or_default();
                if text.lines().any(|line| names.iter().any(|name| name == line)) {
                    return Ok(BranchHolder::Busy { top: top_of(repository, &folder)?, operation });
                }
            }
        }
        let checkout = if repository.current_branch()?.as_ref() == Some(branch) {
            repository.clone()
        } else {
            let list = repository.git(["for-each-ref", "--format=%(refname) %(worktreepath)"]);
            let listed = list.arg(&names[0]).text()?;
            let top = listed.strip_prefix(&format!("{} ", names[0])).map(PathBuf::from);
            let Some(top) = top.filter(|top| top.is_absolute()) else {
                return Ok(BranchHolder::Nobody);
            };
            match Repository::around(&top) {
                Ok(found)
                    if found.common_folder() == repository.common_folder()
                        && found.current_branch()?.as_ref() == Some(branch) =>
                {
                    found
                }
                _ => return Ok(BranchHolder::Missing(top)),
            }
        };
        let folder = PathBuf::from(checkout.git(["rev-parse", "--absolute-git-dir"]).text()?);
        Ok(match ATTACHED.iter().find(|(file, _)| folder.join(file).exists()) {
            Some((_, operation)) => {
                BranchHolder::Busy { top: checkout.top().to_owned(), operation }
            }
            None => BranchHolder::Checkout(checkout),
        })
    }

    pub(super) fn checkout(&self) -> Option<&Repository> {
        match self {
            BranchHolder::Checkout(checkout) => Some(checkout),
            _ => None,
        }
    }
}

/// Returns git's own folder for each worktree.
fn git_folders(repository: &Repository) -> impl Iterator<Item = PathBuf> {
    let common = repository.common_folder();
    let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
    [common.to_owned()].into_iter().chain(linked.map(|entry| entry.path()))
}

/// Returns the top of the worktree whose git folder is `folder`.
fn top_of(repository: &Repository, folder: &Path) -> Result<PathBuf> {
    if folder == repository.git(["rev-parse", "--absolute-git-dir"]).text()?.as_ref() as &Path {
        return Ok(repository.top().to_owned());
    }
    // A linked worktree's folder names the `.git` file that leads to it.
    let pointer = fs::read_to_string(folder.join("gitdir")).unwrap_or_default();
    Ok(folder.join(pointer.trim_end()).parent().unwrap_or(folder).to_owned())
}
