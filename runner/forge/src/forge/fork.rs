//! In a fork's checkout, branches go to the fork, and everything else is the other repository's.

use std::sync::Arc;

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::ui;
use ringwall_policy::Forge as Settings;

use super::locate::ForkRemotes;
use super::{Forge, ForgeApi, GitRemote, Pull, RepositoryInfo, Site, Token, reach};

#[derive(Clone)]
pub(super) struct Fork {
    pub(super) about: RepositoryInfo,
    pub(super) api: Arc<dyn ForgeApi>,
    pub(super) remote: GitRemote,
}

impl Fork {
    /// Returns the site that has the pull requests, and the fork if there is one. A second remote
    /// counts only if the forge says that the two are related, so a private copy's work never goes
    /// to the project that it was copied from.
    pub(super) fn find(
        token: &Token,
        site: Site,
        repository: &Repository,
        settings: &Settings,
    ) -> Result<(Site, Option<Fork>)> {
        let Some(ForkRemotes { base, fork }) = ForkRemotes::of(repository, settings, &site)? else {
            return Ok((site, None));
        };
        let both =
            reach(&site, &fork.repository, token)?.zip(reach(&site, &base.repository, token)?);
        let is_related = |fork: &RepositoryInfo, base: &RepositoryInfo| {
            fork.parents.iter().any(|parent| *parent == base.name || base.parents.contains(parent))
        };
        let Some(((api, about), (_, upstream))) =
            both.filter(|((_, fork), (_, base))| is_related(fork, base))
        else {
            return Ok((site, None));
        };
        // GitLab lets a fork be private although its parent is not.
        if upstream.is_public && !about.is_public && settings.repository.is_none() {
            return Ok((site, None));
        }
        ui::note(format_args!(
            "Branches go to the fork {}. Issues and pull requests are those of {}.",
            about.name, upstream.name
        ));
        let remote = GitRemote::new(repository, &fork.name, &site, token);
        let site = Site { repository: base.repository, remote: base.name, ..site };
        Ok((site, Some(Fork { about, api, remote })))
    }
}

impl Forge {
    pub fn pushes_to_fork(&self) -> bool {
        self.fork.is_some()
    }

    /// Returns whether the pull request's branch is in the repository that Ringwall pushes to.
    pub fn has_branch_of(&self, pull: &Pull) -> bool {
        self.fork.as_ref().map_or(!pull.is_fork, |fork| pull.source == Some(fork.about.id))
    }

    /// Returns the fork's name if `url` is a pull request of the fork itself. Its number then means
    /// another pull request to this connection.
    pub fn fork_that_has(&self, url: &str) -> Option<&str> {
        let fork = &self.fork.as_ref()?.about.name;
        let link = self.site.url.join(url::Url::parse(url).ok()?.path()).ok()?;
        let (repository, _) = self.site.link(link.as_str())?;
        repository.eq_ignore_ascii_case(fork).then_some(fork)
    }

    /// Describes the repository that branches are pushed to.
    pub(super) fn pushed_to(&self) -> &RepositoryInfo {
        self.fork.as_ref().map_or(&self.about, |fork| &fork.about)
    }

    pub(super) fn push_remote(&self) -> &GitRemote {
        self.fork.as_ref().map_or(&self.remote, |fork| &fork.remote)
    }
}
