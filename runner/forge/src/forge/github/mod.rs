//! This module speaks the API of GitHub and GitHub Enterprise. It uses GraphQL where it must: to
//! learn whose an app's token is, and which threads are resolved.

mod checks;
mod remarks;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::git::Commit;
use ringwall_policy::MergeMethod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::interface::{ForgeApi, RepositoryApi};
use super::model::*;
use super::remark::Remark;
use super::repos::ReposApi;
use super::wire::{self, each};
use super::{Site, TokenUse};
use crate::api::{Client, Credentials, Method, encode, unless_missing};

/// GitHub asks for this pause between writes, to keep under its secondary rate limits.
const WRITE_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct GitHub {
    repos: ReposApi,
    graphql: &'static str,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: wire::Comment,
    in_reply_to_id: Option<u64>,
    path: String,
    line: Option<u32>,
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
    pub(super) fn new(site: &Site, repository: &str, login: Credentials) -> Result<GitHub> {
        let host = site.host();
        let (base, graphql) = match host == "github.com" || host.ends_with(".ghe.com") {
            true => (format!("https://api.{host}/").parse()?, "graphql"),
            false => (site.url.join("api/v3/")?, "../graphql"),
        };
        let client = Client::new(site.kind, base, login)?.paced(WRITE_PAUSE);
        Ok(GitHub { repos: ReposApi { client, repository: repository.to_owned() }, graphql })
    }

    /// Returns the id of the first comment of each resolved thread.
    fn resolved(&self, pull: u64) -> Result<BTreeSet<String>> {
        let threads = self.repos.client.nodes(
            self.graphql,
            include_str!("threads.graphql"),
            self.query_variables(pull),
            |data| data.pointer("/repository/pullRequest/reviewThreads"),
        )?;
        let resolved = threads.iter().filter(|thread| thread["isResolved"] == true);
        let firsts =
            resolved.filter_map(|thread| thread["comments"]["nodes"][0].get("fullDatabaseId"));
        // GitHub sends a BigInt as a string.
        Ok(firsts.map(|id| id.as_str().map_or(id.to_string(), str::to_owned)).collect())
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
            editors.extend((time >= since).then_some(Account { login, id: 0 }));
        }
        let events = self.events(issue.number)?.into_iter();
        let titles = events.filter(|event| event.event == "renamed" && event.created_at >= since);
        editors.extend(titles.map(|event| Account::from(event.actor.unwrap_or_default())));
        Ok(editors)
    }

    fn open_pulls(&self, branch: Option<&str>) -> Result<Vec<Pull>> {
        let owner = self.repos.repository.split('/').next().unwrap_or_default();
        let head = branch.map(|branch| format!("&head={}", encode(&format!("{owner}:{branch}"))));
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
        let path = self.repos.at(format_args!("pulls/{pull}/comments?per_page=100"));
        let mut comments = self.repos.client.list::<LineComment>(&path)?;
        comments.sort_by_key(|on_line| on_line.comment.id);
        let resolved = if comments.is_empty() { BTreeSet::new() } else { self.resolved(pull)? };
        let mut threads: Vec<Thread> = Vec::new();
        for LineComment { comment, in_reply_to_id, path, line } in comments {
            match threads.iter_mut().find(|thread| Some(thread.comments[0].id) == in_reply_to_id) {
                Some(thread) => thread.comments.push(comment.into()),
                None => threads.push(Thread {
                    id: Some(comment.id.to_string()),
                    path: Some(path),
                    line,
                    is_resolved: resolved.contains(&comment.id.to_string()),
                    comments: vec![comment.into()],
                }),
            }
        }
        Ok(threads)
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
        Ok(Account { login: login.to_owned(), id: 0 })
    }

    fn review(&self, pull: u64, new_review: &NewReview) -> Result<()> {
        let comment = |inline: &InlineComment| json!({ "path": inline.path, "line": inline.line, "side": "RIGHT", "body": inline.body });
        let review = json!({
            "commit_id": new_review.commit,
            "event": if new_review.requests_changes { "REQUEST_CHANGES" } else { "COMMENT" },
            "body": new_review.body,
            "comments": new_review.inline.iter().map(comment).collect::<Value>(),
        });
        self.repos.client.write(
            Method::POST,
            &self.repos.at(format_args!("pulls/{pull}/reviews")),
            &review,
        )
    }

    fn reply(&self, pull: u64, thread: &Thread, body: &str) -> Result<()> {
        let path =
            self.repos.at(format_args!("pulls/{pull}/comments/{}/replies", thread.comments[0].id));
        self.repos.client.write(Method::POST, &path, &json!({ "body": body }))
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

    fn merge_call(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
    ) -> (Method, String, Value) {
        let terms = json!({ "sha": commit, "merge_method": method.name() });
        (Method::PUT, self.repos.at(format_args!("pulls/{pull}/merge")), terms)
    }
}
