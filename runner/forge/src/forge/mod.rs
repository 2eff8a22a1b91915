//! This module puts GitHub, GitLab and Gitea behind one interface. It runs on the machine, so no
//! token enters a sandbox.

mod gitea;
mod github;
mod gitlab;
mod holds;
mod locate;
mod mark;
pub mod markdown;
mod model;
mod remark;
mod remote;
mod repos;
mod rights;
mod service;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod token;
mod wire;
mod writes;

use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Repository};
use ringwall_policy::{Forge as Settings, is_repository};

pub use self::holds::{Hold, MERGE_COMMAND};
pub use self::locate::{Site, remote_name};
pub use self::mark::without_mark;
pub use self::model::*;
use self::rights::Shown;
pub use self::rights::TokenUse;
pub use self::service::Questions;
use self::service::{Basics, Service};
use self::token::Token;
use crate::api::unless_missing;

/// These are the pauses, in seconds, while a forge catches up with a push in the background.
const AFTER_A_PUSH: [u64; 5] = [1, 2, 4, 8, 16];

#[derive(Clone)]
pub struct Forge {
    pub site: Site,
    pub about: RepositoryInfo,
    /// This is the reference branch.
    pub base: Branch,
    /// This is the account that the token belongs to.
    me: Account,
    token: Token,
    service: Arc<dyn Service>,
    repository: Repository,
    shown: Arc<Shown>,
}

impl Forge {
    /// Finds the forge, and makes sure that the token works there.
    pub fn connect(repository: &Repository, settings: &Settings) -> Result<Forge> {
        let site = Site::of(repository, settings)?;
        Forge::with(Token::find(&site)?, site, repository, settings)
    }

    fn with(
        token: Token,
        site: Site,
        repository: &Repository,
        settings: &Settings,
    ) -> Result<Forge> {
        let connect = |name: &str| service::of(&site, name, token.login(site.kind));
        let mut service = connect(&site.repository)?;
        let about = unless_missing(service.basics().about())?.with_context(|| {
            Failure::usage(format!("{} shows this token no {}", site.host(), site.repository))
                .hint(format!("if the name is right, the token needs {}", token::needs(site.kind)))
        })?;
        // Under a repository's old name, GitLab accepts no write, and GitHub finds no pull request.
        if about.name != site.repository && is_repository(&about.name) {
            service = connect(&about.name)?;
        }
        let base = settings.base.as_ref().unwrap_or(&about.default_branch).parse()?;
        let (me, repository, shown) = (service.me()?, repository.clone(), Arc::default());
        Ok(Forge { site, about, base, me, token, service: service.into(), repository, shown })
    }

    /// Returns the same connection, with the information about the repository read again.
    pub fn refreshed(&self) -> Result<Forge> {
        Ok(Forge { about: self.basics().about()?, ..self.clone() })
    }

    pub fn is_own(&self, repository: &str) -> bool {
        [&self.site.repository, &self.about.name]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(repository))
    }

    /// Reads an issue of any repository on this forge.
    pub fn issue(&self, repository: &str, number: u64) -> Result<Option<Issue>> {
        self.basics().issue(repository, number)
    }

    pub fn require_pull(&self, number: u64) -> Result<Pull> {
        self.basics().pull(number)?.with_context(|| {
            Failure::usage(format!("{} has no pull request {number}", self.site.repository))
        })
    }

    /// Returns the open pull request from this repository's own branch of that name.
    pub fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let pulls = self.open_pulls(Some(branch))?;
        let found = pulls.into_iter().find(|pull| pull.branch == branch && !pull.is_fork);
        // Anyone who can read the repository can open a pull request from the branch, and its title
        // would become the merge's.
        if let Some(Pull { author, url, .. }) = &found
            && author.login != self.me.login
            && !self.is_writer(author)?
        {
            let message = format!("someone without write access opened {url} from {branch}");
            bail!(Failure::decide(message).hint("close it, and run this again"));
        }
        Ok(found)
    }

    /// Downloads the log of a CI check, if the forge keeps one.
    pub fn log(&self, check: &CiCheck) -> Result<Option<String>> {
        check.log.as_deref().map(|path| self.basics().client().download(path)).transpose()
    }

    fn basics(&self) -> &dyn Basics {
        self.service.basics()
    }
}

impl Deref for Forge {
    type Target = dyn Questions;

    fn deref(&self) -> &Self::Target {
        &*self.service
    }
}
