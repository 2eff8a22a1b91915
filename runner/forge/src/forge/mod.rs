//! This module puts GitHub, GitLab and Gitea behind one interface. It runs on the machine, so no
//! token enters a sandbox.

mod git_remote;
mod gitea;
mod github;
mod gitlab;
mod holds;
mod interface;
mod locate;
mod mark;
pub mod markdown;
mod model;
mod reads;
mod remark;
mod remote;
mod repos;
mod rights;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod token;
mod wire;
mod writes;

use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Repository};
use ringwall_policy::{Forge as Settings, is_repository};

use self::git_remote::GitRemote;
pub use self::holds::{Hold, MERGE_COMMAND};
use self::interface::{ForgeApi, RepositoryApi};
pub use self::locate::{Site, remote_name, web_remote};
pub use self::mark::without_mark;
pub use self::model::*;
use self::rights::CheckedUses;
pub use self::rights::TokenUse;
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
        let connect = |name: &str| interface::of(&site, name, token.login(site.kind));
        let mut api = connect(&site.repository)?;
        let about = unless_missing(api.repository_api().about())?.with_context(|| {
            Failure::usage(format!("{} shows this token no {}", site.host(), site.repository))
                .hint(format!("if the name is right, the token needs {}", token::needs(site.kind)))
        })?;
        // Under a repository's old name, GitLab accepts no write, and GitHub finds no pull request.
        if about.name != site.repository && is_repository(&about.name) {
            api = connect(&about.name)?;
        }
        let base = settings.base.as_ref().unwrap_or(&about.default_branch).parse()?;
        let me = api.me()?;
        let remote = GitRemote::new(repository, &site, &token);
        let checked_uses = Arc::default();
        Ok(Forge { site, about, base, me, api: api.into(), remote, checked_uses })
    }

    /// Returns the same connection, with the information about the repository read again.
    pub fn refreshed(&self) -> Result<Forge> {
        Ok(Forge { about: self.repository_api().about()?, ..self.clone() })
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
