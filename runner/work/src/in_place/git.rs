//! This module protects git's files in a checkout that a sandbox shares, so that git works inside
//! and runs nothing new outside.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::checkout::{git, real_path};
use ringwall_base::error::Failure;

use super::mounts::Mounts;
use super::scan;

/// The sandbox has the repository at this path, if the repository is not inside the checkout.
pub(super) const REPOSITORY: &str = "/git";

/// These parts of a repository name programs to run, or other places to find such names.
const OBEYED: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// These folders of a repository hold no submodule.
const DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];

/// Returns each `.git` below the top: those that a scan `found`, and those of submodules at any
/// depth.
pub(super) fn nested(root: &Path, found: &[PathBuf]) -> Vec<PathBuf> {
    let modules = git(root, &["config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$"]);
    let entries = modules.iter().flat_map(|all| all.split('\0'));
    let paths = entries.filter_map(|entry| Some(Path::new(entry.split_once('\n')?.1).join(".git")));
    let paths = paths.map(|path| real_path(root, &path).unwrap_or(path));
    let below_top = paths.chain(found.to_vec()).filter(|path| path != Path::new(".git"));
    below_top.collect::<BTreeSet<_>>().into_iter().collect()
}

pub(super) fn is_installed() -> bool {
    git(Path::new("/"), &["--version"]).is_some()
}

/// Adds git's protections to `workspace`. A linked worktree or a submodule has its repository
/// elsewhere, and the mounts for that are returned.
pub(super) fn protect(
    root: &Path,
    nested: &[PathBuf],
    workspace: &mut Mounts,
) -> Result<Option<Mounts>> {
    let dot_git = Path::new(".git");
    for path in nested {
        if root.join(path).is_dir() {
            protect_repository(workspace, path)?;
        } else {
            workspace.read_only(path);
        }
    }
    let Ok(kind) = root.join(dot_git).symlink_metadata() else {
        workspace.expect_none(dot_git);
        return Ok(None);
    };
    if let Some(hooks) = git(root, &["config", "--type=path", "core.hooksPath"]).map(PathBuf::from)
    {
        workspace.read_only(hooks.strip_prefix(root).unwrap_or(&hooks));
        // Husky's hooks there only call the project's own, one folder up.
        workspace.read_only(Path::new(".husky"));
    }
    // The settings may include a file of the checkout.
    let origins = git(root, &["config", "-z", "--list", "--show-origin", "--name-only"]);
    let origins = origins.iter().flat_map(|all| all.split('\0'));
    for file in origins.filter_map(|origin| origin.strip_prefix("file:")).collect::<BTreeSet<_>>() {
        let file = root.join(file).canonicalize().unwrap_or_default();
        file.strip_prefix(root).into_iter().for_each(|file| workspace.read_only(file));
    }
    workspace.read_only(Path::new(".gitmodules"));
    if kind.is_dir() {
        check_git_reads(root)?;
        protect_repository(workspace, dot_git)?;
        return Ok(None);
    }

    workspace.read_only(dot_git);
    let Some((repository, own)) = linked_repository(root) else { return Ok(None) };
    check_git_reads(root)?;
    let mut mounts = Mounts::new(&repository, REPOSITORY);
    protect_repository(&mut mounts, Path::new(""))?;
    if own.file_name().is_some() {
        mounts.writable(&own);
        mounts.read_only(&own.join("gitdir"));
        protect_repository(&mut mounts, &own)?;
    }
    Ok(Some(mounts))
}

/// Fails unless git can read the repository. Git says which hooks and settings to cover, so an
/// agent must not be able to silence it by spoiling the repository before a start.
fn check_git_reads(root: &Path) -> Result<()> {
    match git(root, &["rev-parse", "--show-toplevel"]) {
        Some(top) if Path::new(&top) == root => Ok(()),
        None if !is_installed() => Ok(()),
        _ => bail!(
            Failure::system(format!("git does not take {} for a checkout", root.display())).hint(
                "its hooks cannot be protected; read .git/HEAD and .git/config, and mend them"
            )
        ),
    }
}

fn protect_repository(mounts: &mut Mounts, repository: &Path) -> Result<()> {
    cover_repository(mounts, repository);
    // A submodule's name may have slashes, so any folder here may be a repository. The walk goes
    // on below each one, since an agent could dress a folder up as a repository to end it.
    let mut folders = vec![repository.join("modules")];
    while let Some(folder) = folders.pop() {
        let entries = scan::list(&mounts.source().join(&folder))?;
        let is_repository =
            entries.iter().any(|entry| entry.file_name() == "config" && entry.path().is_file());
        if is_repository {
            cover_repository(mounts, &folder);
        }
        for entry in entries {
            // Data folders are skipped, because a branch may be called `config` and objects are
            // many.
            let is_data = DATA.iter().any(|name| entry.file_name() == *name);
            let is_own = is_repository && is_data && !entry.path().join("config").is_file();
            if entry.file_type()?.is_dir() && !is_own {
                folders.push(folder.join(entry.file_name()));
            }
        }
    }
    Ok(())
}

fn cover_repository(mounts: &mut Mounts, repository: &Path) {
    for name in OBEYED {
        mounts.read_only(&repository.join(name));
    }
    // Other worktrees are out of sight in the sandbox, so git there would prune them.
    mounts.read_only(&repository.join("worktrees"));
}

/// Returns the repository that `root/.git` points to, and this checkout's own folder in it.
///
/// An agent can write such a pointer, to have any repository of the user's mounted. So the
/// repository must be out of the agent's reach, and must point back.
pub(super) fn linked_repository(root: &Path) -> Option<(PathBuf, PathBuf)> {
    let resolve = |base: &Path, path: &str| base.join(path.trim_end()).canonicalize().ok();
    let dot_git = root.join(".git");
    let pointer = fs::read_to_string(dot_git.is_file().then_some(&dot_git)?).ok()?;
    let folder = resolve(root, pointer.strip_prefix("gitdir: ")?)
        .filter(|folder| !folder.starts_with(root))?;
    if let Ok(back) = fs::read_to_string(folder.join("gitdir")) {
        let repository =
            folder.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
        let own = folder.strip_prefix(repository).ok()?.to_owned();
        return (resolve(&folder, &back)? == dot_git).then(|| (repository.to_owned(), own));
    }
    let config = folder.join("config");
    let back = git(Path::new("/"), &["config", "--file", config.to_str()?, "core.worktree"])?;
    (resolve(&folder, &back)? == root).then(|| (folder, PathBuf::new()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repository(path: &Path) {
        fs::create_dir_all(path).unwrap();
        git(path, &["init"]).unwrap();
        let commit = "-c user.name=n -c user.email=n@a.test commit --allow-empty -m first";
        git(path, &commit.split(' ').collect::<Vec<_>>()).unwrap();
    }

    #[test]
    fn a_pointer_is_believed_only_when_the_repository_points_back() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        repository(&top.join("main"));
        git(&top.join("main"), &["worktree", "add", "../linked"]).unwrap();
        assert_eq!(
            linked_repository(&top.join("linked")),
            Some((top.join("main/.git"), "worktrees/linked".into()))
        );

        fs::create_dir(top.join("forged")).unwrap();
        for target in ["../main/.git", "../main/.git/worktrees/linked"] {
            fs::write(top.join("forged/.git"), format!("gitdir: {target}\n")).unwrap();
            assert_eq!(linked_repository(&top.join("forged")), None, "{target}");
        }
    }
}
