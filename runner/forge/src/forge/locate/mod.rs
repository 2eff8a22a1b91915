//! This module works out from a checkout's remote which forge it belongs to.

mod address;
mod fork;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::Repository;
use ringwall_base::host;
use ringwall_policy::{Forge as Settings, ForgeKind, is_repository};
use url::Url;

use self::address::RemoteAddress;
pub(super) use self::fork::ForkRemotes;
use crate::api::{self, variable};

/// Each public forge is listed with its web host and its ssh host. Some have a second host for ssh,
/// for networks that close port 22.
const KNOWN: [(&str, &str, ForgeKind); 4] = [
    ("github.com", "ssh.github.com", ForgeKind::GitHub),
    ("gitlab.com", "altssh.gitlab.com", ForgeKind::GitLab),
    ("codeberg.org", "codeberg.org", ForgeKind::Gitea),
    ("gitea.com", "gitea.com", ForgeKind::Gitea),
];

/// `gh`, `glab`, `tea` and each forge's CI name their server in these variables.
const SERVER_VARIABLES: [(&str, ForgeKind); 9] = [
    ("GITEA_URL", ForgeKind::Gitea),
    ("GITEA_INSTANCE_URL", ForgeKind::Gitea),
    ("FORGEJO_URL", ForgeKind::Gitea),
    ("FORGEJO_SERVER_URL", ForgeKind::Gitea),
    ("GITLAB_HOST", ForgeKind::GitLab),
    ("GITLAB_URI", ForgeKind::GitLab),
    ("CI_SERVER_URL", ForgeKind::GitLab),
    ("GH_HOST", ForgeKind::GitHub),
    ("GITHUB_SERVER_URL", ForgeKind::GitHub),
];

/// A site is one repository on one forge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub kind: ForgeKind,
    /// This is the address of the forge's front page, which ends in a slash.
    pub url: Url,
    pub repository: String,
    /// This is the name of the git remote that leads to the repository.
    pub remote: String,
    pub(super) trust: HostTrust,
}

/// This says on whose word a host is taken to be a forge of its kind. That decides which tokens the
/// host may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HostTrust {
    /// The host is the public forge, or the user's variables or the accepted policy name it.
    Named,
    /// Only the host itself claims to be a forge of this kind.
    Claimed,
    /// The user's variables name another server of the same kind, so their token is for that
    /// server.
    Rival,
}

impl Site {
    pub fn of(repository: &Repository, settings: &Settings) -> Result<Site> {
        let remote = remote_name(repository, settings)?.with_context(|| {
            let wanted = settings.remote.as_deref().unwrap_or("origin");
            Failure::usage(format!("this repository has no remote {wanted}, so it has no forge"))
                .hint("add one with `git remote add`, or name one as `remote` under [forge]")
        })?;
        let address = RemoteAddress::of(repository, &remote)?;
        let unknown = || {
            Failure::usage(format!("cannot tell a forge from the remote {remote}"))
                .hint("set `kind`, `url` and `repository` under [forge] in ringwall.toml")
        };
        let servers = servers();
        let (url, kind, trust) = match &settings.url {
            Some(url) => {
                let url = without_api_host(url);
                let kind = settings.kind.or(named(&url, &servers).map(|(_, kind)| kind));
                (url, kind, HostTrust::Named)
            }
            None => {
                let address = address.as_ref().with_context(unknown)?;
                match address.place(&servers) {
                    Some((url, kind)) => (url, settings.kind.or(Some(kind)), HostTrust::Named),
                    None if settings.kind.is_some() => {
                        (address.front.clone(), settings.kind, HostTrust::Named)
                    }
                    None => (address.front.clone(), None, HostTrust::Claimed),
                }
            }
        };
        if url.scheme() == "http" && !host::is_loopback(&url) && settings.url.is_none() {
            let message = format!("{url} is plain HTTP, where a token can be read on the way");
            bail!(
                Failure::usage(message)
                    .hint(format!("to allow it, set url = \"{url}\" under [forge]"))
            );
        }
        let kind = match kind {
            Some(kind) => kind,
            None => ask(&url).with_context(unknown)?.with_context(unknown)?,
        };
        let has_rival = settings.url.is_none() && is_rivalled(&url, kind, &servers);
        let path = address.map(|address| address.repository(&url, kind));
        let path = settings.repository.clone().or(path).filter(|path| is_repository(path));
        Ok(Site {
            kind,
            repository: path.with_context(unknown)?,
            url,
            remote,
            trust: if has_rival { HostTrust::Rival } else { trust },
        })
    }

    /// Returns the forge's host, with its port if that is not the default.
    pub fn host(&self) -> &str {
        self.url.authority()
    }

    /// Returns the repository and the number in a link to an issue or a pull request on this forge.
    pub fn link(&self, text: &str) -> Option<(String, u64)> {
        let link = Url::parse(text).ok().filter(|link| link.authority() == self.host())?;
        let parts: Vec<_> = link.path().strip_prefix(self.url.path())?.split('/').collect();
        let kinds = ["issues", "work_items", "pull", "pulls", "merge_requests"];
        let at = (2..parts.len().saturating_sub(1))
            .find(|&at| kinds.contains(&parts[at]) && parts[at + 1].parse::<u64>().is_ok())?;
        let repository = parts[..at].strip_suffix(&["-"]).unwrap_or(&parts[..at]).join("/");
        is_repository(&repository).then_some((repository, parts[at + 1].parse().ok()?))
    }
}

/// Returns the remote that work is pushed to. This is the one that the policy names, or else the
/// only remote, or else `origin`.
pub fn remote_name(repository: &Repository, settings: &Settings) -> Result<Option<String>> {
    let remotes = remote_names(repository)?;
    let wanted = match (&settings.remote, &remotes[..]) {
        (Some(named), _) => named,
        (None, [only]) => only,
        (None, _) => "origin",
    };
    Ok(remotes.iter().find(|name| *name == wanted).cloned())
}

fn remote_names(repository: &Repository) -> Result<Vec<String>> {
    let listed = repository.git(["remote"]).text()?;
    Ok(listed.lines().filter(|name| !name.starts_with('-')).map(str::to_owned).collect())
}

/// Returns that remote's name, and the URL at which git reaches it over HTTP. The URL has no login.
/// No host is asked.
pub fn web_remote(repository: &Repository, settings: &Settings) -> Result<Option<(String, Url)>> {
    let Some(remote) = remote_name(repository, settings)? else { return Ok(None) };
    let Some(address) = RemoteAddress::of(repository, &remote)? else { return Ok(None) };
    let front = match &settings.url {
        _ if address.is_web() => address.front.clone(),
        Some(url) => without_api_host(url),
        None => address.place(&servers()).map_or(address.front.clone(), |(front, _)| front),
    };
    // A server's address from the user's variables may have a login too.
    let url = format!("{}{}", front.origin().ascii_serialization(), front.path()).parse::<Url>();
    let url = url.and_then(|front| front.join(&format!("./{}.git", address.path)));
    Ok(url.ok().map(|url| (remote, url)))
}

fn servers() -> Vec<(Url, ForgeKind)> {
    let server = |&(name, kind): &(&str, ForgeKind)| {
        let value = variable(name)?;
        let scheme = if value.contains("://") { "" } else { "https://" };
        Some((format!("{scheme}{}/", value.trim_end_matches('/')).parse().ok()?, kind))
    };
    SERVER_VARIABLES.iter().filter_map(server).collect()
}

/// Returns the front page and the kind of a forge that is known without asking its host.
fn named(url: &Url, servers: &[(Url, ForgeKind)]) -> Option<(Url, ForgeKind)> {
    let name = url.host_str()?;
    let mut known = KNOWN.iter().map(|&(web, ssh, kind)| (web, [web, ssh], kind));
    if let Some((web, _, kind)) =
        known.find(|(_, hosts, _)| hosts.contains(&name.trim_start_matches("www.")))
    {
        return Some((format!("https://{web}").parse().ok()?, kind));
    }
    servers.iter().find(|(server, _)| server.host_str() == Some(name)).cloned()
}

fn is_rivalled(url: &Url, kind: ForgeKind, servers: &[(Url, ForgeKind)]) -> bool {
    let mut hosts = servers
        .iter()
        .filter(|(_, own)| *own == kind)
        .map(|(server, _)| server.host_str())
        .peekable();
    hosts.peek().is_some() && hosts.all(|host| host != url.host_str())
}

fn without_api_host(url: &Url) -> Url {
    let front = (url.host_str() == Some("api.github.com")).then_some("https://github.com");
    front.and_then(|front| front.parse().ok()).unwrap_or_else(|| url.clone())
}

/// Asks a host which kind of forge it is. No token is sent.
fn ask(front: &Url) -> Result<Option<ForgeKind>> {
    let (status, headers, body) = api::probe(&front.join("api/v1/version")?)?;
    let wants_login =
        body["message"].as_str().is_some_and(|message| message.contains("signed in user"));
    if status == 200 && body["version"].is_string() || wants_login {
        return Ok(Some(ForgeKind::Gitea));
    }
    if headers.contains_key("x-github-request-id") {
        return Ok(Some(ForgeKind::GitHub));
    }
    let (_, headers, body) = api::probe(&front.join("api/v4/version")?)?;
    let is_gitlab = headers.contains_key("x-gitlab-meta") || body["message"] == "401 Unauthorized";
    Ok(is_gitlab.then_some(ForgeKind::GitLab))
}

#[cfg(test)]
mod tests;
