//! This module reads the address of a git remote.

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::host;
use ringwall_policy::ForgeKind;
use url::Url;

use super::named;

/// This holds the parts of a remote's address that identify a forge and a repository.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RemoteAddress {
    pub(super) front: Url,
    pub(super) path: String,
    /// An ssh remote has this host, exactly as it is written. ssh matches an alias by case.
    ssh_host: Option<String>,
}

impl RemoteAddress {
    /// Both forms of the address are tried, because `insteadOf` may expand a short name or may lead to
    /// a mirror.
    pub(super) fn of(repository: &Repository, remote: &str) -> Result<Option<RemoteAddress>> {
        let written = repository.setting(&format!("remote.{remote}.url"))?.unwrap_or_default();
        let followed = repository.git(["remote", "get-url", remote]).text()?;
        Ok(RemoteAddress::parse(&followed).or_else(|| RemoteAddress::parse(&written)))
    }

    pub(super) fn parse(text: &str) -> Option<RemoteAddress> {
        let url = match text.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(text).ok()?,
            (login, path) if !login.contains('/') => {
                Url::parse(&format!("ssh://{login}/{path}")).ok()?
            }
            _ => return None,
        };
        let (front, ssh_host) = match url.scheme() {
            "https" | "http" => (url.origin().ascii_serialization(), None),
            _ => (format!("https://{}", url.host_str()?), url.host_str().map(str::to_owned)),
        };
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).to_owned();
        Some(RemoteAddress { front: front.parse().ok()?, path, ssh_host })
    }

    pub(super) fn is_web(&self) -> bool {
        self.ssh_host.is_none()
    }

    pub(super) fn place(&self, servers: &[(Url, ForgeKind)]) -> Option<(Url, ForgeKind)> {
        named(&self.front, servers).or_else(|| {
            // People with two accounts give each a host alias in their ssh settings.
            let alias = self.ssh_host.as_deref()?;
            let settings = host::output("ssh", &["-G", "--", alias]);
            let real = settings.lines().find_map(|line| line.strip_prefix("hostname "))?;
            named(&format!("https://{real}").parse().ok()?, servers)
        })
    }

    pub(super) fn repository(&self, front: &Url, kind: ForgeKind) -> String {
        let under = front.path().trim_start_matches('/');
        let path = self.path.strip_prefix(under).filter(|_| self.is_web()).unwrap_or(&self.path);
        match path.rmatch_indices('/').nth(1) {
            Some((at, _)) if kind != ForgeKind::GitLab => path[at + 1..].to_owned(),
            _ => path.to_owned(),
        }
    }
}
