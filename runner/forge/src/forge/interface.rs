//! This module defines what each kind of forge must implement. Every method that returns a list
//! returns all of it, however many pages that takes.

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::git::Commit;
use ringwall_policy::{ForgeKind, MergeMethod};
use serde_json::Value;

use super::model::*;
use super::remark::Remark;
use super::{CommitRules, Rules, Site, Token, TokenUse, gitea, github, gitlab};
use crate::api::{Client, Method};

/// This is the API of one kind of forge. Only [`super::Forge`] calls it, and `Forge` makes each
/// write safe to repeat.
pub(super) trait ForgeApi: MergeApi + Send + Sync {
    fn open_issues(&self, label: &str) -> Result<Vec<Issue>>;
    fn links(&self, issue: u64) -> Result<Links>;
    /// Returns who last put this label on an issue, and when.
    fn labelling(&self, issue: u64, label: &str) -> Result<Option<(Account, Timestamp)>>;
    /// Returns everyone who may have changed the issue's title or text since the given time.
    fn editors(&self, issue: &Issue, since: Timestamp) -> Result<Vec<Account>>;
    /// Lists the open pull requests. If `from` gives a repository and a branch of it, those from
    /// elsewhere may be left out.
    fn open_pulls(&self, from: Option<(&str, &str)>) -> Result<Vec<Pull>>;
    /// Lists the comments of a pull request that are in no thread.
    fn comments(&self, pull: u64) -> Result<Vec<Comment>>;
    fn reviews(&self, pull: u64) -> Result<Vec<Review>>;
    fn threads(&self, pull: u64) -> Result<Vec<Thread>>;
    /// Returns the latest result of each CI check of the pull request's head.
    fn checks(&self, pull: &Pull) -> Result<Vec<CiCheck>>;
    /// Downloads a CI check's log, so that it ends where the check failed.
    fn log(&self, path: &str) -> Result<String> {
        self.repository_api().client().download(path)
    }

    fn repository_api(&self) -> &dyn RepositoryApi;
    fn me(&self) -> Result<Account>;
    fn review(&self, pull: u64, new_review: &NewReview) -> Result<()>;
    fn reply(&self, pull: u64, thread: &Thread, body: &str) -> Result<()>;
    /// Dismisses a review that requests changes.
    fn dismiss(&self, pull: u64, review: u64, message: &str) -> Result<()>;
    fn resolve(&self, pull: u64, thread: &Thread) -> Result<()>;
    /// Lists the comments of an issue.
    fn issue_comments(&self, issue: u64) -> Result<Vec<Comment>> {
        self.comments(issue)
    }
    fn comment_on_issue(&self, issue: u64, body: &str) -> Result<()> {
        self.repository_api().comment(issue, body)
    }
    /// Lists everything that anyone has said on a pull request, resolved or not, except drafts.
    fn remarks(&self, pull: u64) -> Result<Vec<Remark>>;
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

/// A request is given as its method, its path and its body.
pub(super) type Request = (Method, String, Value);

/// This is the part of a forge's API that has its rules, and merges.
pub(super) trait MergeApi {
    fn rules(&self, branch: &str) -> Result<Rules>;
    fn commit_rules(&self, branch: &str) -> Result<CommitRules>;
    /// Returns whether the rules want an approval that the pull request does not have.
    fn lacks_approval(&self, pull: u64, rules: &Rules) -> Result<bool>;
    /// Returns the request that merges, or that joins the merge queue if `queues`. The forge must
    /// refuse that request unless the head is `commit`, and must never keep it for later.
    fn merge_request(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
        queues: bool,
    ) -> Result<Request>;
    /// Returns whether `method` can only fast-forward, and the forge gives no reason if that fails.
    fn only_fast_forwards(&self, _method: MergeMethod) -> Result<bool> {
        Ok(false)
    }
    /// Finds out what a refusal to merge, with this `message`, means.
    fn explain(&self, pull: u64, message: String) -> Result<MergeResult>;
    fn is_queued(&self, _pull: u64) -> Result<bool> {
        Ok(false)
    }
    fn leave_queue(&self, _pull: u64) -> Result<()> {
        Ok(())
    }
}

/// This error says that the token's owner has begun a review and not submitted it. Until then, the
/// forge takes no other review or reply in their name.
#[derive(Debug, thiserror::Error)]
#[error("the token's owner has a review pending")]
pub(super) struct ReviewPending;

/// This is the part of a forge's API that GitHub and Gitea can share one implementation of.
pub(super) trait RepositoryApi {
    fn client(&self) -> &Client;
    fn about(&self) -> Result<RepositoryInfo>;
    fn can_write(&self, user: &Account) -> Result<bool>;
    fn issue(&self, repository: &str, number: u64) -> Result<Option<Issue>>;
    fn pull(&self, number: u64) -> Result<Option<Pull>>;
    /// Opens a pull request. If `fork` is given, the branch is there.
    fn open(&self, proposal: &Proposal, fork: Option<&RepositoryInfo>) -> Result<()>;
    fn describe(&self, pull: u64, body: &str) -> Result<()>;
    fn retarget(&self, pull: u64, base: &str) -> Result<()>;
    fn comment(&self, pull: u64, body: &str) -> Result<()>;
}

pub(super) fn of(site: &Site, repository: &str, token: &Token) -> Result<Box<dyn ForgeApi>> {
    Ok(match site.kind {
        ForgeKind::GitHub => Box::new(github::GitHub::new(site, repository, token)?),
        ForgeKind::GitLab => Box::new(gitlab::GitLab::new(site, repository, token)?),
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(site, repository, token)?),
    })
}
