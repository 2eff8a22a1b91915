//! This module reads issues, pull requests and CI checks from a forge.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;

use super::Forge;
use super::model::*;

impl Forge {
    /// Reads an issue of any repository on this forge.
    pub fn issue(&self, repository: &str, number: u64) -> Result<Option<Issue>> {
        self.repository_api().issue(repository, number)
    }

    pub fn require_pull(&self, number: u64) -> Result<Pull> {
        self.repository_api().pull(number)?.with_context(|| {
            Failure::usage(format!("{} has no pull request {number}", self.site.repository))
        })
    }

    /// Returns the open pull request from Ringwall's branch of that name.
    pub fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let pulls = self.api.open_pulls(Some((&self.pushed_to().name, branch)))?;
        let found =
            pulls.into_iter().find(|pull| pull.branch == branch && self.has_branch_of(pull));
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
        check.log.as_deref().map(|path| self.api.log(path)).transpose()
    }

    pub fn open_issues(&self, label: &str) -> Result<Vec<Issue>> {
        self.api.open_issues(label)
    }

    pub fn links(&self, issue: u64) -> Result<Links> {
        self.api.links(issue)
    }

    pub fn labelling(&self, issue: u64, label: &str) -> Result<Option<(Account, Timestamp)>> {
        self.api.labelling(issue, label)
    }

    pub fn editors(&self, issue: &Issue, since: Timestamp) -> Result<Vec<Account>> {
        self.api.editors(issue, since)
    }

    pub fn open_pulls(&self) -> Result<Vec<Pull>> {
        self.api.open_pulls(None)
    }

    pub fn comments(&self, pull: u64) -> Result<Vec<Comment>> {
        self.api.comments(pull)
    }

    pub fn reviews(&self, pull: u64) -> Result<Vec<Review>> {
        self.api.reviews(pull)
    }

    pub fn threads(&self, pull: u64) -> Result<Vec<Thread>> {
        self.api.threads(pull)
    }

    pub fn checks(&self, pull: &Pull) -> Result<Vec<CiCheck>> {
        self.api.checks(pull)
    }
}
