//! This module defines what each kind of forge must implement. Every method that returns a list
//! returns all of it, however many pages that takes.

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::git::Commit;
use ringwall_policy::{ForgeKind, MergeMethod};
use serde_json::Value;

use super::model::*;
use super::remark::Remark;
use super::{Site, TokenUse, gitea, github, gitlab};
use crate::api::{Client, Credentials, Method};

/// This is the API of one kind of forge. Only [`super::Forge`] calls it, and `Forge` makes each
/// write safe to repeat.
pub(super) trait ForgeApi: Send + Sync {
    fn open_issues(&self, label: &str) -> Result<Vec<Issue>>;
    fn links(&self, issue: u64) -> Result<Links>;
    /// Returns who last put this label on an issue, and when.
    fn labelling(&self, issue: u64, label: &str) -> Result<Option<(Account, Timestamp)>>;
    /// Returns everyone who may have changed the issue's title or text since the given time.
    fn editors(&self, issue: &Issue, since: Timestamp) -> Result<Vec<Account>>;
    /// Lists the open pull requests. If `branch` is given, those from other branches may be left
    /// out.
    fn open_pulls(&self, branch: Option<&str>) -> Result<Vec<Pull>>;
    /// Lists the comments of a pull request that are in no thread.
    fn comments(&self, pull: u64) -> Result<Vec<Comment>>;
    fn reviews(&self, pull: u64) -> Result<Vec<Review>>;
    fn threads(&self, pull: u64) -> Result<Vec<Thread>>;
    /// Returns the latest result of each CI check of the pull request's head.
    fn checks(&self, pull: &Pull) -> Result<Vec<CiCheck>>;

    fn repository_api(&self) -> &dyn RepositoryApi;
    fn me(&self) -> Result<Account>;
    fn review(&self, pull: u64, new_review: &NewReview) -> Result<()>;
    fn reply(&self, pull: u64, thread: &Thread, body: &str) -> Result<()>;
    /// Lists everything that anyone has said on a pull request, resolved or not, except drafts.
    fn remarks(&self, pull: u64) -> Result<Vec<Remark>>;
    /// Returns the method, the path and the body of the request that merges. The forge must refuse
    /// that request unless the head is `commit`.
    fn merge_call(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
    ) -> (Method, String, Value);
    /// Returns whether a team lets this user push although [`RepositoryApi::can_write`] says no, or
    /// `None` if the forge will not say.
    fn pushes_through_team(&self, _user: &Account) -> Result<Option<bool>> {
        Ok(Some(false))
    }
    /// Returns paths at which an empty POST makes nothing, but shows whether the token has the
    /// scope to write.
    fn probe_paths(&self) -> Vec<String>;
    /// Fails if the token cannot read enough of the CI checks of `commit` for `token_use`. To
    /// merge, it must be able to read all of them.
    fn try_checks(&self, _commit: &Commit, _token_use: TokenUse) -> Result<()> {
        Ok(())
    }
}

/// This is the part of a forge's API that GitHub and Gitea can share one implementation of.
pub(super) trait RepositoryApi {
    fn client(&self) -> &Client;
    fn about(&self) -> Result<RepositoryInfo>;
    fn can_write(&self, user: &Account) -> Result<bool>;
    fn issue(&self, repository: &str, number: u64) -> Result<Option<Issue>>;
    fn pull(&self, number: u64) -> Result<Option<Pull>>;
    fn open(&self, proposal: &Proposal) -> Result<()>;
    fn update(&self, pull: u64, proposal: &Proposal) -> Result<()>;
    fn comment(&self, pull: u64, body: &str) -> Result<()>;
}

pub(super) fn of(site: &Site, repository: &str, login: Credentials) -> Result<Box<dyn ForgeApi>> {
    Ok(match site.kind {
        ForgeKind::GitHub => Box::new(github::GitHub::new(site, repository, login)?),
        ForgeKind::GitLab => Box::new(gitlab::GitLab::new(site, repository, login)?),
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(site, repository, login)?),
    })
}
