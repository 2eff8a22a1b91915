//! This module puts GitHub, GitLab and Gitea behind one interface. It runs on the machine, so no
//! token enters a sandbox.

mod fork;
mod git_remote;
mod gitea;
mod github;
mod gitlab;
mod holds;
mod interface;
mod locate;
mod mark;
pub mod markdown;
mod merging;
mod model;
mod reads;
mod remark;
mod remote;
mod repos;
mod rights;
mod rules;
#[cfg(test)]
#[cfg(target_os = "linux")]
pub(crate) mod tests;
mod token;
mod wire;
mod writes;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Repository};
use ringwall_policy::{Forge as Settings, is_repository};

use self::fork::Fork;
use self::git_remote::GitRemote;
pub use self::holds::Hold;
use self::interface::{ForgeApi, RepositoryApi};
pub use self::locate::{Site, remote_name, web_remote};
pub use self::mark::without_mark;
pub use self::model::*;
use self::rights::CheckedUses;
pub use self::rights::TokenUse;
pub use self::rules::{CommitRules, Rules, covers};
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
    api: Arc<dyn ForgeApi>,
    remote: GitRemote,
    /// If this is set, branches are pushed there.
    fork: Option<Fork>,
    rules: Arc<OnceLock<Rules>>,
    checked_uses: Arc<CheckedUses>,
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
        let (site, fork) = Fork::find(&token, site, repository, settings)?;
        let (api, about) = reach(&site, &site.repository, &token)?.with_context(|| {
            Failure::usage(format!("{} shows this token no {}", site.host(), site.repository))
                .hint(format!("if the name is right, the token needs {}", token::needs(site.kind)))
        })?;
        let base = settings.base.as_ref().unwrap_or(&about.default_branch).parse()?;
        let me = api.me()?;
        let remote = GitRemote::new(repository, &site.remote, &site, &token);
        let rules = Arc::default();
        let checked_uses = Arc::default();
        Ok(Forge { site, about, base, me, api, remote, fork, rules, checked_uses })
    }

    /// Returns the same connection, which reads the repository and its rules afresh.
    pub fn refreshed(&self) -> Result<Forge> {
        let about = self.repository_api().about()?;
        Ok(Forge { about, rules: Arc::default(), ..self.clone() })
    }

    /// Returns whether `account` is the one that the token belongs to.
    pub fn is_me(&self, account: &Account) -> bool {
        account.login == self.me.login
    }

    pub fn is_own(&self, repository: &str) -> bool {
        [&self.site.repository, &self.about.name]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(repository))
    }

    fn repository_api(&self) -> &dyn RepositoryApi {
        self.api.repository_api()
    }
}

/// Returns the API of one repository, with what the forge says of it, unless the token cannot see
/// that repository.
fn reach(
    site: &Site,
    name: &str,
    token: &Token,
) -> Result<Option<(Arc<dyn ForgeApi>, RepositoryInfo)>> {
    let mut api = interface::of(site, name, token)?;
    let Some(about) = unless_missing(api.repository_api().about())? else { return Ok(None) };
    // Under a repository's old name, GitLab accepts no write, and GitHub finds no pull request.
    if about.name != name && is_repository(&about.name) {
        api = interface::of(site, &about.name, token)?;
    }
    Ok(Some((api.into(), about)))
}
