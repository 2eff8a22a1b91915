//! This module finds the token that the user already has for a forge, and renews it.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::host;
use ringwall_policy::ForgeKind;
use url::Url;

use super::locate::{HostTrust, Site};
use crate::api::{Client, Credentials, variable};

/// Clones share the secret, so that the API's client and git both see a renewal.
#[derive(Clone)]
pub(super) struct Token {
    secret: Arc<Mutex<String>>,
    source: String,
    /// This asks the token's source for a token that is good now.
    fetch: Arc<dyn Fn() -> Option<String> + Send + Sync>,
}

impl Token {
    pub(super) fn new(
        secret: String,
        source: String,
        fetch: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) -> Token {
        Token { secret: Arc::new(Mutex::new(secret)), source, fetch: Arc::new(fetch) }
    }

    pub(super) fn find(site: &Site) -> Result<Token> {
        let usual = variables(site.kind, site.host(), site.trust);
        for name in usual {
            let source = format!("{name}_COMMAND");
            if let Some(command) = variable(&source) {
                let fetch = move || one_word(host::output("sh", &["-c", &command]));
                let secret = fetch().with_context(|| {
                    Failure::usage(format!("the command in {source} printed no token"))
                        .hint("run it yourself; it must print the token and nothing else")
                })?;
                return Ok(Token::new(secret, source, fetch));
            }
            if let Some(secret) = variable(name) {
                return Ok(Token::new(secret, name.to_string(), || None));
            }
        }
        if let Some(token) = stored(site) {
            return Ok(token);
        }
        let kind = site.kind;
        let host = site.host();
        let mut failure = Failure::usage(format!("there is no token for {kind} at {host}"));
        if let Some(name) = usual.last() {
            failure = failure.hint(format!("set {name} to a token with {}", needs(kind)));
        }
        if let Some(program) = program(kind) {
            failure = failure.hint(format!("`{program} auth login --hostname {host}` works too"));
        }
        if let Some(name) =
            variables(kind, host, HostTrust::Named).last().filter(|name| !usual.contains(name))
        {
            let hint = format!("{name} is sent there only if [forge] has url = \"{}\"", site.url);
            failure = failure.hint(hint);
        }
        bail!(failure)
    }

    pub(super) fn secret(&self) -> String {
        self.secret.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns a token other than the one that was `refused`, if the source has one.
    pub(super) fn renew(&self, refused: &str) -> Option<String> {
        let mut secret = self.secret.lock().unwrap_or_else(PoisonError::into_inner);
        if *secret == refused {
            *secret = (self.fetch)()?;
        }
        (*secret != refused).then(|| secret.clone())
    }

    /// Makes a client that sends this token to the API at `base`.
    pub(super) fn client(&self, kind: ForgeKind, base: Url) -> Result<Client> {
        let scheme = if kind == ForgeKind::Gitea { "token " } else { "Bearer " };
        let authorization = format!("{scheme}{}", self.secret());
        let credentials =
            Credentials { authorization, source: self.source.clone(), needs: needs(kind) };
        let token = self.clone();
        Ok(Client::new(kind, base, credentials)?.renewed_by(move |refused| {
            Some(format!("{scheme}{}", token.renew(refused.strip_prefix(scheme)?)?))
        }))
    }
}

/// Returns the variables whose tokens may be sent to this host, in order of preference. Any remote
/// can claim to be GitHub or GitLab, so a token that may be for the public forge goes only to a
/// host that the user named.
fn variables(kind: ForgeKind, host: &str, trust: HostTrust) -> &'static [&'static str] {
    match (kind, trust) {
        (ForgeKind::GitHub, HostTrust::Named | HostTrust::Claimed)
            if host == "github.com" || host.ends_with(".ghe.com") =>
        {
            &["GH_TOKEN", "GITHUB_TOKEN"]
        }
        (ForgeKind::GitHub, HostTrust::Named) => {
            &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"]
        }
        (ForgeKind::GitHub, HostTrust::Claimed) => {
            &["GITHUB_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN"]
        }
        (ForgeKind::GitLab, HostTrust::Named) => &["GITLAB_ACCESS_TOKEN", "GITLAB_TOKEN"],
        (ForgeKind::Gitea, HostTrust::Named | HostTrust::Claimed) => {
            &["FORGEJO_TOKEN", "GITEA_TOKEN"]
        }
        (ForgeKind::GitLab, HostTrust::Claimed) | (_, HostTrust::Rival) => &[],
    }
}

/// Returns the token that `gh` or `glab` keeps for exactly this host.
fn stored(site: &Site) -> Option<Token> {
    let program = program(site.kind)?;
    let ask = match site.kind {
        ForgeKind::GitHub => ["auth", "token", "--hostname"].as_slice(),
        _ => &["config", "get", "token", "--host"],
    };
    // These variables are unset, because both programs would print a variable's token for any host.
    let hidden = variables(site.kind, "", HostTrust::Named).iter().chain(&["OAUTH_TOKEN"]);
    let hidden: Vec<_> = hidden.flat_map(|name| ["-u", name]).collect();
    let host = site.host().to_owned();
    let run = move |arguments: &[&str]| {
        host::output("env", &[&hidden, [program].as_slice(), arguments, &[host.as_str()]].concat())
    };
    let secret = one_word(run(ask))?;
    Some(Token::new(secret, format!("`{program} auth login`"), move || {
        // `glab` renews a browser's login only when it calls the forge itself.
        if program == "glab" {
            run(&["auth", "status", "--hostname"]);
        }
        one_word(run(ask))
    }))
}

fn one_word(printed: String) -> Option<String> {
    let word = printed.trim();
    let is_token = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic());
    is_token.then(|| word.to_owned())
}

fn program(kind: ForgeKind) -> Option<&'static str> {
    match kind {
        ForgeKind::GitHub => Some("gh"),
        ForgeKind::GitLab => Some("glab"),
        ForgeKind::Gitea => None,
    }
}

pub(super) fn needs(kind: ForgeKind) -> &'static str {
    match kind {
        ForgeKind::GitHub => {
            "the `repo` scope, or write access to contents and pull requests and read access to \
             issues, commit statuses and actions"
        }
        ForgeKind::GitLab => "the `api` scope, of a member who is a Developer or more",
        ForgeKind::Gitea => "the scopes write:repository, write:issue and read:user",
    }
}
