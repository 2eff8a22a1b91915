//! This module reads a checkout's remotes as `gh` does, to see whether work goes from a fork to
//! another repository. Only the forge can confirm that it is a fork.

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_policy::{Forge as Settings, is_repository};

use super::{RemoteAddress, Site, remote_names, servers};

/// Unless a default was set, `gh` takes the first of these remotes that there is.
const BASES: [&str; 3] = ["upstream", "github", "origin"];

/// `gh repo set-default`, and its like in `glab`, write one of these keys of a remote. The value is
/// `base` for the remote's own repository, or else the path of another.
const DEFAULT_KEYS: [&str; 2] = ["gh-resolved", "glab-resolved"];

/// This is a git remote that leads to a repository on the site's forge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::forge) struct Remote {
    pub name: String,
    pub repository: String,
}

/// These are two remotes that lead to different repositories.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::forge) struct ForkRemotes {
    /// This one has the issues, the pull requests and the reference branch.
    pub base: Remote,
    /// Branches are pushed to this one.
    pub fork: Remote,
}

impl ForkRemotes {
    pub(in crate::forge) fn of(
        repository: &Repository,
        settings: &Settings,
        site: &Site,
    ) -> Result<Option<ForkRemotes>> {
        let remotes = on_forge(repository, site)?;
        let called = |name: &str| remotes.iter().find(|remote| remote.name == name);
        let pushed_to = settings.remote.clone().or(repository.setting("remote.pushDefault")?);
        let fork = called(pushed_to.as_deref().unwrap_or(&site.remote));
        let path = match (&settings.repository, &settings.remote) {
            (None, None) => chosen_default(repository, &remotes)?
                .or_else(|| Some(BASES.into_iter().find_map(called)?.repository.clone())),
            // A policy that names only a remote means that remote's own repository.
            (named, _) => named.clone(),
        };
        let is_base = |remote: &&Remote| {
            path.as_ref().is_some_and(|path| remote.repository.eq_ignore_ascii_case(path))
        };
        let pair = remotes.iter().find(is_base).zip(fork.filter(|fork| !is_base(fork)));
        Ok(pair.map(|(base, fork)| ForkRemotes { base: base.clone(), fork: fork.clone() }))
    }
}

/// Lists the remotes that are on the site's forge. No other remote can change where a token goes.
fn on_forge(repository: &Repository, site: &Site) -> Result<Vec<Remote>> {
    let names = remote_names(repository)?;
    if names.len() < 2 {
        return Ok(Vec::new());
    }
    let own_front = RemoteAddress::of(repository, &site.remote)?.map(|address| address.front);
    let mut servers = servers();
    servers.insert(0, (site.url.clone(), site.kind));
    let mut remotes = Vec::new();
    for name in names {
        let address = RemoteAddress::of(repository, &name)?.filter(|address| {
            Some(&address.front) == own_front.as_ref()
                || address.place(&servers).is_some_and(|(front, _)| front == site.url)
        });
        let path = address.map(|address| address.repository(&site.url, site.kind));
        let path = path.filter(|path| is_repository(path));
        remotes.extend(path.map(|repository| Remote { name, repository }));
    }
    Ok(remotes)
}

fn chosen_default(repository: &Repository, remotes: &[Remote]) -> Result<Option<String>> {
    for remote in remotes {
        for key in DEFAULT_KEYS {
            match repository.setting(&format!("remote.{}.{key}", remote.name))?.as_deref() {
                Some("base") => return Ok(Some(remote.repository.clone())),
                Some(value) if value.contains('/') && !value.starts_with("head:") => {
                    return Ok(Some(value.trim_start_matches("base:").to_owned()));
                }
                _ => {}
            }
        }
    }
    Ok(None)
}
