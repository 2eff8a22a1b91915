//! Who may write: other people, and the token itself, which is tried before any model is paid.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once, PoisonError};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_policy::ForgeKind;
use serde_json::json;

use super::{Account, Forge, token};
use crate::api::{Method, status_of};

/// What a command will do on the forge. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenUse {
    Post,
    Push,
    Merge,
}

/// What the token has been seen to be good for.
pub(super) type Shown = Mutex<BTreeSet<TokenUse>>;

impl Forge {
    /// Fails unless the token is good for this. Nothing is made or changed.
    pub fn require(&self, need: TokenUse) -> Result<()> {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if shown.last() >= Some(&need) {
            return Ok(());
        }
        self.try_posting()?;
        if need >= TokenUse::Push {
            let base = self.fetch_base()?;
            let refusal = || self.refusal("push to", "`--no-pr` leaves the work on a local branch");
            if !self.about.can_push {
                bail!(refusal());
            }
            self.try_push(&base).with_context(refusal)?;
            self.service.try_checks(&base, need == TokenUse::Merge)?;
        }
        shown.insert(need);
        Ok(())
    }

    /// Whoever the forge will not vouch for is a stranger.
    pub fn is_writer(&self, user: &Account) -> Result<bool> {
        static WARNING: Once = Once::new();
        Ok(self.ask_access(user)?.unwrap_or_else(|| {
            let text = "the token may not ask who has write access, so other people's labels \
                and comments start nothing; on Gitea it must be a repository administrator's";
            WARNING.call_once(|| ringwall_base::ui::warn(text));
            false
        }))
    }

    /// Whether the author of a comment has write access, or `None` if the forge will not say.
    pub(super) fn write_access(&self, author: &Account) -> Result<Option<bool>> {
        // Deleted and built-in accounts have no id.
        if author.id == 0 {
            return Ok(Some(false));
        }
        // The token can merge, even where its owner is no member. No person posts as a GitHub app.
        if author.login == self.me.login {
            return Ok(Some(!author.login.ends_with("[bot]")));
        }
        match self.ask_access(author)? {
            Some(false) => self.service.pushes_through_team(author),
            answer => Ok(answer),
        }
    }

    fn ask_access(&self, user: &Account) -> Result<Option<bool>> {
        match self.basics().can_write(user) {
            Err(error) if status_of(&error) == Some(403) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// No API tells the scopes of every kind of token. But each judges the token before the body.
    fn try_posting(&self) -> Result<()> {
        for path in self.service.probes() {
            let Err(error) = self.basics().client().set(Method::POST, &path, &json!({})) else {
                continue;
            };
            match status_of(&error) {
                Some(400 | 422) => {}
                // To GitHub, what a token has no scope for does not exist.
                Some(404) if self.site.kind != ForgeKind::GitHub => {}
                Some(403 | 404 | 423) => {
                    let refusal = self.refusal("write to", "`--no-pr` and `--no-post` only read");
                    return Err(anyhow::anyhow!("{}", error.root_cause()).context(refusal));
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn refusal(&self, doing: &str, otherwise: &str) -> Failure {
        let Forge { me, site, .. } = self;
        Failure::system(format!(
            "with this token, {} may not {doing} {}",
            me.login, site.repository
        ))
        .hint(format!("use one with {}", token::needs(site.kind)))
        .hint(otherwise)
    }
}
