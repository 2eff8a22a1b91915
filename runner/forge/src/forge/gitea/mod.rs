//! This module speaks the API of Gitea and Forgejo. That API has no threads, so the comments on one
//! line are treated as a thread.

mod merging;
mod remarks;
mod teams;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::interface::{ForgeApi, RepositoryApi, ReviewPending};
use super::model::*;
use super::remark::Remark;
use super::repos::ReposApi;
use super::wire::{self, each};
use super::{Site, Token, mark};
use crate::api::{Method, encode, unless_missing};

pub(super) struct Gitea {
    repos: ReposApi,
}

#[derive(Deserialize)]
struct SubmittedReview {
    #[serde(flatten)]
    comment: wire::Comment,
    state: String,
    dismissed: bool,
    /// The review counts for branch protection, since its author may approve and it is their latest.
    official: bool,
    comments_count: u32,
    /// This is when the review was begun as a draft, despite the field's name.
    submitted_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: wire::Comment,
    path: String,
    /// This is the line's number after the change. If it is 0, `original_position` has the number
    /// before the change.
    position: u32,
    original_position: u32,
    /// This is the commit that last changed the line.
    commit_id: String,
    diff_hunk: String,
    resolver: Option<IgnoredAny>,
    pull_request_review_id: u64,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct TimelineEvent {
    #[serde(rename = "type")]
    kind: String,
    /// For a label's event, the body is "1" if the label was added.
    body: String,
    user: Option<wire::Account>,
    label: Option<wire::Named>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct CommitStatus {
    id: u64,
    context: String,
    status: String,
    description: String,
}

impl Gitea {
    pub(super) fn new(site: &Site, repository: &str, token: &Token) -> Result<Gitea> {
        let client = token.client(site.kind, site.url.join("api/v1/")?)?;
        Ok(Gitea { repos: ReposApi { client, repository: repository.to_owned() } })
    }

    fn submitted(&self, pull: u64) -> Result<Vec<SubmittedReview>> {
        self.repos.client.list_by_number(&self.repos.at(format_args!("pulls/{pull}/reviews")))
    }

    fn comments_of(&self, pull: u64, review: &SubmittedReview) -> Result<Vec<LineComment>> {
        if review.comments_count == 0 {
            return Ok(Vec::new());
        }
        self.repos.client.get(
            &self.repos.at(format_args!("pulls/{pull}/reviews/{}/comments", review.comment.id)),
        )
    }

    /// Submits a review. Gitea would add the author's pending review to it, so that is dealt with
    /// first: what a failed try left is deleted, and a person's draft is an error.
    fn submit(&self, pull: u64, review: &Value) -> Result<()> {
        for pending in self.submitted(pull)?.iter().filter(|review| review.state == "PENDING") {
            if pending.comment.author() != self.me()?.login {
                continue;
            }
            let comments = self.comments_of(pull, pending)?;
            let mut bodies = comments.iter().filter_map(|on_line| on_line.comment.body.as_deref());
            if bodies.any(|body| mark::key_of(body).is_none()) {
                bail!(ReviewPending);
            }
            let path = self.repos.at(format_args!("pulls/{pull}/reviews/{}", pending.comment.id));
            self.repos.client.write(Method::DELETE, &path, &json!({}))?;
        }
        self.repos.client.write(
            Method::POST,
            &self.repos.at(format_args!("pulls/{pull}/reviews")),
            review,
        )
    }
}

impl ForgeApi for Gitea {
    fn open_issues(&self, label: &str) -> Result<Vec<Issue>> {
        let path =
            self.repos.at(format_args!("issues?state=open&type=issues&labels={}", encode(label)));
        let mut issues: Vec<Issue> = each(self.repos.client.list_by_number::<wire::Issue>(&path)?);
        // Gitea ignores a label that does not exist, and sends every issue.
        issues.retain(|issue| issue.tags.iter().any(|tag| tag.eq_ignore_ascii_case(label)));
        Ok(issues)
    }

    fn links(&self, issue: u64) -> Result<Links> {
        let path = self.repos.at(format_args!("issues/{issue}/dependencies"));
        let blockers = unless_missing(self.repos.client.list_by_number::<wire::Issue>(&path))?;
        let blockers = blockers.into_iter().flatten().map(|issue| issue.html_url).collect();
        Ok(Links { blockers, children: Vec::new() })
    }

    fn labelling(&self, issue: u64, label: &str) -> Result<Option<(Account, Timestamp)>> {
        let events = self
            .repos
            .client
            .list_by_number(&self.repos.at(format_args!("issues/{issue}/timeline")))?;
        let found = events.into_iter().rfind(|event: &TimelineEvent| {
            (event.kind.as_str(), event.body.as_str()) == ("label", "1")
                && event.label.as_ref().is_some_and(|own| own.name.eq_ignore_ascii_case(label))
        });
        Ok(found.map(|event| (event.user.unwrap_or_default().into(), event.created_at)))
    }

    /// Gitea's API has no record of edits, so any change to the issue counts as an edit by its
    /// author.
    fn editors(&self, issue: &Issue, since: Timestamp) -> Result<Vec<Account>> {
        Ok(Vec::from_iter((issue.updated > since).then(|| issue.author.clone())))
    }

    fn open_pulls(&self, _: Option<(&str, &str)>) -> Result<Vec<Pull>> {
        let pulls =
            self.repos.client.list_by_number(&self.repos.at(format_args!("pulls?state=open")))?;
        Ok(pulls.into_iter().filter_map(wire::Pull::read).collect())
    }

    fn comments(&self, pull: u64) -> Result<Vec<Comment>> {
        let path = self.repos.at(format_args!("issues/{pull}/comments"));
        Ok(each(self.repos.client.list_by_number::<wire::Comment>(&path)?))
    }

    fn reviews(&self, pull: u64) -> Result<Vec<Review>> {
        let reviews = self.submitted(pull)?.into_iter().filter_map(|review| {
            let verdict = match review.state.as_str() {
                "COMMENT" => ReviewVerdict::Comment,
                "REQUEST_CHANGES" if !review.dismissed => ReviewVerdict::ChangesRequested,
                "REQUEST_CHANGES" | "APPROVED" => ReviewVerdict::Satisfied,
                _ => return None,
            };
            Some(Review { comment: review.comment.into(), verdict })
        });
        Ok(reviews.collect())
    }

    fn threads(&self, pull: u64) -> Result<Vec<Thread>> {
        let mut comments = Vec::new();
        for review in self.submitted(pull)?.iter().filter(|review| review.state != "PENDING") {
            comments.extend(self.comments_of(pull, review)?);
        }
        comments.sort_by_key(|on_line| on_line.comment.id);
        let me = if comments.is_empty() { String::new() } else { self.me()?.login };
        let mut threads: Vec<(Thread, String)> = Vec::new();
        let mut conversations = BTreeSet::new();
        for posted in comments {
            let id = format!("{}:{}:{}", posted.position, posted.original_position, posted.path);
            // Gitea resolves each review's comments on a line separately. Ringwall's answers are
            // reviews too, but they ask for nothing, so they reopen no thread.
            let is_first = conversations.insert((posted.pull_request_review_id, id.clone()));
            let is_answer = posted.comment.author() == me
                && posted.comment.body.as_deref().and_then(mark::key_of).is_some();
            let reopens = is_first && !is_answer && posted.resolver.is_none();
            // Once a thread is resolved and its line has changed, a comment on that line starts a
            // new thread.
            let mut on_line =
                threads.iter_mut().rev().filter(|(thread, _)| thread.id() == Some(&id));
            match on_line
                .next()
                .filter(|(thread, commit)| !thread.is_resolved || *commit == posted.commit_id)
            {
                Some((thread, _)) => {
                    thread.is_resolved &= !reopens;
                    thread.comments.push(posted.comment.into());
                }
                None => {
                    let (line, version) = match posted.position {
                        0 => (posted.original_position, FileVersion::BeforeChange),
                        line => (line, FileVersion::Changed),
                    };
                    let place = Place {
                        path: Some(posted.path),
                        line: (line > 0).then_some(line),
                        start_line: None,
                        version,
                        hunk: Some(posted.diff_hunk),
                    };
                    let is_resolved = posted.resolver.is_some();
                    let comments = vec![posted.comment.into()];
                    threads.push((
                        Thread { kind: ThreadKind::Resolvable(id), place, is_resolved, comments },
                        posted.commit_id,
                    ));
                }
            }
        }
        Ok(threads.into_iter().map(|(thread, _)| thread).collect())
    }

    fn checks(&self, pull: &Pull) -> Result<Vec<CiCheck>> {
        let path = self.repos.at(format_args!("commits/{}/statuses", pull.head));
        let mut statuses = self.repos.client.list_by_number::<CommitStatus>(&path)?;
        statuses.sort_by(|a, b| a.context.cmp(&b.context).then(b.id.cmp(&a.id)));
        statuses.dedup_by(|older, latest| older.context == latest.context);
        let check = |status: CommitStatus| CiCheck {
            state: match status.status.as_str() {
                "success" => CheckState::Passed,
                "skipped" => CheckState::Skipped,
                "failure" | "error" => CheckState::Failed,
                _ => CheckState::Pending,
            },
            name: status.context,
            detail: status.description,
            log: None,
        };
        Ok(statuses.into_iter().map(check).collect())
    }

    fn repository_api(&self) -> &dyn RepositoryApi {
        &self.repos
    }

    fn me(&self) -> Result<Account> {
        Ok(self.repos.client.get::<wire::Account>("user")?.into())
    }

    fn review(&self, pull: u64, new_review: &NewReview) -> Result<()> {
        let comment = |inline: &InlineComment| json!({ "path": inline.path, "new_position": inline.line, "body": inline.body });
        let review = json!({
            "commit_id": new_review.commit,
            "event": if new_review.requests_changes { "REQUEST_CHANGES" } else { "COMMENT" },
            "body": new_review.body,
            "comments": new_review.inline.iter().map(comment).collect::<Value>(),
        });
        self.submit(pull, &review)
    }

    fn reply(&self, pull: u64, thread: &Thread, body: &str) -> Result<()> {
        let mut lines = thread.id().into_iter().flat_map(|id| id.split(':')).map(str::parse::<u32>);
        let [new, old] = [(); 2].map(|()| lines.next().and_then(Result::ok));
        let comment = json!({ "path": thread.place.path, "new_position": new, "old_position": old, "body": body });
        self.submit(pull, &json!({ "event": "COMMENT", "comments": [comment] }))
    }

    fn dismiss(&self, pull: u64, review: u64, message: &str) -> Result<()> {
        let path = self.repos.at(format_args!("pulls/{pull}/reviews/{review}/dismissals"));
        self.repos.client.set(Method::POST, &path, &json!({ "message": message }))
    }

    /// Gitea has no rule that wants threads resolved, and no call that resolves one.
    fn resolve(&self, _: u64, _: &Thread) -> Result<()> {
        Ok(())
    }

    fn pushes_through_team(&self, user: &Account) -> Result<Option<bool>> {
        self.is_in_team_that_pushes(user)
    }

    fn probe_paths(&self) -> Vec<String> {
        ["pulls", "issues/0/comments"].map(|path| self.repos.at(format_args!("{path}"))).into()
    }

    fn remarks(&self, pull: u64) -> Result<Vec<Remark>> {
        self.read_remarks(pull)
    }
}
