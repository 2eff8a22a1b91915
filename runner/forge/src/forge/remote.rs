//! This module fetches from the forge and pushes to it, with git.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::git::{Branch, Commit, GitOutput};
use ringwall_policy::ForgeKind;

use super::{AFTER_A_PUSH, Forge, Pull, PullState};

/// This credential helper reads the token from a variable, since other users of the machine can
/// read a command's arguments.
const HELPER: &str = r#"!f() { echo username=oauth2; echo "password=$RINGWALL_FORGE_TOKEN"; }; f"#;

/// These settings make git give up a transfer that has stalled for two minutes.
const STALL: [&str; 2] = ["http.lowSpeedLimit=1", "http.lowSpeedTime=120"];

impl Forge {
    /// Returns the local ref that tracks the forge's copy of `branch`.
    pub fn tracking(&self, branch: &Branch) -> String {
        format!("refs/remotes/{}/{branch}", self.site.remote)
    }

    /// Fetches `branch`, and returns its tip, or `None` if the forge has no such branch.
    pub fn fetch(&self, branch: &Branch) -> Result<Option<Commit>> {
        let (wanted, remote) = (branch.reference(), &self.site.remote);
        let listed = self.succeed("read", &["ls-remote", "--heads", remote, &wanted])?;
        let mut tips = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((tip, _)) = tips.find(|(_, name)| *name == wanted) else { return Ok(None) };
        match self.repository.resolve(&self.tracking(branch))? {
            Some(known) if known.as_str() == tip => Ok(Some(known)),
            _ => self.fetch_into(&wanted, &self.tracking(branch)).map(Some),
        }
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
                self.fetch_into(&theirs, &format!("refs/ringwall/pulls/{}", pull.number))?;
            if served == pull.head {
                return Ok(served);
            }
            let now = self.require_pull(pull.number)?;
            if served == now.head || now.state != PullState::Open {
                return Ok(served);
            }
            let seconds = pauses.next().with_context(|| {
                let (host, url) = (self.site.host(), &pull.url);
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
        if branch == &self.base || branch.as_str() == self.about.default_branch {
            bail!(Failure::usage(format!("{branch} changes only by a merge, so it is not pushed")));
        }
        let remote = &self.site.remote;
        // Git LFS usually sends its files from a hook, and hooks are off.
        if self.repository.common_folder().join("lfs/objects").exists() {
            self.succeed("push large files to", &["lfs", "push", remote, commit.as_str()])?;
        }
        let lease = replacing.map(|old| format!("--force-with-lease={}:{old}", branch.reference()));
        let target = format!("{commit}:{}", branch.reference());
        let mut args = vec!["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no"];
        args.extend(lease.as_deref().into_iter().chain([remote.as_str(), &target]));
        self.succeed("push to", &args).map(drop)
    }

    /// Tries a push as a dry run, which shows whether the forge allows pushes and sends nothing.
    pub(super) fn try_push(&self, commit: &Commit) -> Result<()> {
        let target = format!("{commit}:refs/heads/ringwall-probe");
        let options =
            ["push", "--dry-run", "--quiet", "--no-follow-tags", "--recurse-submodules=no"];
        self.succeed("push to", &[options.as_slice(), &[&self.site.remote, &target]].concat())
            .map(drop)
    }

    fn fetch_into(&self, theirs: &str, ours: &str) -> Result<Commit> {
        let _one_at_a_time = self.repository.lock()?;
        let options = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap="];
        let target = format!("+{theirs}:{ours}");
        self.succeed("fetch from", &[options.as_slice(), &[&self.site.remote, &target]].concat())?;
        self.repository.resolve(ours)?.with_context(|| format!("{theirs} is not a commit"))
    }

    fn succeed(&self, doing: &str, args: &[&str]) -> Result<String> {
        let GitOutput { code, stdout, message } = self.git(args)?;
        if code != Some(0) {
            let failure = Failure::system(format!("cannot {doing} {}", self.site.remote))
                .because(Cause::Forge)
                .hint("Ringwall cannot ask for a password: with ssh, the key must be in an agent");
            return Err(anyhow::anyhow!(message).context(failure));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// Runs git with the token, which git offers only to the forge's own origin. The user's
    /// credential helpers are turned off for that origin, because they would store the token.
    fn git(&self, args: &[&str]) -> Result<GitOutput> {
        let helper = format!("credential.{}.helper=", self.site.url.origin().ascii_serialization());
        let own = format!("{helper}{HELPER}");
        let settings = [helper.as_str(), &own].into_iter().chain(STALL);
        let git = self.repository.git(settings.flat_map(|setting| ["-c", setting])).args(args);
        let git = git.without_ssh_prompts();
        git.env("RINGWALL_FORGE_TOKEN", &self.token.secret).attempt()
    }
}
