//! This module finds the repositories of a checkout, and where a sandbox sees them.
//!
//! Git is asked only about a repository that the sandbox can read itself. An agent could otherwise
//! point a `.git` at any other repository of the user's, and be shown what it holds.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ringwall_base::checkout::{self, real_path};
use ringwall_base::error::Failure;
use ringwall_base::git::Git;
use ringwall_sandbox::WORKSPACE;

use super::git::{REPOSITORY, linked_repository};

/// This limit is far above the size of any real pointer, hook or file of settings.
const TEXT_BYTES: u64 = 1 << 20;

/// These are the folders of this machine that a sandbox in place mounts.
pub(super) struct SandboxView {
    pub(super) root: PathBuf,
    /// If the checkout is a linked worktree or a submodule, its repository is in this folder.
    linked: Option<PathBuf>,
}

/// This is the checkout's own repository, a submodule, or another repository that is nested in the
/// checkout.
pub(super) struct CheckoutRepository {
    /// The repository's files are at this path, relative to the top of the checkout.
    pub(super) path: PathBuf,
    /// The repository's files are at this absolute path on this machine.
    pub(super) top: PathBuf,
    /// This is the repository's `.git` folder on this machine.
    pub(super) folder: PathBuf,
    /// The repository's worktrees share this folder.
    pub(super) common: PathBuf,
}

impl SandboxView {
    pub(super) fn of(root: &Path) -> SandboxView {
        SandboxView {
            root: root.to_owned(),
            linked: linked_repository(root).map(|(linked, _)| linked),
        }
    }

    /// Returns the path in the sandbox of `outside`, which is a path on this machine.
    pub(super) fn inside(&self, outside: &Path) -> Option<PathBuf> {
        let (_, target, below) = self.split(outside)?;
        Some(normalize(&Path::new(target).join(below)))
    }

    /// Says whether `outside` exists in a mounted folder, with no link on the way.
    pub(super) fn is_plain(&self, outside: &Path) -> bool {
        self.split(outside).is_some_and(|(source, _, below)| real_path(source, below).is_some())
    }

    /// Says whether `outside` leads to the same file in the sandbox. A link may lead elsewhere.
    pub(super) fn reaches(&self, outside: &Path) -> bool {
        let Some((source, _, below)) = self.split(outside) else { return false };
        let is_relative = |path: &Path| !path.read_link().is_ok_and(|target| target.is_absolute());
        below.ancestors().all(|path| is_relative(&source.join(path)))
            && outside.canonicalize().is_ok_and(|real| real.starts_with(source))
    }

    /// Reads a file, but only if the sandbox could read it too.
    pub(super) fn read(&self, outside: &Path) -> Result<Option<String>> {
        let real = outside.canonicalize().ok().filter(|real| real.is_file() && self.is_plain(real));
        let Some(real) = real else { return Ok(None) };
        let mut bytes = Vec::new();
        File::open(real)?.take(TEXT_BYTES + 1).read_to_end(&mut bytes)?;
        let limit = TEXT_BYTES >> 20;
        ensure!(
            bytes.len() as u64 <= TEXT_BYTES,
            "{} is larger than {limit} MiB",
            outside.display()
        );
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Returns the path that the `.git` file in `top` points to.
    pub(super) fn pointer(&self, top: &Path) -> Option<PathBuf> {
        let text = self.read(&top.join(".git")).ok()??;
        Some(text.strip_prefix("gitdir: ")?.trim_end().into())
    }

    /// Returns the repository whose files are at `path`, if git in the sandbox can work with it.
    pub(super) fn repository(&self, path: &Path) -> Option<CheckoutRepository> {
        let top = self.root.join(real_path(&self.root, &path.join(".git"))?).parent()?.to_owned();
        let folder = top.join(self.pointer(&top).unwrap_or(".git".into())).canonicalize().ok()?;
        let common = checkout::git(&top, &["rev-parse", "--git-common-dir"])?;
        let common = top.join(common).canonicalize().ok()?;
        let is_own = checkout::git(&top, &["rev-parse", "--show-toplevel"])? == top.to_str()?;
        let is_in_view = self.is_plain(&folder) && self.is_plain(&common);
        (is_own && is_in_view && !folder.join("index").is_symlink()).then(|| CheckoutRepository {
            path: normalize(path),
            top,
            folder,
            common,
        })
    }

    fn split<'a>(&self, outside: &'a Path) -> Option<(&Path, &'static str, &'a Path)> {
        let folders = [(Some(&self.root), WORKSPACE), (self.linked.as_ref(), REPOSITORY)];
        folders.into_iter().find_map(|(source, target)| {
            Some((source?.as_path(), target, outside.strip_prefix(source?).ok()?))
        })
    }
}

impl CheckoutRepository {
    /// Prepares a git command that runs no program of the repository's choice, provided that
    /// `arguments` make it read no working file.
    pub(super) fn git(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Git {
        // Any owner is trusted, since root may start a sandbox on another user's checkout. No
        // protocol is allowed, since git would fetch a missing object.
        let git = Git::new(&self.top, arguments).settings(&[("safe.directory", "*")]);
        git.env("GIT_ALLOW_PROTOCOL", "")
    }

    /// Returns what `git ls-files` prints with `option` for `path`, which is relative to the top of
    /// the checkout.
    pub(super) fn list(&self, option: &str, path: &Path) -> Result<String> {
        let list = self.git(["ls-files", "-z", option, "--"]).env("GIT_LITERAL_PATHSPECS", "1");
        list.arg(path.strip_prefix(&self.path)?).text().with_context(|| {
            Failure::system(format!("cannot tell what git holds in {}", self.top.display()))
                .hint("mend that repository, until `git ls-files` works there")
        })
    }
}

/// Returns the innermost of `repositories` that has `path` among its files.
pub(super) fn owner<'a>(
    repositories: &'a [CheckoutRepository],
    path: &Path,
) -> Option<&'a CheckoutRepository> {
    let folder = path.parent()?;
    let around = repositories.iter().filter(|repository| folder.starts_with(&repository.path));
    around.max_by_key(|repository| repository.path.components().count())
}

/// Returns `path` with no `.` or `..`, as if it had no links.
pub(super) fn normalize(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidied.pop()),
            Component::CurDir => {}
            other => tidied.push(other),
        }
    }
    tidied
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn git_is_not_asked_about_a_repository_out_of_the_sandboxs_sight() {
        let sample = Sample::new();
        let other = Sample::new();
        let root = sample.repository.top();
        let private = other.repository.common_folder();
        for name in ["honest", "shared", "indexed"] {
            sample.git(&format!("init {name}"));
        }
        sample.write("pointed/.git", &format!("gitdir: {}\n", private.display()));
        sample.write("shared/.git/commondir", private.to_str().unwrap());
        symlink(private.join("index"), root.join("indexed/.git/index")).unwrap();

        let view = SandboxView::of(root);
        let names = ["", "honest", "pointed", "shared", "indexed"].into_iter();
        let asked: Vec<_> = names.filter(|name| view.repository(name.as_ref()).is_some()).collect();
        assert_eq!(asked, ["", "honest"]);
    }
}
