//! This server is a Jira site and a Linear workspace with the same issues, in several projects.
//!
//! Jira answers for an unknown project as the tests of Atlassian's Java client expect. Linear
//! filters `issues` and `teams` by a team's key, as its public clients ask it to.

use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use ringwall_lab::hosted::connection;
use ringwall_lab::{Answer, Api, Call, Program};
use serde_json::{Value, json};

use super::ok;

#[derive(Clone, Default)]
pub(super) struct Issue {
    pub(super) key: &'static str,
    pub(super) label: &'static str,
    pub(super) text: String,
    pub(super) children: &'static [&'static str],
}

pub(super) struct Site {
    pub(super) api: Api,
    pub(super) issues: Arc<Mutex<Vec<Issue>>>,
}

impl Site {
    pub(super) fn start(issues: impl IntoIterator<Item = Issue>) -> Site {
        let issues = Arc::new(Mutex::new(Vec::from_iter(issues)));
        let served = issues.clone();
        let api = Api::start(None, move |call| match call.path.strip_prefix("/rest/api/2/") {
            Some(path) => jira(&served.lock().unwrap(), path, call),
            None if call.body["query"]
                .as_str()
                .is_some_and(|query| query.starts_with("mutation")) =>
            {
                Answer::json(
                    400,
                    json!({ "errors": [{ "message": "Invalid scope: `write` required" }] }),
                )
            }
            None => linear(&served.lock().unwrap(), &call.body["variables"]),
        });
        Site { api, issues }
    }

    /// Gives `program` the variables that lead to this server.
    pub(super) fn serve(&self, program: Program) -> Program {
        program.envs([
            ("JIRA_URL", &*self.api.url),
            ("JIRA_API_TOKEN", "s3cret"),
            ("LINEAR_API_URL", &self.api.url),
            ("LINEAR_API_KEY", "lin_api_s3cret"),
        ])
    }
}

impl Issue {
    fn is_in(&self, project: &str) -> bool {
        self.key.split('-').next() == Some(project)
    }

    /// Returns whether the issue meets one clause of JQL.
    fn meets(&self, clause: &str) -> bool {
        let string = |quoted| serde_json::from_str::<String>(quoted).unwrap();
        match clause.split_once(" = ") {
            Some(("project", project)) => self.is_in(&string(project)),
            Some(("labels", label)) => self.label == string(label),
            _ => clause == "statusCategory != Done",
        }
    }
}

fn jira(issues: &[Issue], path: &str, call: &Call) -> Answer {
    let missing = |message| Answer::json(404, json!({ "errorMessages": [message] }));
    let key = |key: &str| json!({ "key": key });
    match path.split_once('/') {
        Some(("project", project)) if issues.iter().any(|issue| issue.is_in(project)) => {
            ok(key(project))
        }
        Some(("project", _)) => missing("No project could be found with that key."),
        Some(("search", "jql")) => {
            let jql = call.parameter("jql").unwrap();
            let jql = percent_decode_str(&jql).decode_utf8().unwrap();
            let clauses = jql.trim_end_matches(" ORDER BY key").split(" AND ");
            let found =
                issues.iter().filter(|issue| clauses.clone().all(|clause| issue.meets(clause)));
            ok(json!({ "issues": Vec::from_iter(found.map(|issue| key(issue.key))) }))
        }
        Some(("issue", rest)) if rest.ends_with("/comment") => {
            ok(json!({ "comments": [], "total": 0 }))
        }
        Some(("issue", wanted)) => match issues.iter().find(|issue| issue.key == wanted) {
            Some(issue) => {
                let subtasks = Vec::from_iter(issue.children.iter().copied().map(key));
                let fields =
                    json!({ "summary": "Item", "description": issue.text, "subtasks": subtasks });
                ok(json!({ "key": wanted, "fields": fields }))
            }
            None => missing("Issue does not exist or you do not have permission to see it."),
        },
        _ => ok(json!({ "accountId": "me" })),
    }
}

fn linear(issues: &[Issue], variables: &Value) -> Answer {
    let key = |key: &str| json!({ "identifier": key });
    let data = if let Some(team) = variables["key"].as_str() {
        let found = issues.iter().find(|issue| issue.is_in(team)).map(|_| json!({ "key": team }));
        json!({ "teams": { "nodes": Vec::from_iter(found) } })
    } else if let Some(issue) = issues.iter().find(|issue| variables["id"] == issue.key) {
        let children = connection(&variables["children"], issue.children.iter().copied().map(key));
        let url = format!("https://linear.app/acme/issue/{}/item", issue.key);
        json!({ "issue": { "identifier": issue.key, "url": url, "title": "Item", "children": children } })
    } else {
        let filter = &variables["filter"];
        let newest_first = issues.iter().rev().filter(|issue| {
            filter["labels"]["name"]["eqIgnoreCase"] == issue.label
                && filter["team"]["key"]["eq"].as_str().is_none_or(|team| issue.is_in(team))
        });
        json!({ "issues": connection(&variables["after"], newest_first.map(|issue| key(issue.key))) })
    };
    ok(json!({ "data": data }))
}
