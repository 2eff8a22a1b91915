//! This module runs git against the forge's remote, with the token.

use anyhow::{Context, Result};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::git::{Commit, GitOutput, Repository};

use super::Site;
use super::token::Token;

/// This credential helper reads the token from a variable, since other users of the machine can
/// read a command's arguments.
const HELPER: &str = r#"!f() { echo username=oauth2; echo "password=$RINGWALL_FORGE_TOKEN"; }; f"#;

/// These settings make git give up a transfer that has stalled for two minutes.
const STALL: [&str; 2] = ["http.lowSpeedLimit=1", "http.lowSpeedTime=120"];

/// This holds what git needs to reach the forge. It knows nothing of the forge's API.
#[derive(Clone)]
pub(super) struct GitRemote {
    pub(super) repository: Repository,
    name: String,
    /// This is the scheme, host and port to which git may offer the token.
    origin: String,
    token: String,
}

impl GitRemote {
    pub(super) fn new(repository: &Repository, site: &Site, token: &Token) -> GitRemote {
        GitRemote {
            repository: repository.clone(),
            name: site.remote.clone(),
            origin: site.url.origin().ascii_serialization(),
            token: token.secret.clone(),
        }
    }

    /// Tries a push as a dry run, which shows whether the forge allows pushes and sends nothing.
    pub(super) fn try_push(&self, commit: &Commit) -> Result<()> {
        let target = format!("{commit}:refs/heads/ringwall-probe");
        let options =
            ["push", "--dry-run", "--quiet", "--no-follow-tags", "--recurse-submodules=no"];
        self.run("push to", &[options.as_slice(), &[&self.name, &target]].concat()).map(drop)
    }

    pub(super) fn fetch_into(&self, theirs: &str, ours: &str) -> Result<Commit> {
        let _one_at_a_time = self.repository.lock()?;
        let options = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap="];
        let target = format!("+{theirs}:{ours}");
        self.run("fetch from", &[options.as_slice(), &[&self.name, &target]].concat())?;
        self.repository.resolve(ours)?.with_context(|| format!("{theirs} is not a commit"))
    }

    pub(super) fn run(&self, doing: &str, args: &[&str]) -> Result<String> {
        let GitOutput { code, stdout, message } = self.git(args)?;
        if code != Some(0) {
            let failure = Failure::system(format!("cannot {doing} {}", self.name))
                .because(Cause::Forge)
                .hint("Ringwall cannot ask for a password: with ssh, the key must be in an agent");
            return Err(anyhow::anyhow!(message).context(failure));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// Runs git with the token, which git offers only to the forge's own origin. The user's
    /// credential helpers are turned off for that origin, because they would store the token.
    fn git(&self, args: &[&str]) -> Result<GitOutput> {
        let helper = format!("credential.{}.helper=", self.origin);
        let own = format!("{helper}{HELPER}");
        let settings = [helper.as_str(), &own].into_iter().chain(STALL);
        let git = self.repository.git(settings.flat_map(|setting| ["-c", setting])).args(args);
        let git = git.without_ssh_prompts();
        git.env("RINGWALL_FORGE_TOKEN", &self.token).attempt()
    }
}
