//! This module finds the token that the user already has for a forge.

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::host;
use ringwall_policy::ForgeKind;

use super::locate::{HostTrust, Site};
use crate::api::{Credentials, variable};

#[derive(Clone)]
pub(super) struct Token {
    pub(super) secret: String,
    pub(super) source: String,
}

impl Token {
    pub(super) fn find(site: &Site) -> Result<Token> {
        let set = |name: &&str| Some(Token { secret: variable(name)?, source: name.to_string() });
        let usual = variables(site.kind, site.host(), site.trust);
        if let Some(token) = usual.iter().find_map(set).or_else(|| stored(site)) {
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

    pub(super) fn login(&self, kind: ForgeKind) -> Credentials {
        let scheme = if kind == ForgeKind::Gitea { "token" } else { "Bearer" };
        let authorization = format!("{scheme} {}", self.secret);
        Credentials { authorization, source: self.source.clone(), needs: needs(kind) }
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
    let printed =
        host::output("env", &[&hidden, [program].as_slice(), ask, &[site.host()]].concat());
    let secret = Some(printed.trim())
        .filter(|token| !token.is_empty() && !token.contains(char::is_whitespace));
    Some(Token { secret: secret?.to_owned(), source: format!("`{program} auth login`") })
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
