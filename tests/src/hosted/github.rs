//! Answers as GitHub Enterprise's REST and GraphQL APIs do.

use serde_json::{Value, json};

use super::{LABELLED, Note, State, UPDATED, connection, github_rules, text, time};
use crate::{Answer, Call};

pub(super) fn answer(state: &mut State, call: &Call) -> Answer {
    let method = call.method.as_str();
    let path = call.path.as_str();
    if call.authorization.is_none() {
        return Answer::refusal(401, "Must authenticate to access this API.");
    }
    if path == "/api/graphql" {
        let answer = github_rules::graphql(state, &call.body);
        return Answer::json(
            200,
            match answer.unwrap_or_else(|| Ok(graphql(state, &call.body))) {
                Ok(data) => json!({ "data": data }),
                Err(message) => {
                    json!({ "errors": [{ "type": "UNPROCESSABLE", "message": message }] })
                }
            },
        );
    }
    if path == "/api/v3/repos/bot/app" {
        let mut fork =
            json!({ "id": 2, "full_name": "bot/app", "default_branch": "main", "private": true });
        if !state.is_fork_detached {
            fork["parent"] = json!({ "full_name": "acme/app" });
        }
        return Answer::json(200, fork);
    }
    if let Some(rest) = path.strip_prefix("/api/v3/repos/acme/old") {
        let to = format!("/api/v3/repos/acme/app{rest}?{}", call.query);
        return Answer::refusal(if method == "GET" { 301 } else { 307 }, "").with("location", to);
    }
    if method != "GET" && state.is_read_only {
        return forbidden();
    }
    let found = path.strip_prefix("/api/v3/repos/acme/app").and_then(|rest| {
        let parts: Vec<_> = rest.split('/').skip(1).collect();
        match parts[..] {
            ["pulls" | "issues", number, ..] if state.pull_number(number).is_some() => {
                of_pull(state, call, state.pull_number(number)?, parts[0], &parts[2..])
            }
            ["issues", number, ..] => {
                of_issue(state, call, state.issue_number(number)?, &parts[2..])
            }
            _ => of_repository(state, call, &parts),
        }
    });
    found.unwrap_or_else(|| Answer::refusal(404, "Not Found"))
}

fn of_repository(state: &mut State, call: &Call, parts: &[&str]) -> Option<Answer> {
    let run = |commit: &str| {
        let conclusion =
            state.checks.get(commit).map(|&passed| if passed { "success" } else { "failure" });
        json!({ "id": 5, "name": "ci", "conclusion": conclusion, "app": { "slug": "github-actions" } })
    };
    let lint = json!({ "id": 4, "name": "lint", "conclusion": "skipped", "app": null });
    let job = |mut run: Value| (run.as_object_mut().unwrap().remove("app"), run).1;
    let merges_commits = !(state.rules.is_squash_only && state.rules.is_older_kind);
    Some(match (call.method.as_str(), parts) {
        ("GET", []) => Answer::json(
            200,
            json!({
                "id": 1, "full_name": "acme/app", "default_branch": "main", "private": !state.is_public,
                "permissions": { "pull": true, "push": !state.is_outsider }, "allow_squash_merge": true,
                "allow_merge_commit": merges_commits, "allow_rebase_merge": merges_commits,
            }),
        ),
        ("GET", ["rules", "branches", branch]) => github_rules::rulesets(state, call, branch),
        ("GET", ["collaborators", ..]) if state.is_outsider => {
            Answer::refusal(403, "Must have push access to view collaborator permission.")
        }
        ("GET", ["collaborators", "rabbit%5Bbot%5D", _]) => {
            Answer::refusal(404, "rabbit[bot] is not a user")
        }
        ("GET", ["collaborators", name, "permission"]) => Answer::json(
            200,
            json!({ "permission": if *name == "stranger" { "read" } else { "write" } }),
        ),
        ("GET", ["issues"]) => {
            state.page(call, state.labelled(call).iter().map(|&number| issue(state, number)))
        }
        ("GET", ["pulls"]) => {
            let head = call.parameter("head");
            let head = head.as_deref().and_then(|head| head.split_once(':'));
            let mut open = state.open_pulls(head.map(|(_, branch)| branch));
            open.retain(|&number| {
                head.is_none_or(|(owner, _)| state.pull(number).is_fork == (owner == "bot"))
            });
            // A list's items do not say whether they can merge.
            let listed = |&number: &u64| {
                let mut pull = pull(state, number);
                pull.as_object_mut().unwrap().retain(|key, _| !key.starts_with("mergeable"));
                pull
            };
            state.page(call, open.iter().map(listed))
        }
        ("POST", ["pulls"]) => match call.body["head"].as_str() {
            None => invalid(
                json!({ "resource": "PullRequest", "field": "head", "code": "missing_field" }),
            ),
            Some(_) if state.is_outsider && call.body["maintainer_can_modify"] != false => invalid(
                json!({ "message": "Fork collab can't be granted by someone without permission" }),
            ),
            Some(head) if !state.open_pulls(Some(head)).is_empty() => {
                invalid(json!({ "code": "custom", "message": "A pull request already exists" }))
            }
            Some(head) => {
                let number = state.open("bot", head.trim_start_matches("bot:"));
                let own = state.pull(number);
                (own.is_fork, own.is_draft) =
                    (head.starts_with("bot:"), call.body["draft"] == true);
                change(state, number, &call.body)
            }
        },
        ("GET", ["commits", _, "status"]) => {
            Answer::json(200, json!({ "state": "pending", "statuses": [] }))
        }
        ("GET", ["commits", _, "check-runs"]) if state.is_fine_grained => forbidden(),
        ("GET", ["commits", commit, "check-runs"]) => {
            let runs = [lint, run(commit)].into_iter().chain(state.check_runs.clone());
            state.page_in(call, runs, |page| json!({ "check_runs": page }))
        }
        ("GET", ["actions", "runs"]) => {
            let commit = call.parameter("head_sha")?;
            let ids = state
                .checks
                .keys()
                .position(|checked| *checked == commit)
                .map(|id| json!({ "id": id, "status": "completed", "conclusion": "success" }));
            let runs = ids.into_iter().chain(state.workflows.clone());
            state.page_in(call, runs, |page| json!({ "workflow_runs": page }))
        }
        ("GET", ["actions", "runs", id, "jobs"]) => {
            let commit = state.checks.keys().nth(id.parse().ok()?)?;
            state.page_in(call, [lint, run(commit)].map(job), |page| json!({ "jobs": page }))
        }
        ("GET", ["actions", "jobs", "5", "logs"]) => {
            Answer::refusal(302, "").with("location", &state.elsewhere)
        }
        _ => return None,
    })
}

fn of_issue(state: &mut State, call: &Call, number: usize, parts: &[&str]) -> Option<Answer> {
    if call.method == "POST" && parts == ["comments"] {
        state.issues[number - 1].comments.push(text(&call.body["body"]).into());
        return Some(Answer::json(201, json!({})));
    }
    let own = &state.issues[number - 1];
    let list =
        |numbers: &[usize]| state.page(call, numbers.iter().map(|&number| issue(state, number)));
    let event = |event, name| json!({ "event": event, "actor": user(name), "label": { "name": "ringwall" }, "created_at": LABELLED });
    Some(match parts {
        [] => Answer::json(200, issue(state, number)),
        ["comments"] => {
            let comment = |body| json!({ "id": 1, "user": user("bot"), "body": body });
            state.page(call, own.comments.iter().map(comment))
        }
        ["sub_issues"] => list(&own.children),
        ["dependencies", "blocked_by"] => list(&own.blockers),
        ["events"] => {
            let earlier = [event("labeled", "writer"), event("unlabeled", "writer")];
            state.page(
                call,
                earlier.into_iter().chain(own.labeller.map(|labeller| event("labeled", labeller))),
            )
        }
        _ => return None,
    })
}

fn of_pull(
    state: &mut State,
    call: &Call,
    number: u64,
    under: &str,
    parts: &[&str],
) -> Option<Answer> {
    let body = &call.body;
    let notes = state.pull(number).notes.clone();
    let list = |wanted: fn(&&Note) -> bool| state.page(call, notes.iter().filter(wanted).map(note));
    let has_draft = notes.iter().any(|note| note.author == "bot" && note.review == Some("PENDING"));
    Some(match (call.method.as_str(), under, parts) {
        ("POST", "pulls", ["reviews"]) if has_draft => {
            invalid("User can only have one pending review per pull request".into())
        }
        ("POST", "pulls", ["comments", ..]) if has_draft => invalid(
            json!({ "code": "custom", "message": "user_id can only have one pending review per pull request" }),
        ),
        ("PATCH", "pulls", [])
            if body["base"].is_string() && state.pulls[number as usize - 101].is_stacked =>
        {
            invalid(
                json!({ "message": "Cannot change the base branch because the pull request is part of a stack." }),
            )
        }
        ("PUT", "pulls", ["reviews", id, "dismissals"]) => {
            state.touch(id.parse().ok()?).review = Some("DISMISSED");
            Answer::json(200, json!({}))
        }
        ("GET", "pulls", []) => Answer::json(200, pull(state, number)),
        ("GET", "issues", ["comments"]) => {
            list(|note| note.thread.is_none() && note.review.is_none())
        }
        ("GET", "pulls", ["comments"]) => list(|note| note.thread.is_some()),
        ("GET", "pulls", ["reviews"]) => list(|note| note.review.is_some()),
        ("PATCH", "pulls", []) => change(state, number, body),
        ("POST", "issues", ["comments"]) => {
            Answer::json(201, note(state.say(number, "bot", text(&body["body"]), None)))
        }
        ("POST", "pulls", ["comments", first, "replies"]) => state.reply(number, first, body),
        ("POST", "pulls", ["reviews"]) => {
            let verdict = match text(&body["event"]) {
                "COMMENT" => "COMMENTED",
                _ if state.pull(number).author == "bot" => {
                    return Some(invalid(
                        "Can not request changes on your own pull request".into(),
                    ));
                }
                "REQUEST_CHANGES" => "CHANGES_REQUESTED",
                _ => "APPROVED",
            };
            let review = state.say(number, "bot", text(&body["body"]), None);
            review.review = Some(verdict);
            let review = Some(review.id);
            for comment in body["comments"].as_array()? {
                let line = (text(&comment["path"]), comment["line"].as_u64()?);
                state.say(number, "bot", text(&comment["body"]), Some(line)).part_of = review;
            }
            Answer::json(200, json!({}))
        }
        ("PUT", "pulls", ["merge"]) => github_rules::merge(state, number, body),
        _ => return None,
    })
}

fn graphql(state: &mut State, body: &Value) -> Value {
    let query = text(&body["query"]);
    let variables = &body["variables"];
    if query.contains("resolveReviewThread") {
        let id = text(&variables["id"]).strip_prefix("T_").unwrap();
        state.touch(id.parse().unwrap()).is_resolved = true;
        return json!({});
    }
    if let Some(ids) = variables["ids"].as_array() {
        assert!(ids.len() <= 100, "GitHub looks up at most 100 nodes");
        let node = |id: &Value| {
            let note = state.notes().find(|note| *id == format!("N_{}", note.id)).unwrap();
            json!({ "id": id, "lastEditedAt": note.edited.map(time) })
        };
        return json!({ "nodes": ids.iter().map(node).collect::<Value>() });
    }
    let Some(number) = variables["number"].as_u64() else {
        return json!({ "viewer": { "login": "bot" } });
    };
    if query.contains("userContentEdits") {
        let edits = [("writer", UPDATED)].into_iter().chain(state.issues[number as usize - 1].edit);
        let edits = edits.map(|(name, time)| json!({ "editedAt": time, "editor": user(name) }));
        let page = connection(&variables["after"], edits);
        return json!({ "repository": { "issue": { "userContentEdits": page } } });
    }
    let threads = state.pull(number).notes.iter().filter(|note| note.starts_thread()).map(|note| {
        json!({ "id": format!("T_{}", note.id), "isResolved": note.is_resolved, "comments": { "nodes": [{ "fullDatabaseId": note.id.to_string() }] } })
    });
    json!({ "repository": { "pullRequest": { "reviewThreads": connection(&variables["after"], threads) } } })
}

fn change(state: &mut State, number: u64, body: &Value) -> Answer {
    let own = state.pull(number);
    own.change(["title", "body", "base"].map(|key| &body[key]));
    Answer::json(200, pull(state, number))
}

fn issue(state: &State, number: usize) -> Value {
    let own = &state.issues[number - 1];
    json!({
        "number": number, "title": format!("Item{number}"), "state": "open",
        "body": Some(own.body).filter(|body| !body.is_empty()),
        "html_url": format!("https://forge.test/acme/app/issues/{number}"),
        "labels": Vec::from_iter(own.labeller.map(|_| json!({ "name": "ringwall" }))),
        "type": { "name": "Task" }, "user": user("stranger"), "updated_at": UPDATED,
    })
}

fn pull(state: &State, number: u64) -> Value {
    let own = &state.pulls[number as usize - 101];
    json!({
        "number": number, "html_url": format!("https://forge.test/acme/app/pull/{number}"),
        "title": own.title, "body": own.body, "user": user(own.author), "updated_at": UPDATED,
        "state": if own.merged.is_some() { "closed" } else { "open" },
        "merged_at": own.merged.as_ref().map(|_| UPDATED), "draft": own.is_draft, "mergeable": true,
        "mergeable_state": github_rules::mergeable_state(state, number),
        "head": { "ref": own.branch, "sha": state.head(number), "repo": { "id": 1 + u8::from(own.is_fork) } },
        "base": { "ref": own.base, "sha": "", "repo": { "id": 1 } },
    })
}

fn note(note: &Note) -> Value {
    let mut value = json!({ "id": note.id, "node_id": format!("N_{}", note.id), "user": user(note.author), "body": note.body });
    if let Some(state) = note.review {
        value["state"] = state.into();
        if state != "PENDING" {
            value["submitted_at"] = time(note.created).into();
        }
    } else {
        value["created_at"] = time(note.created).into();
        value["updated_at"] = time(note.updated).into();
    }
    if let Some((path, line, first)) = &note.thread {
        (value["path"], value["line"]) = (json!(path), json!(line));
        value["side"] = if note.removed_from.is_some() { "LEFT" } else { "RIGHT" }.into();
        value["start_line"] = json!(note.removed_from);
        value["diff_hunk"] = "@@ -1,2 +1 @@\n-gone\n+here".into();
        value["pull_request_review_id"] = json!(note.part_of);
        if *first != note.id {
            value["in_reply_to_id"] = json!(first);
        }
    }
    value
}

fn forbidden() -> Answer {
    Answer::refusal(403, "Resource not accessible by personal access token")
}

fn invalid(error: Value) -> Answer {
    Answer::json(422, json!({ "message": "Validation Failed", "errors": [error] }))
}

fn user(name: &str) -> Value {
    json!({ "id": super::user_id(name), "login": name })
}
