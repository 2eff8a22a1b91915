//! This module reads issues from Linear, and comments on them.

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use serde_json::{Value, json};
use url::Url;

use super::comment::{Comment, explain_refusal};
use super::label::unknown_project;
use super::names::{KeyedTracker, is_key};
use super::{IssueKey, TrackedIssue, kind_of};
use crate::api::{self, Client, Credentials, MAX_PAGES, Method, unless_missing, variable};

const API: &str = "https://api.linear.app/";

pub(super) struct Linear(Client);

impl Linear {
    pub(super) fn is_set_up() -> bool {
        variable("LINEAR_API_KEY").is_some()
    }

    pub(super) fn from_variables() -> Result<Linear> {
        let key = variable("LINEAR_API_KEY").with_context(|| {
            Failure::usage("Linear needs LINEAR_API_KEY")
                .hint("make a personal API key under Settings, Security & access")
        })?;
        let base = match api::address("LINEAR_API_URL")? {
            Some(own) => own.as_str().trim_end_matches("graphql/").parse()?,
            None => API.parse()?,
        };
        Linear::connect(base, &key)
    }

    pub(super) fn connect(base: Url, key: &str) -> Result<Linear> {
        // A personal key is sent without a scheme, and an OAuth token as a bearer token.
        let scheme = if key.starts_with("lin_oauth_") { "Bearer " } else { "" };
        let source = "LINEAR_API_KEY".into();
        let needs = "read access to the team";
        let login = Credentials { authorization: format!("{scheme}{key}"), source, needs };
        Client::new("Linear", base, login).map(Linear)
    }

    pub(super) fn item(&self, key: &str) -> Result<Option<TrackedIssue>> {
        let mut variables = json!({ "id": key });
        let mut blockers = Vec::new();
        let mut children = Vec::new();
        for _ in 0..MAX_PAGES {
            let data =
                self.0.query::<Value>("graphql", include_str!("linear.graphql"), variables.clone());
            let Some(issue) = unless_missing(data)?.map(|mut data| data["issue"].take()) else {
                return Ok(None);
            };
            // The blocked issue sees a "blocks" relation among its inverse relations.
            let blocking =
                nodes(&issue["inverseRelations"]).filter(|relation| relation["type"] == "blocks");
            blockers.extend(
                blocking.filter_map(|relation| key_of(&relation["issue"])).map(IssueKey::Linear),
            );
            children.extend(nodes(&issue["children"]).filter_map(key_of).map(IssueKey::Linear));
            let mut has_more = false;
            for (list, cursor) in [("children", "children"), ("inverseRelations", "relations")] {
                let page = &issue[list]["pageInfo"];
                has_more |= page["hasNextPage"] == true;
                if page["endCursor"].is_string() {
                    variables[cursor] = page["endCursor"].clone();
                }
            }
            if has_more {
                continue;
            }
            let text = |name: &str| issue[name].as_str().unwrap_or_default().to_owned();
            let key = key_of(&issue).context("Linear sent an issue with no key")?;
            // The address is cut after the key, because the rest is the title, which may change.
            let source =
                text("url").split_inclusive(&format!("/{key}")).next().unwrap_or(&key).to_owned();
            return Ok(Some(TrackedIssue {
                key: IssueKey::Linear(key),
                source,
                title: text("title"),
                body: text("description"),
                kind: kind_of(nodes(&issue["labels"]).filter_map(|label| label["name"].as_str())),
                is_open: !matches!(
                    issue["state"]["type"].as_str(),
                    Some("completed" | "canceled" | "duplicate")
                ),
                is_pull: false,
                is_confidential: false,
                is_limited_to_project: false,
                blockers,
                children,
            }));
        }
        Err(self.0.endless())
    }

    pub(super) fn labelled(&self, label: &str, team: Option<&str>) -> Result<Vec<String>> {
        let mut filter = json!({
            "labels": { "name": { "eqIgnoreCase": label } },
            "state": { "type": { "nin": ["completed", "canceled"] } },
        });
        if let Some(team) = team {
            // A filter for a team that does not exist matches nothing, and gives no error.
            let query = include_str!("linear_team.graphql");
            let data: Value = self.0.query("graphql", query, json!({ "key": team }))?;
            if nodes(&data["teams"]).next().is_none() {
                bail!(unknown_project(KeyedTracker::Linear, team));
            }
            filter["team"] = json!({ "key": { "eq": team } });
        }
        let query = include_str!("linear_labelled.graphql");
        let variables = json!({ "filter": filter });
        let issues = self.0.nodes("graphql", query, variables, |data| data.get("issues"))?;
        // Linear sends the newest issue first.
        Ok(issues.iter().rev().filter_map(key_of).collect())
    }

    pub(super) fn comment_once(&self, key: &str, comment: &Comment) -> Result<()> {
        let has_posted = || {
            let query = include_str!("linear_comments.graphql");
            let variables = json!({ "id": key });
            let all = self
                .0
                .nodes("graphql", query, variables, |data| data.pointer("/issue/comments"))?;
            let own = all.iter().filter(|found| found["user"]["isMe"] == true);
            Ok(own
                .filter_map(|found| found["body"].as_str())
                .any(|body| comment.has_same_mark_as(body)))
        };
        let body = json!({
            "query": include_str!("linear_add_comment.graphql"),
            "variables": { "id": key, "body": comment.in_markdown() },
        });
        let needs = "the scope comments:create or write";
        self.0.once(has_posted, || {
            let posted = self.0.write(Method::POST, "graphql", &body);
            posted.map_err(|error| explain_refusal(error, key, needs))
        })
    }
}

/// Returns the key in a link such as `https://linear.app/acme/issue/ENG-7/title`.
pub(super) fn key_in(url: &Url) -> Option<IssueKey> {
    let mut parts = url.path_segments().filter(|_| url.host_str() == Some("linear.app"))?;
    let key = parts.find(|part| *part == "issue").and(parts.next())?.to_uppercase();
    is_key(&key).then_some(IssueKey::Linear(key))
}

fn nodes(list: &Value) -> impl Iterator<Item = &Value> {
    list["nodes"].as_array().into_iter().flatten()
}

fn key_of(issue: &Value) -> Option<String> {
    issue["identifier"].as_str().filter(|key| is_key(key)).map(str::to_owned)
}
