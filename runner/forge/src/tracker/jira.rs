//! This module reads issues from Jira Cloud and Jira Data Center. It uses version 2 of the API,
//! which sends a description as text.

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_base::error::Failure;
use serde_json::Value;
use url::Url;

use super::names::is_key;
use super::{IssueKey, TrackedIssue, kind_of};
use crate::api::{self, Client, Credentials, MAX_PAGES, encode, variable};

const FIELDS: &str = "summary,description,issuetype,labels,status,issuelinks,subtasks";

/// A link means "blocked by" if it has one of these names, seen from the issue that must wait.
/// Administrators can name link types as they like.
const WAITS_FOR: [&str; 2] = ["is blocked by", "depends on"];

pub(super) struct Jira {
    client: Client,
    site: Url,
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
        let needs = "the right to browse the project (on Jira Cloud, with its owner in JIRA_EMAIL; \
            one with scopes needs read:jira-work, read:jira-user, and its gateway in JIRA_API_URL)";
        let login = Credentials { authorization, source: "JIRA_API_TOKEN".into(), needs };
        // A token with scopes works only at Atlassian's gateway, and not at the site.
        let api = api::address("JIRA_API_URL")?.unwrap_or_else(|| site.clone());
        let client = Client::new("Jira", api.join("rest/api/2/")?, login)?;
        // Jira treats a bad token as a stranger in most requests, and says that the issue does not
        // exist. This request reports the token instead.
        client.get::<Value>("myself")?;
        Ok(Jira { client, site })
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
            blockers: blockers.map(IssueKey::Jira).collect(),
            children: children.into_iter().map(IssueKey::Jira).collect(),
        }))
    }

    pub(super) fn labelled(&self, label: &str) -> Result<Vec<String>> {
        let label = label.replace('\\', "\\\\").replace('"', "\\\"");
        self.search(&format!("labels = \"{label}\" AND statusCategory != Done"))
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

fn key_of(issue: &Value) -> Option<String> {
    issue["key"].as_str().filter(|key| is_key(key)).map(str::to_owned)
}
