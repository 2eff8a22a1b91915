//! These tests post comments to scripted trackers.
//!
//! Jira follows `PageOfComments` and `add_comment` in `jira-api-v2`, a client generated from
//! Atlassian's description of the API. Linear follows `commentCreate` and `User.isMe` as its
//! clients use them. The words of each refusal are those that users of the services report.

use std::sync::{Arc, Mutex};

use ringwall_base::error::{Exit, exit_of, render};
use ringwall_lab::hosted::connection;
use ringwall_lab::{Answer, Api, Call};
use serde_json::{Value, json};
use url::Url;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Service {
    JiraCloud,
    JiraDataCenter,
    Linear,
}

const SERVICES: [Service; 3] = [Service::JiraCloud, Service::JiraDataCenter, Service::Linear];

/// This is the issue APP-1. A token is the name of its user, and the user `reader` may only read.
#[derive(Default)]
struct Issue {
    /// Each comment is its author and its body.
    comments: Vec<(String, String)>,
    loses_next_reply: bool,
}

struct Lab {
    service: Service,
    api: Api,
    issue: Arc<Mutex<Issue>>,
}

impl Lab {
    fn new(service: Service) -> Lab {
        let issue = Arc::new(Mutex::new(Issue::default()));
        let served = issue.clone();
        let api = Api::start(None, move |call| match service {
            Service::Linear => served.lock().unwrap().answer_as_linear(call),
            _ => served.lock().unwrap().answer_as_jira(call, service == Service::JiraCloud),
        });
        Lab { service, api, issue }
    }

    /// Connects anew, as a runner does after a restart, and comments as `user`.
    fn comment(&self, user: &str, key: &str, mark: &str, text: &str) -> Result<()> {
        let url: Url = self.api.url.parse()?;
        let comment = Comment::new(mark, text)?;
        match self.service {
            Service::Linear => Linear::connect(url, user)?.comment_once(key, &comment),
            _ => Jira::connect(url.clone(), &url, user.into())?.comment_once(key, &comment),
        }
    }

    fn authors(&self) -> Vec<String> {
        self.issue.lock().unwrap().comments.iter().map(|(author, _)| author.clone()).collect()
    }
}

impl Issue {
    /// Each page has one comment, since Jira may send fewer than were asked for.
    fn answer_as_jira(&mut self, call: &Call, is_cloud: bool) -> Answer {
        let user = call.authorization.as_deref().unwrap();
        let account = |user: &str| match is_cloud {
            true => json!({ "accountId": user, "displayName": "Ana" }),
            false => json!({ "key": user, "name": user, "displayName": "Ana" }),
        };
        let refused = |status, message| Answer::json(status, json!({ "errorMessages": [message] }));
        match (call.method.as_str(), call.path.strip_prefix("/rest/api/2/").unwrap()) {
            ("GET", "myself") => Answer::json(200, account(user)),
            ("GET", "issue/APP-1/comment") => {
                let start = call.parameter("startAt").map_or(0, |start| start.parse().unwrap());
                let page = self.comments.get(start);
                let page = page.map(|(by, body)| json!({ "author": account(by), "body": body }));
                let total = self.comments.len();
                Answer::json(200, json!({ "comments": Vec::from_iter(page), "total": total }))
            }
            ("POST", _) if user == "reader" && is_cloud => {
                Answer::refusal(401, "Unauthorized; scope does not match")
            }
            ("POST", _) if user == "reader" => {
                refused(400, "Ana, you do not have the permission to comment on this issue.")
            }
            ("POST", "issue/APP-1/comment") => self.add(user, &call.body["body"], json!({})),
            _ => refused(404, "Issue does not exist or you do not have permission to see it."),
        }
    }

    fn answer_as_linear(&mut self, call: &Call) -> Answer {
        let user = call.authorization.as_deref().unwrap();
        let variables = &call.body["variables"];
        let refused =
            |status, message| Answer::json(status, json!({ "errors": [{ "message": message }] }));
        if variables["id"] != "APP-1" {
            refused(200, "Entity not found: Issue")
        } else if call.body["query"].as_str().unwrap().starts_with("query") {
            let comments = self.comments.iter();
            let all =
                comments.map(|(by, body)| json!({ "user": { "isMe": by == user }, "body": body }));
            let comments = connection(&variables["after"], all);
            Answer::json(200, json!({ "data": { "issue": { "comments": comments } } }))
        } else if user == "reader" {
            refused(400, "Invalid scope: `write` or `comments:create` required")
        } else {
            let reply = json!({ "data": { "commentCreate": { "success": true } } });
            self.add(user, &variables["body"], reply)
        }
    }

    fn add(&mut self, user: &str, body: &Value, reply: Value) -> Answer {
        self.comments.push((user.into(), body.as_str().unwrap().into()));
        match std::mem::take(&mut self.loses_next_reply) {
            true => Answer::Lost,
            false => Answer::json(200, reply),
        }
    }
}

#[test]
fn each_mark_is_posted_once_and_only_the_own_users_comment_counts() {
    for service in SERVICES {
        let lab = Lab::new(service);
        lab.comment("other", "APP-1", "r1-started", "Started.").unwrap();
        for text in ["Started.", "Started again."] {
            lab.comment("me", "APP-1", "r1-started", text).unwrap();
            lab.comment("me", "APP-1", "r1-failed", "Failed.").unwrap();
        }
        assert_eq!(lab.authors(), ["other", "me", "me"], "{service:?}");
        let fence = if service == Service::Linear { "```" } else { "{noformat}" };
        let body = format!("{fence}\nRingwall (r1-started)\nStarted.\n{fence}");
        assert_eq!(lab.issue.lock().unwrap().comments[1].1, body);
    }
}

#[test]
fn a_comment_whose_reply_is_lost_is_not_posted_again() {
    for service in SERVICES {
        let lab = Lab::new(service);
        lab.issue.lock().unwrap().loses_next_reply = true;
        lab.comment("me", "APP-1", "r1-started", "Started.").unwrap();
        assert_eq!(lab.authors(), ["me"], "{service:?}");
    }
}

#[test]
fn a_token_that_may_only_read_is_told_what_it_needs() {
    let needs = ["write:jira-work", "Add Comments", "comments:create"];
    for (service, needs) in SERVICES.into_iter().zip(needs) {
        let lab = Lab::new(service);
        let error = lab.comment("reader", "APP-1", "r1", "Started.").unwrap_err();
        let said = render(&error);
        let hint = said.split_once("hint: to comment").unwrap().1;
        assert!(
            said.starts_with("error: cannot comment on APP-1") && hint.contains(needs),
            "{said}"
        );
        assert_eq!(exit_of(&error), Exit::SYSTEM);
        let missing = render(&lab.comment("me", "APP-9", "r1", "Started.").unwrap_err());
        assert!(missing.contains("404") && !missing.contains("to comment"), "{missing}");
        lab.comment("me", "APP-1", "r1", "Started.").unwrap();
        assert_eq!(lab.authors(), ["me"]);
    }
}

/// The projects `pycontribs/jira` and `jenkinsci/jira-plugin` give this property for an internal
/// note.
#[test]
fn a_service_desks_customers_are_not_shown_the_comment() {
    let lab = Lab::new(Service::JiraCloud);
    lab.comment("me", "APP-1", "r1", "Started.").unwrap();
    let internal = json!([{ "key": "sd.public.comment", "value": { "internal": true } }]);
    assert_eq!(lab.api.calls().pop().unwrap().body["properties"], internal);
}
