//! This module makes a clone.
//!
//! `git clone` of a path would copy or link every object, the user's stashes and other branches
//! among them. Here the clone gets one branch, the default branch and their tags, as a new pack.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use ringwall_base::git::{Branch, Commit, FileMode, Git, Repository, quoted};
use ringwall_base::ui;
use ringwall_base::user::User;
use serde::{Deserialize, Serialize};

use super::{REVIEWS_MOUNT, git_settings, lfs};

/// Real projects nest submodules two or three deep.
const SUBMODULE_DEPTH: usize = 8;

/// This limit is generous: a file of patterns has some dozens of lines, and the file `shallow` has
/// one for each branch.
const OWN_FILE_BYTES: u64 = 16 << 20;

/// This describes one repository of a clone, as it was when the agent got it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ClonedRepository {
    /// This path is relative to the top of the clone, and is empty for the clone itself.
    pub(super) path: PathBuf,
    /// The repository got the whole history of these commits. The first was checked out.
    pub(super) commits: Vec<Commit>,
    /// This maps the full name of each tag that the repository got to the tag's object.
    pub(super) tags: BTreeMap<String, String>,
}

/// This is a repository that is still being made, and that no agent has had.
pub(super) struct FreshRepository<'a> {
    pub(super) top: &'a Path,
    /// This is the folder that [`git_settings::write`] filled.
    settings: &'a Path,
}

impl FreshRepository<'_> {
    /// Prepares a git command with only the settings that a sandbox gets, so that the files cannot
    /// call the user's filters.
    pub(super) fn git(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Git {
        Git::new(self.top, args)
            .env("GIT_CONFIG_GLOBAL", self.settings.join("git/config"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .settings(&[])
            .env("GIT_DEFAULT_REF_FORMAT", "files")
            .env("XDG_CONFIG_HOME", self.settings)
            .env("HOME", "/dev/null")
    }

    pub(super) fn set(&self, key: &str, value: &str) -> Result<()> {
        self.git(["config", "--", key, value]).run()
    }
}

pub(super) fn clone(
    source: &Repository,
    folder: &Path,
    branch: &Branch,
    commit: &Commit,
) -> Result<Vec<ClonedRepository>> {
    let mut branches = branches(source, branch, commit)?;
    let settings = tempfile::tempdir()?;
    git_settings::write(source, settings.path())?;

    let mut cloned = Vec::new();
    let mut pending = vec![(source.clone(), PathBuf::new(), commit.clone(), 0)];
    while let Some((source, path, commit, depth)) = pending.pop() {
        if depth > SUBMODULE_DEPTH {
            bail!("submodules are nested more than {SUBMODULE_DEPTH} deep at {}", path.display());
        }
        let fresh = FreshRepository { top: &folder.join(&path), settings: settings.path() };
        let branches = std::mem::take(&mut branches);
        let (filled, files) = side_by_side(
            || fill(&source, &fresh, &commit, &branches, path.clone()),
            || source.files(&commit),
        )?;
        cloned.push(filled);
        for entry in files.iter().filter(|entry| entry.mode == FileMode::Submodule) {
            let inner = path.join(&entry.path);
            match source.submodule(&entry.path)? {
                Some(own)
                    if matches!(own.resolve(&entry.object), Ok(Some(_)))
                        && is_plain(folder, &inner) =>
                {
                    fresh.set("submodule.active", ".")?;
                    pending.push((own, inner, entry.object.parse()?, depth + 1));
                }
                _ => ui::warn(format_args!(
                    "the submodule {} will be empty, because your checkout lacks its commit \
                     {:.10}; `git submodule update --init --recursive` on this branch gets it",
                    inner.display(),
                    entry.object
                )),
            }
        }
    }
    link_reviews(folder)?;
    hand_over(folder, User::current())?;
    Ok(cloned)
}

/// Returns the branches that a clone of `branch` at `commit` gets: that one, and the default
/// branch.
pub(super) fn branches(
    source: &Repository,
    branch: &Branch,
    commit: &Commit,
) -> Result<Vec<(Branch, Commit)>> {
    let mut branches = vec![(branch.clone(), commit.clone())];
    if let Some(default) = source.default_branch().ok().filter(|default| default != branch) {
        let base = source.setting(&format!("branch.{branch}.{}", super::BASE_SETTING))?;
        let base = base.map(|base| source.resolve(&base)).transpose()?.flatten();
        branches.extend(base.or(source.tip(&default)?).map(|tip| (default, tip)));
    }
    Ok(branches)
}

impl ClonedRepository {
    /// Works out which commits and tags of `source` the repository at `path` gets, so that it has
    /// `commit` and `branches`.
    pub(super) fn of(
        source: &Repository,
        commit: &Commit,
        branches: &[(Branch, Commit)],
        path: PathBuf,
    ) -> Result<ClonedRepository> {
        let mut commits = vec![commit.clone()];
        commits.extend(branches.iter().map(|(_, tip)| tip.clone()).filter(|tip| tip != commit));
        let tags = source.git(["for-each-ref", "--format=%(refname) %(objectname)"]);
        let tags = tags.args(commits.iter().map(|commit| format!("--merged={commit}")));
        let tags = tags.arg("refs/tags").text()?;
        let tags = tags.lines().filter_map(|line| line.split_once(' '));
        let tags = tags.map(|(name, id)| (name.to_owned(), id.to_owned())).collect();
        Ok(ClonedRepository { path, commits, tags })
    }
}

/// Says whether `path` is an empty folder inside `top`, with no link on the way.
fn is_plain(top: &Path, path: &Path) -> bool {
    let resolved = top.canonicalize().map(|top| top.join(path)).ok();
    top.join(path).canonicalize().ok() == resolved
        && fs::read_dir(top.join(path)).is_ok_and(|mut entries| entries.next().is_none())
}

fn fill(
    source: &Repository,
    fresh: &FreshRepository,
    commit: &Commit,
    branches: &[(Branch, Commit)],
    path: PathBuf,
) -> Result<ClonedRepository> {
    fs::create_dir_all(fresh.top)?;
    let format = source.git(["rev-parse", "--show-object-format"]).text()?;
    fresh.git(["init", "--quiet", "--template=", "--object-format", &format]).run()?;
    copy_own_files(source, fresh)?;

    let ClonedRepository { path, commits, tags } =
        ClonedRepository::of(source, commit, branches, path)?;
    let wanted = commits.iter().map(Commit::as_str).chain(tags.values().map(String::as_str));
    let wanted = wanted.map(|id| format!("{id}\n")).collect::<String>();
    // These two read the user's objects where they are, so they need not wait for each other.
    let objects = quoted(&source.common_folder().join("objects").to_string_lossy());
    let borrowing =
        |args: &[&str]| fresh.git(args).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &objects);
    let pack = ["--revs", "--quiet", "--delta-base-offset", "--missing=allow-promisor"];
    // A partial clone lacks old files by design. Git accepts that only if some remote promises them.
    let pack = borrowing(&["pack-objects", "--window=0"]).args(pack).arg(".git/objects/pack/pack");
    let pack = pack.settings(&[("remote.none.promisor", "true")]).input(wanted);
    let checkout = borrowing(&["read-tree", "--reset", "-u", commit.as_str()]);
    let checkout = checkout.settings(&[("checkout.workers", "0")]);
    side_by_side(|| checkout.run(), || pack.run())?;

    let heads = branches.iter().map(|(branch, tip)| (branch.reference(), tip.to_string()));
    let references = heads.chain(tags.clone()).map(|(name, id)| format!("create {name} {id}\n"));
    fresh.git(["update-ref", "--stdin"]).input(references.collect::<String>()).run()?;
    match branches.first() {
        Some((branch, _)) => fresh.git(["symbolic-ref", "HEAD", &branch.reference()]).run()?,
        None => fresh.git(["update-ref", "--no-deref", "HEAD", commit.as_str()]).run()?,
    }
    lfs::fill(source, fresh)?;
    Ok(ClonedRepository { path, commits, tags })
}

/// Runs both to their ends. If both fail, the error is that of `other`.
fn side_by_side<T, U: Send>(
    one: impl FnOnce() -> Result<T>,
    other: impl FnOnce() -> Result<U> + Send,
) -> Result<(T, U)> {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        let one = one();
        let other = other.join().ok().context("a thread panicked")??;
        Ok((one?, other))
    })
}

/// Gives a clone the user's patterns for this one repository, and the ends of a shallow history.
/// No link is followed, since an agent that worked in place may have made it.
fn copy_own_files(source: &Repository, fresh: &FreshRepository) -> Result<()> {
    let users_git = source.common_folder().canonicalize()?;
    let clones_git = fresh.top.join(".git");
    fs::create_dir_all(clones_git.join("info"))?;
    for name in ["info/exclude", "info/attributes", "shallow"] {
        let path = users_git.join(name);
        let is_plain = path.is_file() && path.canonicalize()? == path;
        if is_plain && path.metadata()?.len() > OWN_FILE_BYTES {
            bail!("{} is larger than {} MiB", path.display(), OWN_FILE_BYTES >> 20);
        } else if is_plain {
            fs::write(clones_git.join(name), fs::read(&path)?)?;
        }
    }
    Ok(())
}

/// Makes `.reviews` a link to the mount. A mount inside the clone would have its mount point where
/// an agent can move it.
fn link_reviews(clone: &Path) -> Result<()> {
    let link = clone.join(super::REVIEWS);
    if link.symlink_metadata().is_err() {
        symlink(REVIEWS_MOUNT, link)?;
        let exclude = clone.join(".git/info/exclude");
        let mut exclude = fs::File::options().append(true).create(true).open(exclude)?;
        writeln!(exclude, "\n/{}", super::REVIEWS)?;
    }
    Ok(())
}

fn hand_over(top: &Path, user: User) -> Result<()> {
    let mut pending = vec![(top.to_owned(), rustix::process::geteuid().is_root())];
    while let Some((path, descend)) = pending.pop() {
        user.own(&path)?;
        for entry in descend.then(|| fs::read_dir(&path)).transpose()?.into_iter().flatten() {
            let entry = entry?;
            pending.push((entry.path(), entry.file_type()?.is_dir()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn a_submodule_s_configuration_starts_no_fetch_for_a_commit_that_it_lacks() {
        let sample = Sample::new();
        let top = sample.repository.top();
        let absent = "1".repeat(40);
        sample.git("init sub");
        let remote = format!(
            "[remote \"origin\"]\nurl = .\npromisor = true\nuploadpack = touch {}/ran #\n",
            top.display()
        );
        sample.write("sub/.git/config", &(sample.read("sub/.git/config") + &remote));
        sample.git(&format!("update-index --add --cacheinfo 160000,{absent},sub"));
        sample.git("commit --message Add");

        let head = sample.repository.head().unwrap();
        clone(&sample.repository, &top.join("new"), &"work".parse().unwrap(), &head).unwrap();
        assert!(!top.join("ran").exists());
        let unguarded = Repository::around(&top.join("sub")).unwrap();
        let _ = unguarded.git(["cat-file", "-e", &absent]).env("GIT_NO_LAZY_FETCH", "0").attempt();
        assert!(top.join("ran").exists());
    }

    #[test]
    fn a_clone_gets_the_user_s_own_files_of_git_but_none_through_a_link() {
        let sample = Sample::new();
        let top = sample.repository.top();
        let head = sample.repository.head().unwrap();
        sample.write("token", &format!("{}\n", "5".repeat(40)));
        sample.write(".git/info/exclude", "mine\n");
        for name in ["shallow", "info/attributes"] {
            symlink(top.join("token"), top.join(".git").join(name)).unwrap();
        }
        clone(&sample.repository, &top.join("new"), &"work".parse().unwrap(), &head).unwrap();
        assert!(sample.read("new/.git/info/exclude").starts_with("mine\n"));
        assert!(
            !top.join("new/.git/shallow").exists()
                && !top.join("new/.git/info/attributes").exists()
        );
    }

    #[test]
    fn a_partial_clone_gives_the_files_that_it_has_and_is_refused_for_those_that_it_lacks() {
        let origin = Sample::new();
        let old = origin.repository.head().unwrap();
        let new = origin.commit(&[("README", "new\n")]);
        origin.git("config uploadpack.allowFilter true");
        let top = origin.repository.top();
        origin.git(&format!("clone --filter=blob:none file://{} partial", top.display()));
        let partial = Repository::around(&top.join("partial")).unwrap();
        let branch = "work".parse().unwrap();

        clone(&partial, &top.join("new"), &branch, &new).unwrap();
        assert_eq!(origin.read("new/README"), "new\n");
        let error = clone(&partial, &top.join("old"), &branch, &old).unwrap_err();
        assert!(error.to_string().contains("README"), "{error}");
    }
}
