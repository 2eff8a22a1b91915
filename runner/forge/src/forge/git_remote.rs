//! This module runs git against the forge's remote, with the token.

use anyhow::{Context, Result};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::git::{Branch, Commit, GitOutput, Repository};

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
    pub(super) name: String,
    /// This is the scheme, host and port to which git may offer the token.
    origin: String,
    token: Token,
}

impl GitRemote {
    pub(super) fn new(
        repository: &Repository,
        name: &str,
        site: &Site,
        token: &Token,
    ) -> GitRemote {
        GitRemote {
            repository: repository.clone(),
            name: name.to_owned(),
            origin: site.url.origin().ascii_serialization(),
            token: token.clone(),
        }
    }

    /// Tries a push as a dry run, which shows whether the forge allows pushes and sends nothing.
    pub(super) fn try_push(&self, commit: &Commit) -> Result<()> {
        let target = format!("{commit}:refs/heads/ringwall-probe");
        let options =
            ["push", "--dry-run", "--quiet", "--no-follow-tags", "--recurse-submodules=no"];
        self.run("push to", &[options.as_slice(), &[&self.name, &target]].concat()).map(drop)
    }

    pub(super) fn tracking(&self, branch: &Branch) -> String {
        format!("refs/remotes/{}/{branch}", self.name)
    }

    pub(super) fn fetch(&self, branch: &Branch) -> Result<Option<Commit>> {
        let wanted = branch.reference();
        let listed = self.run("read", &["ls-remote", "--heads", &self.name, &wanted])?;
        let mut tips = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((tip, _)) = tips.find(|(_, name)| *name == wanted) else { return Ok(None) };
        match self.repository.resolve(&self.tracking(branch))? {
            Some(known) if known.as_str() == tip => Ok(Some(known)),
            _ => self.fetch_into(&wanted, &self.tracking(branch)).map(Some),
        }
    }

    pub(super) fn fetch_into(&self, theirs: &str, ours: &str) -> Result<Commit> {
        let _one_at_a_time = self.repository.lock()?;
        let options = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap="];
        let target = format!("+{theirs}:{ours}");
        self.run("fetch from", &[options.as_slice(), &[&self.name, &target]].concat())?;
        self.repository.resolve(ours)?.with_context(|| format!("{theirs} is not a commit"))
    }

    pub(super) fn run(&self, doing: &str, args: &[&str]) -> Result<String> {
        let secret = self.token.secret();
        let mut ran = self.git(args, &secret)?;
        if ran.message.contains("Authentication failed")
            && let Some(newer) = self.token.renew(&secret)
        {
            ran = self.git(args, &newer)?;
        }
        let GitOutput { code, stdout, message } = ran;
        if code != Some(0) {
            let failure = Failure::system(format!("cannot {doing} {}", self.name))
                .because(Cause::Forge)
                .hint(hint_for(&message));
            return Err(anyhow::anyhow!(message).context(failure));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// Runs git with the token, which git offers only to the forge's own origin. The user's
    /// credential helpers are turned off for that origin, because they would store the token.
    fn git(&self, args: &[&str], secret: &str) -> Result<GitOutput> {
        let helper = format!("credential.{}.helper=", self.origin);
        let own = format!("{helper}{HELPER}");
        let settings = [helper.as_str(), &own].into_iter().chain(STALL);
        let git = self.repository.git(settings.flat_map(|setting| ["-c", setting])).args(args);
        let git = git.without_ssh_prompts();
        git.env("RINGWALL_FORGE_TOKEN", secret).attempt()
    }
}

/// Says what to do about git's `message`. A dry run skips the server's rules, and not every token
/// may read them, so a real push can still break one.
fn hint_for(message: &str) -> &'static str {
    let message = message.to_lowercase();
    let mentions = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    if !mentions(&["[remote rejected]"]) {
        "Ringwall cannot ask for a password: with ssh, the key must be in an agent"
    } else if mentions(&["signed-off", "sign-off", "signoff"]) {
        "a rule of the repository wants a sign-off: set `signoff = true` under [forge]"
    } else if mentions(&["signature", "signed", "unverified"]) {
        "a rule of the repository wants signed commits: set `sign = true` under [forge]"
    } else {
        "a rule of the repository refuses the push, for the reason above"
    }
}
