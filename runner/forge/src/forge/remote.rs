//! This module fetches from the forge and pushes to it, with git.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::git::{Branch, Commit};
use ringwall_policy::ForgeKind;

use super::{AFTER_A_PUSH, Forge, GitRemote, Pull, PullState};

impl Forge {
    /// Returns the local ref that tracks the forge's copy of the reference branch, or of a branch
    /// that Ringwall may push.
    pub fn tracking(&self, branch: &Branch) -> String {
        self.remote_of(branch).tracking(branch)
    }

    /// Fetches such a branch, and returns its tip, or `None` if the forge does not have it.
    pub fn fetch(&self, branch: &Branch) -> Result<Option<Commit>> {
        self.remote_of(branch).fetch(branch)
    }

    /// Fetches the branch that a pull request is aimed at.
    pub fn fetch_target(&self, pull: &Pull) -> Result<Option<Commit>> {
        self.remote.fetch(&pull.base.parse()?)
    }

    fn remote_of(&self, branch: &Branch) -> &GitRemote {
        if *branch == self.base { &self.remote } else { self.push_remote() }
    }

    pub fn fetch_base(&self) -> Result<Commit> {
        self.fetch(&self.base)?.with_context(|| {
            Failure::usage(format!("{} has no branch {}", self.site.repository, self.base))
                .hint("push it, or name another as `base` under [forge]")
        })
    }

    /// Fetches the head of a pull request, even of one from a fork. The ref that serves the head
    /// lags behind a push, and stops following once the pull request is closed.
    pub fn fetch_pull(&self, pull: &Pull) -> Result<Commit> {
        let folder = if self.site.kind == ForgeKind::GitLab { "merge-requests" } else { "pull" };
        let theirs = format!("refs/{folder}/{}/head", pull.number);
        let mut pauses = AFTER_A_PUSH.into_iter();
        loop {
            let served =
                self.remote.fetch_into(&theirs, &format!("refs/ringwall/pulls/{}", pull.number))?;
            if served == pull.head {
                return Ok(served);
            }
            let now = self.require_pull(pull.number)?;
            if served == now.head || now.state != PullState::Open {
                return Ok(served);
            }
            let seconds = pauses.next().with_context(|| {
                let host = self.site.host();
                let url = &pull.url;
                Failure::system(format!("{host} does not serve the latest commit of {url} yet"))
                    .because(Cause::Forge)
                    .hint("run the same command again later")
            })?;
            sleep(Duration::from_secs(seconds));
        }
    }

    /// Pushes one commit to one branch, and no tag. It overwrites nothing, unless the forge's tip
    /// is `replacing`.
    pub fn push(&self, branch: &Branch, commit: &Commit, replacing: Option<&Commit>) -> Result<()> {
        if branch == &self.base || branch.as_str() == self.pushed_to().default_branch {
            bail!(Failure::usage(format!("{branch} changes only by a merge, so it is not pushed")));
        }
        let git = self.push_remote();
        let remote = &git.name;
        // Git LFS usually sends its files from a hook, and hooks are off.
        if self.remote.repository.common_folder().join("lfs/objects").exists() {
            git.run("push large files to", &["lfs", "push", remote, commit.as_str()])?;
        }
        let lease = replacing.map(|old| format!("--force-with-lease={}:{old}", branch.reference()));
        let target = format!("{commit}:{}", branch.reference());
        let mut args = vec!["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no"];
        args.extend(lease.as_deref().into_iter().chain([remote.as_str(), &target]));
        git.run("push to", &args).map(drop)
    }
}
