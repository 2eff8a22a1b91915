//! This module speaks the API of GitHub and GitHub Enterprise. It uses GraphQL where it must: to
//! learn whose an app's token is, and which threads are resolved.

mod checks;
mod log;
mod merging;
mod remarks;
mod threads;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::git::Commit;
use serde::Deserialize;
use serde_json::{Value, json};

use super::interface::{ForgeApi, RepositoryApi, ReviewPending};
use super::model::*;
use super::remark::Remark;
use super::repos::{ReposApi, owner_of};
use super::wire::{self, each};
use super::{Site, Token, TokenUse};
use crate::api::{Method, encode, says, unless_missing};

/// GitHub asks for this pause between writes, to keep under its secondary rate limits.
const WRITE_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct GitHub {
    repos: ReposApi,
    graphql: &'static str,
}

#[derive(Deserialize)]
struct SubmittedReview {
    #[serde(flatten)]
    comment: wire::Comment,
    state: String,
}

#[derive(Deserialize)]
struct IssueEvent {
    event: String,
    actor: Option<wire::Account>,
    label: Option<wire::Named>,
    created_at: Timestamp,
}

impl GitHub {
    pub(super) fn new(site: &Site, repository: &str, token: &Token) -> Result<GitHub> {
        let host = site.host();
        let (base, graphql) = match host == "github.com" || host.ends_with(".ghe.com") {
            true => (format!("https://api.{host}/").parse()?, "graphql"),
            false => (site.url.join("api/v3/")?, "../graphql"),
        };
        let client = token.client(site.kind, base)?.paced(WRITE_PAUSE);
        Ok(GitHub { repos: ReposApi { client, repository: repository.to_owned() }, graphql })
    }

    /// Sends a GraphQL mutation, and does not try again.
    fn mutate(&self, mutation: &str, variables: Value) -> Result<()> {
        let body = json!({ "query": mutation, "variables": variables });
        self.repos.client.write(Method::POST, self.graphql, &body)
    }

    /// Posts a review, or a reply, which GitHub makes a review of.
    fn submit(&self, path: &str, body: &Value) -> Result<()> {
        self.repos.client.write(Method::POST, path, body).map_err(|error| {
            let is_pending = says(&error, "one pending review");
            if is_pending { ReviewPending.into() } else { error }
        })
    }

    fn events(&self, issue: u64) -> Result<Vec<IssueEvent>> {
        self.repos.client.list(&self.repos.at(format_args!("issues/{issue}/events?per_page=100")))
    }

    /// Returns the variables of a GraphQL query about one issue or pull request.
    fn query_variables(&self, number: u64) -> Value {
        let (owner, name) = self.repos.repository.split_once('/').unwrap_or_default();
        json!({ "owner": owner, "name": name, "number": number })
    }
}

impl ForgeApi for GitHub {
    fn open_issues(&self, label: &str) -> Result<Vec<Issue>> {
        let path =
            self.repos.at(format_args!("issues?state=open&labels={}&per_page=100", encode(label)));
        Ok(each(self.repos.client.list::<wire::Issue>(&path)?))
    }

    fn links(&self, issue: u64) -> Result<Links> {
        // Older Enterprise servers have neither list.
        let list = |name| -> Result<_> {
            let path = self.repos.at(format_args!("issues/{issue}/{name}?per_page=100"));
            let issues = unless_missing(self.repos.client.list::<wire::Issue>(&path))?;
            Ok(issues.into_iter().flatten().map(|issue| issue.html_url).collect())
        };
        Ok(Links { blockers: list("dependencies/blocked_by")?, children: list("sub_issues")? })
    }

    fn labelling(&self, issue: u64, label: &str) -> Result<Option<(Account, Timestamp)>> {
        let found = self.events(issue)?.into_iter().rfind(|event| {
            event.event == "labeled"
                && event.label.as_ref().is_some_and(|own| own.name.eq_ignore_ascii_case(label))
        });
        Ok(found.map(|event| (event.actor.unwrap_or_default().into(), event.created_at)))
    }

    fn editors(&self, issue: &Issue, since: Timestamp) -> Result<Vec<Account>> {
        let query = include_str!("edits.graphql");
        let variables = self.query_variables(issue.number);
        let edits = self.repos.client.nodes(self.graphql, query, variables, |data| {
            data.pointer("/repository/issue/userContentEdits")
        })?;
        let mut editors = Vec::new();
        for edit in edits {
            let time: Timestamp = serde_json::from_value(edit["editedAt"].clone())?;
            let login = edit["editor"]["login"].as_str().unwrap_or_default().to_owned();
            editors.extend((time >= since).then_some(Account { login, ..Account::default() }));
        }
        let events = self.events(issue.number)?.into_iter();
        let titles = events.filter(|event| event.event == "renamed" && event.created_at >= since);
        editors.extend(titles.map(|event| Account::from(event.actor.unwrap_or_default())));
        Ok(editors)
    }

    fn open_pulls(&self, from: Option<(&str, &str)>) -> Result<Vec<Pull>> {
        let head = from.map(|(repository, branch)| {
            format!("&head={}", encode(&format!("{}:{branch}", owner_of(repository))))
        });
        let path = self
            .repos
            .at(format_args!("pulls?state=open&per_page=100{}", head.unwrap_or_default()));
        Ok(self.repos.client.list(&path)?.into_iter().filter_map(wire::Pull::read).collect())
    }

    fn comments(&self, pull: u64) -> Result<Vec<Comment>> {
        let path = self.repos.at(format_args!("issues/{pull}/comments?per_page=100"));
        Ok(each(self.repos.client.list::<wire::Comment>(&path)?))
    }

    fn reviews(&self, pull: u64) -> Result<Vec<Review>> {
        let path = self.repos.at(format_args!("pulls/{pull}/reviews?per_page=100"));
        let reviews =
            self.repos.client.list::<SubmittedReview>(&path)?.into_iter().filter_map(|review| {
                let verdict = match review.state.as_str() {
                    "PENDING" => return None,
                    "APPROVED" | "DISMISSED" => ReviewVerdict::Satisfied,
                    "CHANGES_REQUESTED" => ReviewVerdict::ChangesRequested,
                    _ => ReviewVerdict::Comment,
                };
                Some(Review { comment: review.comment.into(), verdict })
            });
        Ok(reviews.collect())
    }

    fn threads(&self, pull: u64) -> Result<Vec<Thread>> {
        self.read_threads(pull)
    }

    fn log(&self, path: &str) -> Result<String> {
        Ok(log::up_to_failure(&self.repos.client.download(path)?))
    }

    fn checks(&self, pull: &Pull) -> Result<Vec<CiCheck>> {
        checks::of(&self.repos, &pull.head)
    }

    fn repository_api(&self) -> &dyn RepositoryApi {
        &self.repos
    }

    fn me(&self) -> Result<Account> {
        let data: Value =
            self.repos.client.query(self.graphql, "query { viewer { login } }", json!({}))?;
        let login =
            data["viewer"]["login"].as_str().context("GitHub does not say whose token this is")?;
        Ok(Account { login: login.to_owned(), ..Account::default() })
    }

    fn review(&self, pull: u64, new_review: &NewReview) -> Result<()> {
        let comment = |inline: &InlineComment| json!({ "path": inline.path, "line": inline.line, "side": "RIGHT", "body": inline.body });
        let review = json!({
            "commit_id": new_review.commit,
            "event": if new_review.requests_changes { "REQUEST_CHANGES" } else { "COMMENT" },
            "body": new_review.body,
            "comments": new_review.inline.iter().map(comment).collect::<Value>(),
        });
        self.submit(&self.repos.at(format_args!("pulls/{pull}/reviews")), &review)
    }

    fn reply(&self, pull: u64, thread: &Thread, body: &str) -> Result<()> {
        let path =
            self.repos.at(format_args!("pulls/{pull}/comments/{}/replies", thread.comments[0].id));
        self.submit(&path, &json!({ "body": body }))
    }

    fn dismiss(&self, pull: u64, review: u64, message: &str) -> Result<()> {
        let path = self.repos.at(format_args!("pulls/{pull}/reviews/{review}/dismissals"));
        self.repos.client.set(Method::PUT, &path, &json!({ "message": message }))
    }

    fn resolve(&self, pull: u64, thread: &Thread) -> Result<()> {
        self.resolve_thread(pull, thread)
    }

    fn probe_paths(&self) -> Vec<String> {
        vec![self.repos.at(format_args!("pulls"))]
    }

    fn try_checks(&self, commit: &Commit, token_use: TokenUse) -> Result<()> {
        if token_use == TokenUse::Merge && checks::runs(&self.repos, commit)?.is_none() {
            let message = "this token may not read check runs, so it cannot tell when to merge";
            bail!(Failure::system(message).hint(
                "a fine-grained token cannot; use a classic one, an app's, or `gh auth login`"
            ));
        }
        checks::of(&self.repos, commit).map(drop)
    }

    fn remarks(&self, pull: u64) -> Result<Vec<Remark>> {
        self.read_remarks(pull)
    }
}
