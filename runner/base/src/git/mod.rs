//! This module works on the user's own repository. Never point it at a clone that an agent could
//! write.

mod command;
mod config_text;
mod names;
#[cfg(any(test, feature = "samples"))]
pub mod sample;
mod scratch;
mod settings;
mod signing;
mod tree;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use self::command::require_folder;
pub use self::command::{Git, GitOutput, TooMuchOutput, claim_command};
pub use self::config_text::{ConfigText, quoted};
pub use self::names::{Branch, Commit, shell_word};
pub use self::scratch::Scratch;
pub use self::settings::{GitSettings, SettingSource};
use self::signing::Signing;
pub use self::tree::{FileMode, TreeEntry};
use crate::error::Failure;

#[derive(Clone, Debug)]
pub struct Repository {
    top: PathBuf,
    /// This is the `.git` folder that all linked worktrees share.
    common: PathBuf,
    /// When the caller is root, this is the uid and gid of the checkout's owner. What git writes
    /// must stay theirs.
    owner: Option<(u32, u32)>,
    /// This is false for a submodule, which an agent that worked in place may have made. A fetch
    /// would run the program that the submodule's configuration names, and git fetches by itself
    /// when an object is missing.
    may_fetch: bool,
    /// This is set if new commits are signed or signed off.
    signing: Option<Arc<Signing>>,
}

impl Repository {
    /// Finds the repository whose checkout contains `folder`.
    pub fn around(folder: &Path) -> Result<Repository> {
        let metadata = fs::metadata(folder);
        let metadata = metadata.with_context(|| format!("cannot find {}", folder.display()))?;
        let owner = (rustix::process::geteuid().is_root() && metadata.uid() != 0)
            .then(|| (metadata.uid(), metadata.gid()));
        let here = Repository {
            top: folder.to_owned(),
            common: PathBuf::new(),
            owner,
            may_fetch: true,
            signing: None,
        };
        let places = ["--path-format=absolute", "--show-toplevel", "--git-common-dir"];
        let output = here.git(["rev-parse"]).args(places).attempt()?;
        match String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').split_once('\n') {
            Some((top, common)) if output.code == Some(0) => {
                Ok(Repository { top: top.into(), common: common.into(), ..here })
            }
            _ => Err(anyhow::anyhow!(output.message).context(
                Failure::usage(format!("{} is not in a git checkout", folder.display()))
                    .hint("units and branches need one: run `git init`, and make a first commit"),
            )),
        }
    }

    /// Returns the checkout's top folder.
    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn common_folder(&self) -> &Path {
        &self.common
    }

    /// Prepares a git command that runs in the checkout's top folder, with no hooks.
    pub fn git(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Git {
        let git = Git::new(&self.top, args);
        let git = if self.may_fetch { git } else { git.env("GIT_ALLOW_PROTOCOL", "") };
        match self.owner {
            Some(owner) => git.run_by(owner),
            None => git,
        }
    }

    /// Returns the commit that `revision` names, if it names one.
    pub fn resolve(&self, revision: &str) -> Result<Option<Commit>> {
        let parse = self.git(["rev-parse", "-q", "--verify", "--end-of-options"]);
        let id = parse.arg(format!("{revision}^{{commit}}")).answer()?;
        Ok(id.map(Commit::try_from).transpose()?)
    }

    pub fn tip(&self, branch: &Branch) -> Result<Option<Commit>> {
        self.resolve(&branch.reference())
    }

    /// Returns the commit that is checked out.
    pub fn head(&self) -> Result<Commit> {
        self.resolve("HEAD")?.with_context(|| {
            Failure::usage("this repository has no commit yet").hint("make a first commit")
        })
    }

    /// Returns the branch that is checked out, or `None` if HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<Branch>> {
        let name = self.git(["symbolic-ref", "-q", "HEAD"]).answer()?;
        Ok(name.map(|name| name.parse()).transpose()?)
    }

    /// Returns the default branch, which is the first of these that exists here:
    ///
    /// - the branch that `ringwall.defaultBranch` names;
    /// - the branch that `origin/HEAD` points to;
    /// - the branch that `init.defaultBranch` names;
    /// - `main`, and then `master`;
    /// - the branch that is checked out.
    pub fn default_branch(&self) -> Result<Branch> {
        let origin = self.git(["symbolic-ref", "-q", "refs/remotes/origin/HEAD"]).answer()?;
        let origin = origin.as_deref().and_then(|name| name.strip_prefix("refs/remotes/origin/"));
        let set = self.setting("init.defaultBranch")?;
        let chosen = self.setting("ringwall.defaultBranch")?;
        let names = [chosen.as_deref(), origin, set.as_deref(), Some("main"), Some("master")];
        for branch in names.into_iter().flatten().flat_map(str::parse) {
            if self.tip(&branch)?.is_some() {
                return Ok(branch);
            }
        }
        self.current_branch()?.with_context(|| {
            Failure::usage("cannot tell the default branch").hint("check it out, and try again")
        })
    }

    pub fn branches(&self) -> Result<Vec<(Branch, Commit)>> {
        let format = "--format=%(refname) %(objectname)";
        let listed = self.git(["for-each-ref", format, "refs/heads"]).text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.filter_map(|(name, id)| Some((name.parse().ok()?, id.parse().ok()?))).collect())
    }

    /// Makes a branch, and fails if one of that name exists.
    pub fn create_branch(&self, branch: &Branch, at: &Commit) -> Result<()> {
        let create = self.git(["update-ref", "-m", "ringwall: cut", &branch.reference()]);
        create.args([at.as_str(), ""]).run().with_context(|| format!("cannot make {branch}"))
    }

    /// Returns whether `tip` is `commit` or has it in its history. Both must be in this repository.
    pub fn contains(&self, tip: &Commit, commit: &Commit) -> Result<bool> {
        let ask = self.git(["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()]);
        Ok(ask.answer()?.is_some())
    }

    /// Returns the best common ancestor of two commits, if they have one.
    pub fn merge_base(&self, one: &Commit, other: &Commit) -> Result<Option<Commit>> {
        let found = self.git(["merge-base", one.as_str(), other.as_str()]).answer()?;
        Ok(found.map(Commit::try_from).transpose()?)
    }

    /// Counts the commits that `tip` has and `base` lacks.
    pub fn count(&self, base: &Commit, tip: &Commit) -> Result<u64> {
        Ok(self.git(["rev-list", "--count", &format!("{base}..{tip}")]).text()?.parse()?)
    }

    /// Returns a value from the user's git configuration.
    pub fn setting(&self, key: &str) -> Result<Option<String>> {
        self.git(["config", "--get", key]).answer()
    }

    /// Returns the user's checkout of the submodule at `path`, if they have one.
    pub fn submodule(&self, path: &Path) -> Result<Option<Repository>> {
        let folder = self.top.join(path);
        // An agent may have chosen the path, so it must not lead through a link to another
        // repository.
        if !folder.join(".git").exists() || folder.canonicalize()? != folder {
            return Ok(None);
        }
        let list = self.git(["ls-files", "--stage", "-z", "--"]).env("GIT_LITERAL_PATHSPECS", "1");
        if !list.arg(path).bytes()?.starts_with(b"160000 ") {
            return Ok(None);
        }
        let inner = Repository { may_fetch: false, ..Repository::around(&folder)? };
        Ok(Some(inner).filter(|inner| inner.top == folder))
    }

    /// Locks the repository against other Ringwall processes in any of its worktrees, waiting if
    /// need be. Dropping the returned file frees the lock.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(&self.common).and_then(|folder| folder.lock().map(|()| folder));
        lock.with_context(|| format!("cannot lock {}", self.common.display()))
    }

    /// Makes a folder and any missing parents in the checkout or its `.git`, and gives them to the
    /// checkout's owner.
    pub fn make_folder(&self, path: &Path) -> Result<()> {
        require_folder(&self.top)?;
        let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
        if let Err(error) = fs::create_dir_all(path) {
            bail!("cannot make {}: {error}", path.display());
        }
        missing.into_iter().try_for_each(|folder| self.give_to_owner(folder))
    }

    /// Gives a file that Ringwall made to the checkout's owner. This does nothing unless the caller
    /// is root.
    pub fn give_to_owner(&self, path: &Path) -> Result<()> {
        if let Some((uid, gid)) = self.owner {
            lchown(path, Some(uid), Some(gid))
                .with_context(|| format!("cannot give {} to uid {uid}", path.display()))?;
        }
        Ok(())
    }
}
