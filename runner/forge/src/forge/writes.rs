//! This module makes each write to a forge happen only once.
//!
//! Each text that Ringwall posts ends in a hidden mark with a key. A write first looks for its
//! mark, so it is not repeated after a lost response or a restart.

use std::cell::Cell;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::git::Commit;
use ringwall_policy::MergeMethod;

use super::model::*;
use super::{AFTER_A_PUSH, Forge, mark};
use crate::api::status_of;

/// The mark in a pull request's description has this key.
const DESCRIPTION: &str = "description";

impl Forge {
    /// Opens the branch's pull request, unless it has one.
    pub fn open(&self, proposal: &Proposal) -> Result<Pull> {
        let proposal =
            &Proposal { body: mark::marked(&proposal.body, DESCRIPTION), ..proposal.clone() };
        let find = || self.pull_from(&proposal.branch);
        self.repository_api()
            .client()
            .once(|| Ok(find()?.is_some()), || self.repository_api().open(proposal))?;
        find()?.with_context(|| format!("the pull request of {} is gone", proposal.branch))
    }

    /// Updates a pull request's base and description. The title is left as it is, and so is a
    /// description from which a person has removed the mark.
    pub fn update(&self, pull: &Pull, proposal: &Proposal) -> Result<()> {
        let body = match mark::key_of(&pull.body) {
            Some(DESCRIPTION) => mark::marked(&proposal.body, DESCRIPTION),
            _ => pull.body.clone(),
        };
        if (&pull.base, &pull.body) == (&proposal.base, &body) {
            return Ok(());
        }
        self.repository_api()
            .update(pull.number, &Proposal { title: pull.title.clone(), body, ..proposal.clone() })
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

    /// Posts a review. If the forge refuses the comments on lines, a review with only
    /// `fallback_body` is posted instead.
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
            Err(error)
                if matches!(status_of(&error), Some(400 | 422))
                    && !new_review.inline.is_empty() =>
            {
                send(fallback_body, &[])
            }
            ended => ended,
        }
    }

    pub fn reply(&self, pull: u64, thread: &Thread, key: &str, body: &str) -> Result<()> {
        if thread.id.is_none() {
            return self.comment(pull, key, body);
        }
        let is_done = || {
            let mut comments = self.threads(pull)?.into_iter().flat_map(|thread| thread.comments);
            Ok(comments.any(|comment| self.key_of(&comment) == Some(key)))
        };
        let body = mark::sealed(body, key, pull);
        self.repository_api().client().once(is_done, || self.api.reply(pull, thread, &body))
    }

    /// Merges the pull request, if its head is still `commit`. `is_wanted` is called just before
    /// each time that the request is sent.
    pub fn merge(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
        is_wanted: impl Fn() -> Result<bool>,
    ) -> Result<MergeResult> {
        let client = self.repository_api().client();
        let (verb, path, terms) = self.api.merge_call(pull, commit, method);
        let is_done = || Ok(self.require_pull(pull)?.state == PullState::Merged);
        let has_check_failed = Cell::new(false);
        let is_wanted = || {
            let answer = is_wanted();
            has_check_failed.set(answer.is_err());
            answer
        };
        // While a forge works out whether a commit can merge, it refuses in the same way as when
        // the refusal is final.
        let mut pauses = AFTER_A_PUSH.into_iter();
        loop {
            let was_checking = self.require_pull(pull)?.is_checking;
            let was_sent = Cell::new(false);
            let merge = || {
                let sent = client.write_if(is_wanted, verb.clone(), &path, &terms);
                sent.map(|sent| was_sent.set(sent))
            };
            let (refusal, is_temporary) = match client.once(is_done, merge) {
                Ok(()) if is_done()? => return Ok(MergeResult::Done),
                Ok(()) if !was_sent.get() => return Ok(MergeResult::Withheld),
                Ok(()) => ("it took the request, and has not merged".to_owned(), true),
                // An error from `is_wanted` is not a refusal of the merge.
                Err(error) if has_check_failed.get() => return Err(error),
                Err(error) => {
                    let said = error.root_cause().to_string();
                    let is_temporary = match status_of(&error) {
                        Some(405 | 406 | 422) => was_checking || said.contains("again"),
                        // GitLab answers 401 to a good token whose user may not merge into that
                        // branch.
                        Some(401 | 403 | 409) => false,
                        _ => return Err(error),
                    };
                    (said, is_temporary)
                }
            };
            match pauses.next().filter(|_| is_temporary) {
                Some(seconds) => sleep(Duration::from_secs(seconds)),
                None => return Ok(MergeResult::Refused(refusal)),
            }
        }
    }

    fn post(&self, pull: u64, key: &str, write: impl Fn() -> Result<()>) -> Result<()> {
        self.repository_api()
            .client()
            .once(|| Ok(self.posted(pull)?.iter().any(|own| own == key)), write)
    }
}
