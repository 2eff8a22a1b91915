//! This module speaks GitLab's API. GitLab has no reviews, so a review is posted as a thread for
//! each line and then a note.

mod checks;
mod merging;
mod remarks;
mod wire;

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::git::Commit;
use serde_json::{Value, json};

use self::wire::{Discussion, LabelEvent, Member, MergeRequest, Note, WireIssue};
use super::interface::{ForgeApi, RepositoryApi};
use super::model::*;
use super::remark::Remark;
use super::wire::each;
use super::{Site, Token};
use crate::api::{Client, Method, encode, says, status_of, unless_missing};

/// These pauses, in seconds, wait for a merge request's diff, which GitLab works out in the
/// background after each push.
const DIFF_PAUSES: [u64; 4] = [1, 2, 4, 8];

/// GitLab adds a system note with one of these phrases when an issue's text is edited.
const EDITS: [&str; 2] = ["changed the description", "changed title"];

/// This is the access level of the lowest GitLab role that can push.
const DEVELOPER: u64 = 30;

pub(super) struct GitLab {
    client: Client,
    repository: String,
}

impl GitLab {
    pub(super) fn new(site: &Site, repository: &str, token: &Token) -> Result<GitLab> {
        let client = token.client(site.kind, site.url.join("api/v4/")?)?;
        Ok(GitLab { client, repository: repository.to_owned() })
    }

    fn at(&self, path: std::fmt::Arguments) -> String {
        format!("projects/{}/{path}", encode(&self.repository))
    }

    fn request(&self, pull: u64, path: &str) -> String {
        self.at(format_args!("merge_requests/{pull}{path}"))
    }

    fn project(&self) -> Result<Value> {
        self.client.get(&format!("projects/{}", encode(&self.repository)))
    }

    fn issue_notes(&self, issue: u64) -> Result<Vec<Note>> {
        self.client.list(&self.at(format_args!("issues/{issue}/notes?per_page=100")))
    }

    fn discussions_with_system_notes(&self, pull: u64) -> Result<Vec<Discussion>> {
        self.client.list(&self.request(pull, "/discussions?per_page=100"))
    }

    fn discussions(&self, pull: u64) -> Result<Vec<Discussion>> {
        let mut all = self.discussions_with_system_notes(pull)?;
        all.iter_mut().for_each(|discussion| discussion.notes.retain(|note| !note.system));
        Ok(all)
    }

    /// Returns the commits that a comment on a line must name.
    fn diff_refs(&self, pull: u64, head: &Commit) -> Result<Value> {
        let mut pauses = DIFF_PAUSES.iter();
        loop {
            let refs = self.client.get::<Value>(&self.request(pull, ""))?["diff_refs"].take();
            match pauses.next().filter(|_| refs["head_sha"] != head.as_str()) {
                Some(&seconds) => sleep(Duration::from_secs(seconds)),
                None => return Ok(refs),
            }
        }
    }

    /// Returns the addresses of an issue's tasks, which only GraphQL lists.
    fn children(&self, issue: u64) -> Result<Vec<String>> {
        let variables = json!({ "path": self.repository, "iid": issue.to_string() });
        let tasks =
            self.client.nodes("../graphql", include_str!("children.graphql"), variables, |data| {
                let widgets = data.pointer("/project/workItems/nodes/0/widgets")?.as_array()?;
                widgets.iter().find_map(|widget| widget.get("children"))
            });
        match tasks {
            // An older server does not know the query.
            Err(error) if says(&error, "doesn't exist on type") => Ok(Vec::new()),
            Err(error) if status_of(&error) == Some(404) => Ok(Vec::new()),
            tasks => Ok(tasks?
                .iter()
                .filter_map(|task| task["webUrl"].as_str())
                .map(str::to_owned)
                .collect()),
        }
    }
}

impl ForgeApi for GitLab {
    fn open_issues(&self, label: &str) -> Result<Vec<Issue>> {
        let path =
            self.at(format_args!("issues?state=opened&labels={}&per_page=100", encode(label)));
        let mut issues: Vec<Issue> = each(self.client.list::<WireIssue>(&path)?);
        // GitLab treats `Any` and `None` as patterns and not as labels, so each issue's labels are
        // checked here.
        issues.retain(|issue| issue.tags.iter().any(|tag| tag.eq_ignore_ascii_case(label)));
        Ok(issues)
    }

    fn links(&self, issue: u64) -> Result<Links> {
        let links: Vec<Value> =
            self.client.list(&self.at(format_args!("issues/{issue}/links?per_page=100")))?;
        let blockers = links.iter().filter(|link| link["link_type"] == "is_blocked_by");
        let blockers = blockers.filter_map(|link| link["web_url"].as_str()).map(str::to_owned);
        Ok(Links { blockers: blockers.collect(), children: self.children(issue)? })
    }

    fn labelling(&self, issue: u64, label: &str) -> Result<Option<(Account, Timestamp)>> {
        let path = self.at(format_args!("issues/{issue}/resource_label_events?per_page=100"));
        let added = self.client.list::<LabelEvent>(&path)?.into_iter().filter(|event| {
            event.action == "add"
                && event.label.as_ref().is_some_and(|own| own.name.eq_ignore_ascii_case(label))
        });
        let last = added.max_by_key(|event| event.created_at);
        Ok(last.map(|event| (event.user.unwrap_or_default().into(), event.created_at)))
    }

    fn editors(&self, issue: &Issue, since: Timestamp) -> Result<Vec<Account>> {
        let mut notes = self.issue_notes(issue.number)?;
        notes.retain(|note| note.system && note.created_at >= since);
        notes.retain(|note| EDITS.iter().any(|phrase| note.body.contains(phrase)));
        Ok(notes.into_iter().map(|note| note.author.unwrap_or_default().into()).collect())
    }

    fn open_pulls(&self, from: Option<(&str, &str)>) -> Result<Vec<Pull>> {
        let source = from
            .map(|(_, branch)| format!("&source_branch={}", encode(branch)))
            .unwrap_or_default();
        let path = self.at(format_args!("merge_requests?state=opened&per_page=100{source}"));
        Ok(self.client.list(&path)?.into_iter().filter_map(MergeRequest::read).collect())
    }

    fn comments(&self, pull: u64) -> Result<Vec<Comment>> {
        let notes = self.discussions(pull)?.into_iter().flat_map(|discussion| discussion.notes);
        // A reply turns a note into a thread, and the note must still be found here.
        Ok(notes.filter(|note| note.position.is_none()).map(Comment::from).collect())
    }

    fn reviews(&self, pull: u64) -> Result<Vec<Review>> {
        let reviewers =
            unless_missing(self.client.list::<Value>(&self.request(pull, "/reviewers")))?;
        let objecting = reviewers
            .into_iter()
            .flatten()
            .filter(|reviewer| reviewer["state"] == "requested_changes");
        let review = |mut reviewer: Value| {
            let author: Member = serde_json::from_value(reviewer["user"].take())?;
            let comment = Comment { id: author.id, author: author.into(), body: String::new() };
            Ok(Review { comment, verdict: ReviewVerdict::ChangesRequested })
        };
        objecting.map(review).collect()
    }

    fn threads(&self, pull: u64) -> Result<Vec<Thread>> {
        let mut all = self.discussions(pull)?;
        all.retain(|discussion| discussion.individual_note != Some(true));
        let is_resolvable = |note: &Note| note.resolvable == Some(true);
        let threads = all.into_iter().filter_map(|Discussion { id, notes, .. }| {
            let position = notes.first().filter(|first| is_resolvable(first))?.position.clone();
            Some(Thread {
                kind: ThreadKind::Resolvable(id),
                place: position.map(Place::from).unwrap_or_default(),
                is_resolved: notes
                    .iter()
                    .all(|note| note.resolved == Some(true) || !is_resolvable(note)),
                comments: each(notes),
            })
        });
        Ok(threads.collect())
    }

    fn checks(&self, pull: &Pull) -> Result<Vec<CiCheck>> {
        self.pipeline(pull)
    }

    fn repository_api(&self) -> &dyn RepositoryApi {
        self
    }

    fn me(&self) -> Result<Account> {
        Ok(self.client.get::<Member>("user")?.into())
    }

    fn review(&self, pull: u64, new_review: &NewReview) -> Result<()> {
        if new_review.inline.is_empty() {
            return self.comment(pull, &new_review.body);
        }
        let refs = self.diff_refs(pull, &new_review.commit)?;
        let me = self.me()?;
        let notes = self
            .discussions(pull)?
            .into_iter()
            .flat_map(|discussion| discussion.notes)
            .map(Comment::from);
        // An earlier try may have posted some of the comments. Anyone can post a copy of one, but
        // not in this account's name.
        let own: Vec<_> = notes.filter(|note| note.author == me).collect();
        for InlineComment { path, line, body } in &new_review.inline {
            if own.iter().any(|note| note.body.trim() == body.trim()) {
                continue;
            }
            let position = json!({
                "position_type": "text",
                "base_sha": refs["base_sha"],
                "start_sha": refs["start_sha"],
                "head_sha": new_review.commit,
                "old_path": path,
                "new_path": path,
                "new_line": line,
            });
            let thread = json!({ "body": body, "position": position });
            self.client.write(Method::POST, &self.request(pull, "/discussions"), &thread)?;
        }
        self.comment(pull, &new_review.body)
    }

    fn reply(&self, pull: u64, thread: &Thread, body: &str) -> Result<()> {
        let path = format!("/discussions/{}/notes", encode(thread.id().unwrap_or_default()));
        self.client.write(Method::POST, &self.request(pull, &path), &json!({ "body": body }))
    }

    /// Ringwall never requests changes on GitLab, so it has nothing to dismiss.
    fn dismiss(&self, _: u64, _: u64, _: &str) -> Result<()> {
        Ok(())
    }

    fn resolve(&self, pull: u64, thread: &Thread) -> Result<()> {
        let path = format!("/discussions/{}", encode(thread.id().unwrap_or_default()));
        self.client.set(Method::PUT, &self.request(pull, &path), &json!({ "resolved": true }))
    }

    fn issue_comments(&self, issue: u64) -> Result<Vec<Comment>> {
        Ok(each(self.issue_notes(issue)?))
    }

    fn comment_on_issue(&self, issue: u64, body: &str) -> Result<()> {
        let path = self.at(format_args!("issues/{issue}/notes"));
        self.client.write(Method::POST, &path, &json!({ "body": body }))
    }

    fn probe_paths(&self) -> Vec<String> {
        vec![self.at(format_args!("merge_requests"))]
    }

    fn remarks(&self, pull: u64) -> Result<Vec<Remark>> {
        self.read_remarks(pull)
    }
}

impl RepositoryApi for GitLab {
    fn client(&self) -> &Client {
        &self.client
    }

    fn issue(&self, repository: &str, number: u64) -> Result<Option<Issue>> {
        let path = format!("projects/{}/issues/{number}", encode(repository));
        Ok(self.client.find::<WireIssue>(&path)?.map(Issue::from))
    }

    fn pull(&self, number: u64) -> Result<Option<Pull>> {
        Ok(self.client.find(&self.request(number, ""))?.and_then(MergeRequest::read))
    }

    fn about(&self) -> Result<RepositoryInfo> {
        let project = self.project()?;
        let text =
            |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        Ok(RepositoryInfo {
            id: project["id"].as_u64().unwrap_or_default(),
            name: project["path_with_namespace"].as_str().unwrap_or(&self.repository).to_owned(),
            default_branch: project["default_branch"].as_str().unwrap_or("main").to_owned(),
            is_public: project["visibility"] != "private",
            ci_file: text(&project["ci_config_path"]),
            can_push: access_level(&project).is_none_or(|level| level >= DEVELOPER),
            parents: Vec::from_iter(text(&project["forked_from_project"]["path_with_namespace"])),
            template: text(&project["merge_requests_template"]),
        })
    }

    fn can_write(&self, user: &Account) -> Result<bool> {
        let member =
            self.client.find::<Value>(&self.at(format_args!("members/all/{}", user.id)))?;
        Ok(member.is_some_and(|member| member["access_level"].as_u64() >= Some(DEVELOPER)))
    }

    fn open(&self, proposal: &Proposal, fork: Option<&RepositoryInfo>) -> Result<()> {
        let Proposal { branch, base, title, body, .. } = proposal;
        let mut request = json!({ "source_branch": branch, "target_branch": base, "title": title, "description": body });
        // A merge request is made in the project that has its branch.
        let source = fork.map_or(&self.repository, |fork| &fork.name);
        if fork.is_some() {
            request["target_project_id"] = self.about()?.id.into();
        }
        let path = format!("projects/{}/merge_requests", encode(source));
        self.client.write(Method::POST, &path, &request)
    }

    fn describe(&self, pull: u64, body: &str) -> Result<()> {
        self.client.set(Method::PUT, &self.request(pull, ""), &json!({ "description": body }))
    }

    fn retarget(&self, pull: u64, base: &str) -> Result<()> {
        self.client.set(Method::PUT, &self.request(pull, ""), &json!({ "target_branch": base }))
    }

    fn comment(&self, pull: u64, body: &str) -> Result<()> {
        self.client.write(Method::POST, &self.request(pull, "/notes"), &json!({ "body": body }))
    }
}

/// Returns the token's role in a project. GitLab shows none for access through a shared group or as
/// an administrator.
fn access_level(project: &Value) -> Option<u64> {
    let level = |by| project["permissions"][by]["access_level"].as_u64();
    level("project_access").max(level("group_access"))
}
