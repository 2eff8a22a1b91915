//! This module handles the refreshing logins that agents get. A refresh invalidates the old tokens, so the stored copy
//! on this machine and those in running sandboxes are kept in step.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ringwall_base::ui;
use serde_json::Value as Json;

use super::home::AgentHome;
use super::store::{CredentialStore, LoginCopy};

/// Refreshes are hours apart, but another sandbox should have the new tokens before it needs them.
const POLL: Duration = Duration::from_secs(1);

/// Harnesses change these fields in a refresh. An agent can write its copy, so a change to any
/// other field, such as an account or an address, never comes back.
const REFRESHED: [&str; 8] = [
    "access",
    "access_token",
    "expires",
    "expiry_date",
    "id_token",
    "last_refresh",
    "refresh",
    "refresh_token",
];

pub(super) struct RefreshingLogin {
    pub(super) store: CredentialStore,
    /// The harness keeps its login at this path in the home.
    pub(super) file: &'static str,
}

/// These are the logins in one sandbox's home. They are taken out again when this value is dropped.
pub struct Logins {
    home: AgentHome,
    logins: Vec<RefreshingLogin>,
}

impl Logins {
    pub(super) fn new(home: AgentHome, logins: Vec<RefreshingLogin>) -> Logins {
        Logins { home, logins }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.logins.is_empty()
    }

    /// Lists the files on this machine that hold the logins.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.logins.iter().map(|login| self.home.path.join(login.file)).collect()
    }

    /// Keeps the logins in step with the stored ones, until the future is cancelled.
    pub async fn keep_in_step(self: Arc<Self>) {
        while !self.is_empty() {
            tokio::time::sleep(POLL).await;
            for login in &self.logins {
                // The agent can make this fail at will, so errors are ignored here. A lasting one
                // is reported when the login is withdrawn.
                let _ = login.step(&self.home);
            }
        }
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        for error in self.logins.iter().filter_map(|login| login.withdraw(&self.home).err()) {
            ui::warn(format_args!("a login was left in the sandbox's home: {error:#}"));
        }
    }
}

impl RefreshingLogin {
    pub(super) fn bring(&self, home: &AgentHome) -> Result<()> {
        let Some(kept) = self.store.login()? else { return Ok(()) };
        // The copy is written before the loan is recorded, so that what was there before is never
        // taken for a refresh.
        home.lend(self.file, &kept.bytes)?;
        self.store.record_loan(&home.path)
    }

    /// Takes the copy out of the home, and keeps its last refresh.
    pub(super) fn withdraw(&self, home: &AgentHome) -> Result<()> {
        self.end_loan(home)?;
        home.take_back(self.file)
    }

    /// Keeps the last refresh of the home's copy, and believes no later change to that.
    pub(super) fn end_loan(&self, home: &AgentHome) -> Result<()> {
        self.take_refresh(home)?;
        self.store.end_loan(&home.path)
    }

    fn step(&self, home: &AgentHome) -> Result<()> {
        self.take_refresh(home)?;
        let Some(kept) = self.store.login()? else { return Ok(()) };
        // The loan ends when another sandbox with this home ends, and is then renewed here. A newer
        // copy that was not taken may be half written, so it is left alone.
        if self.lent_copy(home).is_none_or(|copy| is_later(&kept, &copy)) {
            self.bring(home)?;
        }
        Ok(())
    }

    /// Reads the home's copy of the login, but only if the home was lent one. Any sandbox can write
    /// a file that looks like a login.
    fn lent_copy(&self, home: &AgentHome) -> Option<LoginCopy> {
        self.store.loan(&home.path).exists().then(|| home.read(self.file))?
    }

    fn take_refresh(&self, home: &AgentHome) -> Result<()> {
        let (Some(kept), Some(copy)) = (self.store.login()?, self.lent_copy(home)) else {
            return Ok(());
        };
        let json = |saved: &LoginCopy| serde_json::from_slice(&saved.bytes).ok();
        if is_later(&copy, &kept)
            && json(&kept).zip(json(&copy)).is_some_and(|(old, new)| is_refresh(&old, &new))
        {
            self.store.keep_login(&copy.bytes)?;
        }
        Ok(())
    }
}

fn is_later(this: &LoginCopy, that: &LoginCopy) -> bool {
    this.changed > that.changed && this.bytes != that.bytes
}

fn is_refresh(old: &Json, new: &Json) -> bool {
    let (Json::Object(old), Json::Object(new)) = (old, new) else { return old == new };
    old.keys().chain(new.keys()).all(|key| {
        let old = old.get(key).unwrap_or(&Json::Null);
        let new = new.get(key).unwrap_or(&Json::Null);
        REFRESHED.contains(&key.as_str()) && (new.is_string() || new.is_number())
            || is_refresh(old, new)
    })
}

#[cfg(test)]
mod tests {
    use ringwall_base::user::User;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_home_that_was_given_the_login_can_refresh_it() {
        let top = tempfile::tempdir().unwrap();
        let home = AgentHome::open(&top.path().join("home"), User::current()).unwrap();
        let login = RefreshingLogin {
            store: CredentialStore { folder: top.path().join("store") },
            file: "auth.json",
        };
        let text = |token: &str| json!({ "access_token": token }).to_string().into_bytes();
        let kept = || login.store.login().unwrap().unwrap();
        let agent_leaves = |token| {
            // File times are coarse, so the copy is written again until it counts as the later one.
            while !home
                .read(login.file)
                .is_some_and(|copy| copy.bytes == text(token) && is_later(&copy, &kept()))
            {
                home.lend(login.file, &text(token)).unwrap();
            }
            login.withdraw(&home).unwrap();
            kept().bytes
        };
        login.store.keep_login(&text("mine")).unwrap();

        assert_eq!(agent_leaves("before a loan"), text("mine"));
        login.bring(&home).unwrap();
        assert_eq!(agent_leaves("refreshed"), text("refreshed"));
        assert_eq!(agent_leaves("after the loan"), text("refreshed"));
    }

    #[test]
    fn only_new_tokens_count_as_a_refresh() {
        let old = json!({ "tokens": { "access_token": "a", "account_id": "me" } });
        let takes = |new| is_refresh(&old, &new);
        assert!(takes(
            json!({ "tokens": { "access_token": "b", "account_id": "me" }, "last_refresh": "now" })
        ));
        assert!(!takes(json!({ "tokens": { "access_token": "b", "account_id": "other" } })));
        assert!(!takes(
            json!({ "tokens": { "access_token": "a", "account_id": "me" }, "url": "x" })
        ));
        assert!(!takes(json!({ "tokens": { "account_id": "me" } })));
        assert!(!takes(json!({})) && !takes(json!("text")));
    }
}
