//! This module reads issues from Jira Cloud and Jira Data Center, and comments on them. It uses
//! version 2 of the API, in which all text is wiki markup.

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_base::error::Failure;
use serde_json::{Value, json};
use url::Url;

use super::comment::{Comment, explain_refusal};
use super::label::unknown_project;
use super::names::{KeyedTracker, is_key, is_project_key};
use super::{IssueKey, TrackedIssue, kind_of};
use crate::api::{self, Client, Credentials, MAX_PAGES, Method, encode, variable};

const FIELDS: &str = "summary,description,issuetype,labels,status,issuelinks,subtasks";

/// A link means "blocked by" if it has one of these names, seen from the issue that must wait.
/// Administrators can name link types as they like.
const WAITS_FOR: [&str; 2] = ["is blocked by", "depends on"];

pub(super) struct Jira {
    client: Client,
    site: Url,
    /// This describes the user whom the token belongs to.
    user: Value,
}

impl Jira {
    pub(super) fn is_set_up() -> bool {
        variable("JIRA_URL").is_some()
    }

    pub(super) fn from_variables() -> Result<Jira> {
        let (Some(site), Some(token)) = (api::address("JIRA_URL")?, variable("JIRA_API_TOKEN"))
        else {
            bail!(
                Failure::usage("Jira needs JIRA_URL and JIRA_API_TOKEN")
                    .hint("on Jira Cloud, set JIRA_EMAIL too")
            );
        };
        let authorization = match variable("JIRA_EMAIL") {
            Some(email) => format!("Basic {}", BASE64_STANDARD.encode(format!("{email}:{token}"))),
            None => format!("Bearer {token}"),
        };
        // A token with scopes works only at Atlassian's gateway, and not at the site.
        let api = api::address("JIRA_API_URL")?.unwrap_or_else(|| site.clone());
        Jira::connect(site, &api, authorization)
    }

    pub(super) fn connect(site: Url, api: &Url, authorization: String) -> Result<Jira> {
        let needs = "the right to browse the project (on Jira Cloud, with its owner in JIRA_EMAIL; \
            one with scopes needs read:jira-work, read:jira-user, and its gateway in JIRA_API_URL)";
        let login = Credentials { authorization, source: "JIRA_API_TOKEN".into(), needs };
        let client = Client::new("Jira", api.join("rest/api/2/")?, login)?;
        // Jira treats a bad token as a stranger in most requests, and says that the issue does not
        // exist. This request reports the token instead.
        let user = client.get("myself")?;
        Ok(Jira { client, site, user })
    }

    pub(super) fn item(&self, key: &str) -> Result<Option<TrackedIssue>> {
        let Some(issue) = self.client.find::<Value>(&format!("issue/{key}?fields={FIELDS}"))?
        else {
            return Ok(None);
        };
        let key = key_of(&issue).context("Jira sent an issue with no key")?;
        let fields = &issue["fields"];
        let list = |name: &str| fields[name].as_array().into_iter().flatten();
        let blockers = list("issuelinks").flat_map(|link| {
            ["inward", "outward"].into_iter().filter_map(|side| {
                let link_name = link["type"][side].as_str()?.to_lowercase();
                key_of(&link[format!("{side}Issue")])
                    .filter(|_| WAITS_FOR.contains(&link_name.as_str()))
            })
        });
        let kind = &fields["issuetype"];
        let children = match kind["hierarchyLevel"].as_i64() {
            Some(1..) => self.search(&format!("parent = \"{key}\""))?,
            None if kind["name"] == "Epic" => self.search(&format!("\"Epic Link\" = \"{key}\""))?,
            _ => list("subtasks").filter_map(key_of).collect(),
        };
        Ok(Some(TrackedIssue {
            source: self.site.join(&format!("browse/{key}"))?.into(),
            key: IssueKey::Jira(key),
            title: fields["summary"].as_str().unwrap_or_default().to_owned(),
            body: fields["description"].as_str().unwrap_or_default().to_owned(),
            kind: kind_of(
                [&kind["name"]].into_iter().chain(list("labels")).filter_map(Value::as_str),
            ),
            is_open: fields["status"]["statusCategory"]["key"] != "done",
            is_pull: false,
            is_confidential: false,
            is_limited_to_project: false,
            blockers: blockers.map(IssueKey::Jira).collect(),
            children: children.into_iter().map(IssueKey::Jira).collect(),
        }))
    }

    pub(super) fn labelled(&self, label: &str, project: Option<&str>) -> Result<Vec<String>> {
        let mut condition = format!("labels = {} AND statusCategory != Done", quoted(label));
        if let Some(project) = project {
            // A search alone would also take a project's name or number for its key.
            let path = format!("project/{project}");
            if !is_project_key(project) || self.client.find::<Value>(&path)?.is_none() {
                bail!(unknown_project(KeyedTracker::Jira, project));
            }
            condition = format!("project = {} AND {condition}", quoted(project));
        }
        self.search(&condition)
    }

    pub(super) fn comment_once(&self, key: &str, comment: &Comment) -> Result<()> {
        let path = format!("issue/{}/comment", encode(key));
        // Without this property, a service desk would send the comment to its customer.
        let internal = json!({ "key": "sd.public.comment", "value": { "internal": true } });
        let body = json!({ "body": comment.in_wiki_markup(), "properties": [internal] });
        let needs = "the project's permission Add Comments; one with scopes needs write:jira-work";
        let post = || {
            let posted = self.client.write(Method::POST, &path, &body);
            posted.map_err(|error| explain_refusal(error, key, needs))
        };
        self.client.once(|| self.has_posted(&path, comment), post)
    }

    /// Returns whether the list at `path` has a comment by the token's user with this one's mark.
    fn has_posted(&self, path: &str, comment: &Comment) -> Result<bool> {
        let own = account_of(&self.user).context("Jira does not say whose token this is")?;
        let is_posted = |found: &Value| {
            account_of(&found["author"]) == Some(own)
                && found["body"].as_str().is_some_and(|body| comment.has_same_mark_as(body))
        };
        let mut seen = 0;
        for _ in 0..MAX_PAGES {
            let page: Value = self.client.get(&format!("{path}?maxResults=100&startAt={seen}"))?;
            let comments = page["comments"].as_array().context("Jira sent no list of comments")?;
            if comments.iter().any(is_posted) {
                return Ok(true);
            }
            seen += comments.len() as u64;
            if comments.is_empty() || page["total"].as_u64() <= Some(seen) {
                return Ok(false);
            }
        }
        Err(self.client.endless())
    }

    /// Returns the keys of the issues that match a JQL condition. Jira Cloud pages by token at
    /// `search/jql`. Data Center has only `search`, which pages by offset.
    fn search(&self, condition: &str) -> Result<Vec<String>> {
        let query = format!(
            "jql={}&fields=key&maxResults=100",
            encode(&format!("{condition} ORDER BY key"))
        );
        let mut keys = Vec::new();
        let mut seen = 0;
        let mut page = match self.client.find::<Value>(&format!("search/jql?{query}"))? {
            Some(page) => page,
            None => self.client.get(&format!("search?{query}"))?,
        };
        for _ in 0..MAX_PAGES {
            let issues = page["issues"].as_array().map(Vec::as_slice).unwrap_or_default();
            keys.extend(issues.iter().filter_map(key_of));
            seen += issues.len() as u64;
            page = self.client.get(&match page["nextPageToken"].as_str() {
                Some(token) => format!("search/jql?{query}&nextPageToken={}", encode(token)),
                None if !issues.is_empty() && page["total"].as_u64() > Some(seen) => {
                    format!("search?{query}&startAt={seen}")
                }
                None => return Ok(keys),
            })?;
        }
        Err(self.client.endless())
    }
}

/// Returns the key in a link to the user's own Jira.
pub(super) fn key_in(url: &Url) -> Option<IssueKey> {
    api::address("JIRA_URL").ok()?.filter(|site| site.origin() == url.origin())?;
    let selected = url.query_pairs().find(|(name, _)| name == "selectedIssue");
    let selected = selected.map(|(_, key)| key.into_owned());
    let last = url.path_segments()?.rfind(|part| !part.is_empty()).map(str::to_owned);
    selected.into_iter().chain(last).find(|key| is_key(key)).map(IssueKey::Jira)
}

/// Returns `text` as a string of JQL.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Returns what identifies a user: `accountId` on Jira Cloud, and `key` on Data Center.
fn account_of(user: &Value) -> Option<&str> {
    user["accountId"].as_str().or(user["key"].as_str())
}

fn key_of(issue: &Value) -> Option<String> {
    issue["key"].as_str().filter(|key| is_key(key)).map(str::to_owned)
}
