//! This module warns, at a sandbox's start, wherever git cannot work inside as it does outside.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use ringwall_base::checkout;
use ringwall_base::git::GitSettings;
use ringwall_base::project::POLICY_FILE;
use ringwall_base::ui::warn;
use ringwall_sandbox::engine::utf8;

use super::covers::{Cover, CoverContent};
use super::repositories::{CheckoutRepository, SandboxView};

/// Only this many recent branches are compared. An agent is not likely to turn to an older one.
const RECENT_BRANCHES: &str = "--count=20";

pub(super) const USE_A_CLONE: &str = "`ringwall run --branch NAME` works on a clone";

/// Warns if the repository starts above the project's folder, since the sandbox gets nothing above
/// that folder.
pub(super) fn of_repository_above(root: &Path) {
    let top = checkout::git(root, &["rev-parse", "--show-toplevel"]);
    if let Some(top) = top.filter(|top| Path::new(top) != root) {
        warn(format_args!(
            "git will not work in the sandbox: it gets only this folder, and its repository starts \
             higher up, at {top}. {USE_A_CLONE} of the whole repository; or move {POLICY_FILE} there"
        ));
    }
}

pub(super) fn of_unusable_repository(top: &Path) {
    warn(format_args!(
        "git will not work in the sandbox's view of {}: its .git leads to no repository that can \
         be mounted safely. Run git there from outside",
        top.display()
    ));
}

pub(super) fn of_tracked_build_folder(path: &Path) {
    warn(format_args!(
        "git tracks files in {}, so the sandbox gets your folder and not one of its own, and a \
         build there changes yours. {USE_A_CLONE}",
        path.display()
    ));
}

/// Warns of hidden files that git would still add. A `!` in a `.gitignore` outranks `ignore_file`,
/// and git never ignores what its index names.
pub(super) fn of_unignored(
    repository: &CheckoutRepository,
    covers: &[&Cover],
    ignore_file: &Path,
) -> Result<()> {
    let empty = covers
        .iter()
        .filter(|cover| matches!(cover.shows, CoverContent::Nothing | CoverContent::Intended));
    let asked = empty.map(|cover| {
        Ok((format!("./{}", utf8(cover.path.strip_prefix(&repository.path)?)?), &cover.path))
    });
    let asked: Vec<_> = asked.collect::<Result<_>>()?;
    let check = repository.git(["-c"]).arg(format!("core.excludesFile={}", utf8(ignore_file)?));
    let input: String = asked.iter().map(|(path, _)| format!("{path}\0")).collect();
    let ignored = check.args(["check-ignore", "-z", "--stdin"]).input(input).attempt()?.stdout;
    let ignored: BTreeSet<_> = ignored.split(|&byte| byte == 0).collect();
    for (_, path) in asked.iter().filter(|(path, _)| !ignored.contains(path.as_bytes())) {
        warn(format_args!(
            "git would add {}, which the sandbox hides, so `git add -A` will fail there. Add the \
             file outside first, or ignore it",
            path.display()
        ));
    }
    Ok(())
}

/// Warns if a recent branch has another version of a read-only file. Git cannot replace such a
/// file, and goes on as if the agent had undone the change to it.
pub(super) fn of_other_branches<'a>(
    repository: &CheckoutRepository,
    fixed: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let list = ["for-each-ref", "--sort=-committerdate", RECENT_BRANCHES, "--format=%(refname)"];
    let listed = repository.git(list).args(["refs/heads", "refs/remotes/*/HEAD"]).attempt()?.stdout;
    let branches: Vec<_> =
        ["HEAD"].into_iter().chain(str::from_utf8(&listed).unwrap_or("").lines()).collect();
    let is_tracked_name =
        |path: &&str| !path.contains('\n') && !path.split('/').any(|part| part == ".git");
    let paths: Vec<_> = fixed.filter_map(Path::to_str).filter(is_tracked_name).collect();
    let asked = paths
        .iter()
        .flat_map(|path| branches.iter().map(move |branch| format!("{branch}:{path}\n")));
    let check = repository.git(["cat-file", "--batch-check=%(objectname)"]);
    let found = check.input(asked.collect::<String>()).attempt()?.stdout;
    let found = String::from_utf8_lossy(&found);
    let versions: Vec<_> =
        found.lines().map(|line| Some(line).filter(|id| !id.ends_with(" missing"))).collect();
    let differing =
        paths.iter().zip(versions.chunks(branches.len())).find_map(|(path, versions)| {
            Some((path, branches[versions.iter().position(|version| *version != versions[0])?]))
        });
    if let Some((path, branch)) = differing {
        let branch = branch.splitn(3, '/').last().unwrap_or(branch);
        warn(format_args!(
            "{path} is read-only in the sandbox, and {branch} has another version of it. Switch to \
             or merge such a branch outside: inside, git leaves the file as it is, and would then \
             commit that as a change"
        ));
    }
    Ok(())
}

/// Warns of git's own files that the sandbox cannot reach. Git itself says nothing when they are
/// missing.
pub(super) fn of_unreachable_files(
    view: &SandboxView,
    repository: &CheckoutRepository,
) -> Result<()> {
    for name in ["info/exclude", "info/attributes", "objects", "refs"] {
        let path = repository.common.join(name);
        if path.exists() && !view.reaches(&path) {
            warn(format_args!(
                "git in the sandbox will not find {}, which a link leads to. Put a copy in its place",
                path.display()
            ));
        }
    }
    let alternates = view.read(&repository.common.join("objects/info/alternates"))?;
    if alternates.is_some_and(|text| text.lines().any(|line| line.starts_with(['/', '.']))) {
        warn(format_args!(
            "git in the sandbox will lack the objects that {} borrows from another repository. \
             `git repack -a -d` copies them; then remove objects/info/alternates there",
            repository.common.display()
        ));
    }
    Ok(())
}

/// Warns of names that the disk spells differently from git. Only git on a Mac takes `e` followed
/// by an accent for `é`; elsewhere such a file looks new.
pub(super) fn of_decomposed_names(
    repository: &CheckoutRepository,
    settings: &GitSettings,
) -> Result<()> {
    if !settings.is_on("core.precomposeUnicode") {
        return Ok(());
    }
    let listed = repository.git(["ls-files", "-z"]).bytes()?;
    let files = listed.split(|&byte| byte == 0).filter(|path| !path.is_ascii());
    let paths: BTreeSet<_> =
        files.flat_map(|path| Path::new(OsStr::from_bytes(path)).ancestors()).collect();
    let folders: BTreeSet<_> = paths.iter().filter_map(|path| path.parent()).collect();
    let on_disk: BTreeSet<_> = (folders.iter())
        .flat_map(|folder| {
            let entries = fs::read_dir(repository.top.join(folder)).into_iter().flatten().flatten();
            entries.map(|entry| folder.join(entry.file_name()))
        })
        .collect();
    // A tracked name is missing, and an untracked one beside it could be its other spelling.
    let untracked = on_disk.iter().filter(|path| !paths.contains(path.as_path()));
    let doubtful: BTreeSet<_> = untracked
        .filter(|path| path.file_name().is_some_and(|name| !name.is_ascii()))
        .filter_map(|path| path.parent())
        .collect();
    let mut missing = paths.iter().filter(|path| !on_disk.contains(**path));
    if let Some(path) = missing.find(|path| path.parent().is_some_and(|up| doubtful.contains(up))) {
        warn(format_args!(
            "git in the sandbox has no core.precomposeUnicode, and the disk does not spell {} as \
             git does, so it would be committed under another name. {USE_A_CLONE}",
            repository.path.join(path).display()
        ));
    }
    Ok(())
}
