//! This module makes each write to a forge happen only once.
//!
//! Each text that Ringwall posts ends in a hidden mark with a key. A write first looks for its
//! mark, so it is not repeated after a lost response or a restart.

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use ringwall_policy::ForgeKind;

use super::interface::ReviewPending;
use super::model::*;
use super::{Forge, mark};
use crate::api::status_of;

/// The mark in a pull request's description has this key.
const DESCRIPTION: &str = "description";

impl Forge {
    /// Opens the branch's pull request, unless it has one.
    pub fn open(&self, proposal: &Proposal) -> Result<Pull> {
        // GitLab and Gitea tell a draft by its title.
        let prefix = match self.site.kind {
            ForgeKind::GitLab if proposal.is_draft => "Draft: ",
            ForgeKind::Gitea if proposal.is_draft => "WIP: ",
            _ => "",
        };
        let title = format!("{prefix}{}", proposal.title);
        let body = mark::marked(&proposal.body, DESCRIPTION);
        let proposal = &Proposal { title, body, ..proposal.clone() };
        let api = self.repository_api();
        let fork = self.fork.as_ref().map(|fork| &fork.about);
        let find = || self.pull_from(&proposal.branch);
        api.client().once(|| Ok(find()?.is_some()), || api.open(proposal, fork))?;
        find()?.with_context(|| format!("the pull request of {} is gone", proposal.branch))
    }

    /// Updates a pull request's description and base. The title is left as it is, and so is a
    /// description from which a person has removed the mark. Only what differs is sent, since
    /// GitHub refuses any base for a pull request in one of its stacks.
    pub fn update(&self, pull: &Pull, proposal: &Proposal) -> Result<()> {
        let api = self.repository_api();
        let body = mark::marked(&proposal.body, DESCRIPTION);
        if mark::key_of(&pull.body) == Some(DESCRIPTION) && pull.body != body {
            api.describe(pull.number, &body)?;
        }
        if pull.base == proposal.base {
            return Ok(());
        }
        api.retarget(pull.number, &proposal.base).map_err(|error| match status_of(&error) {
            Some(422) => error.context(
                Failure::decide(format!("{} must be aimed at {}", pull.url, proposal.base))
                    .hint("change its base on the forge, and run this again"),
            ),
            _ => error,
        })
    }

    /// Returns the key of a comment that Ringwall posted, or that the token's owner copied from
    /// one. That is enough for Ringwall never to repeat or answer its own posts. [`Forge::holds`]
    /// tells the two cases apart.
    pub fn key_of<'a>(&self, comment: &'a Comment) -> Option<&'a str> {
        mark::key_of(&comment.body).filter(|_| comment.author.login == self.me.login)
    }

    /// Returns the keys of the reviews and the plain comments that Ringwall has posted.
    pub fn posted(&self, pull: u64) -> Result<Vec<String>> {
        let mut all = self.comments(pull)?;
        all.extend(self.reviews(pull)?.into_iter().map(|review| review.comment));
        Ok(all.iter().filter_map(|comment| self.key_of(comment)).map(str::to_owned).collect())
    }

    pub fn comment(&self, pull: u64, key: &str, body: &str) -> Result<()> {
        self.post(pull, key, || self.repository_api().comment(pull, &mark::sealed(body, key, pull)))
    }

    pub fn comment_on_issue(&self, issue: u64, key: &str, body: &str) -> Result<()> {
        let is_done = || {
            let comments = self.api.issue_comments(issue)?;
            Ok(comments.iter().any(|comment| self.key_of(comment) == Some(key)))
        };
        let write = || self.api.comment_on_issue(issue, &mark::sealed(body, key, issue));
        self.repository_api().client().once(is_done, write)
    }

    /// Posts a review. If the forge refuses the comments on lines, a review with only
    /// `fallback_body` is posted instead. If it takes no review, that text is posted as a comment.
    pub fn review(
        &self,
        pull: &Pull,
        key: &str,
        new_review: &NewReview,
        fallback_body: &str,
    ) -> Result<()> {
        let send = |body: &str, inline: &[InlineComment]| {
            let seal = |(inline, number): (&InlineComment, u32)| InlineComment {
                body: mark::sealed(&inline.body, &format!("{key}.{number}"), pull.number),
                ..inline.clone()
            };
            let new_review = NewReview {
                commit: new_review.commit.clone(),
                // No forge lets the author of a pull request ask for changes to it.
                requests_changes: new_review.requests_changes && pull.author.login != self.me.login,
                body: mark::sealed(body, key, pull.number),
                inline: inline.iter().zip(1..).map(seal).collect(),
            };
            self.post(pull.number, key, || self.api.review(pull.number, &new_review))
        };
        match send(&new_review.body, &new_review.inline) {
            Err(error) if error.is::<ReviewPending>() => {
                self.comment(pull.number, key, fallback_body)
            }
            Err(error)
                if matches!(status_of(&error), Some(400 | 422))
                    && !new_review.inline.is_empty() =>
            {
                send(fallback_body, &[])
            }
            ended => ended,
        }
    }

    /// Dismisses each request for changes that Ringwall made before it posted `key`. One stands
    /// until then, whatever its author says later, unless they approve.
    pub fn lift_own_objections(&self, pull: &Pull, key: &str) -> Result<()> {
        let reviews = self.reviews(pull.number)?;
        let earlier = reviews.iter().take_while(|review| self.key_of(&review.comment) != Some(key));
        for Review { comment, verdict } in earlier {
            if *verdict != ReviewVerdict::ChangesRequested || self.key_of(comment).is_none() {
                continue;
            }
            let message = format!("Ringwall's review of {} has no blocking finding.", pull.head);
            match self.api.dismiss(pull.number, comment.id, &message) {
                Err(error) if matches!(status_of(&error), Some(403 | 404 | 422)) => {
                    ui::warn(format_args!(
                        "this token may not dismiss Ringwall's earlier request for changes; \
                         dismiss it at {}",
                        pull.url
                    ));
                }
                ended => ended?,
            }
        }
        Ok(())
    }

    /// Answers in a thread. Where that cannot be done, the answer is a comment that starts with
    /// `quotation`.
    pub fn reply(
        &self,
        pull: u64,
        thread: &Thread,
        key: &str,
        (quotation, body): (&str, &str),
    ) -> Result<()> {
        let as_comment = || self.comment(pull, key, &format!("> {quotation}\n\n{body}"));
        if thread.id().is_none() {
            return as_comment();
        }
        let is_done = || {
            let mut comments = self.threads(pull)?.into_iter().flat_map(|thread| thread.comments);
            Ok(comments.any(|comment| self.key_of(&comment) == Some(key)))
        };
        let body = mark::sealed(body, key, pull);
        match self.repository_api().client().once(is_done, || self.api.reply(pull, thread, &body)) {
            Err(error) if error.is::<ReviewPending>() => as_comment(),
            ended => ended,
        }
    }

    pub fn resolve(&self, pull: u64, thread: &Thread) -> Result<()> {
        self.api.resolve(pull, thread)
    }

    fn post(&self, pull: u64, key: &str, write: impl Fn() -> Result<()>) -> Result<()> {
        self.repository_api()
            .client()
            .once(|| Ok(self.posted(pull)?.iter().any(|own| own == key)), write)
    }
}
