//! This module finds changes to sensitive files, which decide what runs on this machine or what the
//! next sandbox may do.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::{Commit, FileMode, Repository, TreeEntry};
use ringwall_base::project::POLICY_FILE;

/// A harness reads these in any folder that it is started in. They can name hooks and servers.
pub const HARNESS_SETTINGS: &[&str] =
    &[".claude", ".codex", ".gemini", ".opencode", ".mcp.json", "opencode.json", "opencode.jsonc"];

/// These are Ringwall's own files, those that `ringwall init` imports, and the file that tells
/// `git lfs` where to connect.
const OTHER_SETTINGS: &[&str] =
    &[POLICY_FILE, ".ringwall", ".reygent", "agentrite.json", "compose.project.yml", ".lfsconfig"];

/// Says whether `path` has one of `names` as a part, at any depth. Case is ignored, as on a Mac's
/// disk.
pub fn is_under(path: &Path, names: &[&str]) -> bool {
    parts(path).iter().any(|part| names.contains(&part.as_str()))
}

fn parts(path: &Path) -> Vec<String> {
    // Going through upper case folds letters such as the long s, as the disk does.
    path.iter().map(|part| part.to_string_lossy().to_uppercase().to_lowercase()).collect()
}

/// Finds the first of `changes` that touches a sensitive file. Links are followed as they are at
/// `base`.
pub(super) fn first_changed<'a>(
    repository: &Repository,
    base: &Commit,
    changes: &'a [TreeEntry],
    more: &[PathBuf],
) -> Result<Option<&'a Path>> {
    let is_named = |path: &Path| is_under(path, HARNESS_SETTINGS) || is_under(path, OTHER_SETTINGS);
    let mut places: Vec<_> = more.iter().filter_map(|path| inside(repository, path)).collect();
    places.extend(hooks_folder(repository)?);
    places.extend(obeyed_by_git(repository)?.iter().filter_map(|path| inside(repository, path)));

    // If a sensitive file is a link, then what it leads to is sensitive too.
    let mut links = repository.files(base)?;
    links.retain(|entry| entry.mode == FileMode::Link);
    let touches = |path: &Path, places: &[PathBuf]| {
        let path = parts(path);
        let mut places = places.iter().map(|place| parts(place));
        places.any(|place| path.starts_with(&place) || place.starts_with(&path))
    };
    while let Some(at) =
        links.iter().position(|link| is_named(&link.path) || touches(&link.path, &places))
    {
        let link = links.swap_remove(at);
        let target = repository.git(["cat-file", "blob", &link.object]).text()?;
        places.extend(inside(repository, &link.path.with_file_name(target)));
    }
    let mut paths = changes.iter().map(|entry| entry.path.as_path());
    Ok(paths.find(|path| is_named(path) || touches(path, &places)))
}

/// Returns the folder in which the user keeps git's hooks, if that is in the checkout.
fn hooks_folder(repository: &Repository) -> Result<Option<PathBuf>> {
    // The last value is the one with which Ringwall itself switches hooks off.
    let set = repository.git(["config", "--get-all", "core.hooksPath"]).text()?;
    // Husky points git at `.husky/_`, whose scripts call those one folder up.
    let folder = set.lines().rev().nth(1).map(|folder| folder.trim_end_matches("/_"));
    Ok(folder.and_then(|folder| inside(repository, Path::new(folder))))
}

/// Returns the files that git's configuration includes, whether or not they exist, and the files
/// that its hooks link to.
fn obeyed_by_git(repository: &Repository) -> Result<Vec<PathBuf>> {
    let list = repository.git(["config", "-z", "--show-origin", "--type=path", "--get-regexp"]);
    let listed = list.arg(r"^include(if\..*)?\.path$").answer()?.unwrap_or_default();
    let fields: Vec<_> = listed.split('\0').collect();
    let included = fields.chunks_exact(2).filter_map(|pair| {
        let includer = repository.top().join(pair[0].strip_prefix("file:")?);
        Some(includer.with_file_name(pair[1].split_once('\n')?.1))
    });
    let folder = repository.common_folder().join("hooks");
    let hooks = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|hook| hook.path());
    Ok(included.chain(hooks.chain([folder]).flat_map(|hook| hook.canonicalize())).collect())
}

/// Returns `path` relative to the top of the checkout, with no `.` or `..`, if it is below the top.
fn inside(repository: &Repository, path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.strip_prefix(repository.top()).unwrap_or(path).components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    plain.file_name().is_some().then_some(plain)
}
