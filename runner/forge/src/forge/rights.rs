//! This module checks write access, both of other people and of the token itself. The token is
//! checked before any model is paid.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once, PoisonError};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_policy::ForgeKind;
use serde_json::json;

use super::{Account, Forge, token};
use crate::api::{Method, says, status_of};

/// This says what a command will use the token for. Each use includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenUse {
    Post,
    Push,
    Merge,
}

/// This holds the uses that the token has already been checked for.
pub(super) type CheckedUses = Mutex<BTreeSet<TokenUse>>;

impl Forge {
    /// Fails unless the token can be used as the command needs. Nothing is made or changed on the
    /// forge.
    pub fn require(&self, token_use: TokenUse) -> Result<()> {
        let mut checked_uses = self.checked_uses.lock().unwrap_or_else(PoisonError::into_inner);
        if checked_uses.last() >= Some(&token_use) {
            return Ok(());
        }
        self.try_posting(token_use)?;
        if token_use >= TokenUse::Push {
            let base = self.fetch_base()?;
            let refusal = || {
                let doing = format!("push to {}", self.pushed_to().name);
                self.refusal(&doing, "`--no-pr` leaves the work on a local branch")
            };
            if !self.pushed_to().can_push {
                bail!(refusal());
            }
            self.push_remote().try_push(&base).with_context(refusal)?;
            self.api.try_checks(&base, token_use)?;
        }
        checked_uses.insert(token_use);
        Ok(())
    }

    /// Returns whether `user` has write access. If the forge will not say, the user counts as a
    /// stranger.
    pub fn is_writer(&self, user: &Account) -> Result<bool> {
        static WARNING: Once = Once::new();
        // The token's owner steers their own work, even on a pull request from their fork.
        if self.fork.is_some() && self.is_me(user) {
            return Ok(true);
        }
        Ok(self.ask_access(user)?.unwrap_or_else(|| {
            let text = "the token may not ask who has write access, so other people's labels \
                and comments start nothing; it must be a writer's, and on Gitea an administrator's";
            WARNING.call_once(|| ringwall_base::ui::warn(text));
            false
        }))
    }

    /// Returns whether the author of a comment has write access, or `None` if the forge will not
    /// say.
    pub fn write_access(&self, author: &Account) -> Result<Option<bool>> {
        // Deleted and built-in accounts have no id.
        if author.id == 0 {
            return Ok(Some(false));
        }
        // The token's account counts as a writer even if it is not a member, because the token can
        // merge. A GitHub app does not, because no person posts in its name.
        if author.login == self.me.login {
            return Ok(Some(!author.login.ends_with("[bot]")));
        }
        match self.ask_access(author)? {
            Some(false) => self.api.pushes_through_team(author),
            answer => Ok(answer),
        }
    }

    pub(super) fn ask_access(&self, user: &Account) -> Result<Option<bool>> {
        match self.repository_api().can_write(user) {
            Err(error) if status_of(&error) == Some(403) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Checks that the token may post, by sending empty requests. No API reports the scopes of
    /// every kind of token, but each forge checks the token before the body.
    fn try_posting(&self, token_use: TokenUse) -> Result<()> {
        for path in self.api.probe_paths() {
            let Err(error) = self.repository_api().client().set(Method::POST, &path, &json!({}))
            else {
                continue;
            };
            match status_of(&error) {
                Some(400 | 422) => {}
                // A setting can keep the token of GitHub Actions from opening pull requests alone.
                Some(403)
                    if token_use == TokenUse::Post
                        && says(&error, "Actions is not permitted to create") => {}
                // GitHub answers 404 when the token lacks a scope, so a 404 passes only on the
                // other forges.
                Some(404) if self.site.kind != ForgeKind::GitHub => {}
                Some(403 | 404 | 423) => {
                    let refusal = self.refusal(
                        &format!("write to {}", self.site.repository),
                        "`--no-pr` and `--no-post` only read",
                    );
                    return Err(anyhow::anyhow!("{}", error.root_cause()).context(refusal));
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn refusal(&self, doing: &str, otherwise: &str) -> Failure {
        let Forge { me, site, .. } = self;
        Failure::system(format!("with this token, {} may not {doing}", me.login))
            .hint(format!("use one with {}", token::needs(site.kind)))
            .hint(otherwise)
    }
}
