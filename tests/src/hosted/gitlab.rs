//! Answers as GitLab's REST and GraphQL APIs do.

use serde_json::{Value, json};

use super::{LABELLED, Note, State, Trigger, UPDATED, connection, gitlab_rules, text, time};
use crate::{Answer, Call};

const PROJECT: &str = "/api/v4/projects/acme%2Fweb%2Fapp";

pub(super) fn answer(state: &mut State, call: &Call) -> Answer {
    let is_read = call.method == "GET";
    let path = call.path.as_str();
    if call.authorization.is_none() {
        return Answer::refusal(401, "401 Unauthorized");
    }
    if path == "/api/v4/user" {
        return Answer::json(200, user("bot"));
    }
    if path == "/api/graphql" {
        return Answer::json(200, json!({ "data": graphql(state, &call.body) }));
    }
    if !is_read && state.is_read_only {
        return Answer::json(403, json!({ "error": "insufficient_scope", "scope": "api" }));
    }
    match path.strip_prefix("/api/v4/projects/bot%2Fapp") {
        Some("") => {
            let parent =
                (!state.is_fork_detached).then(|| json!({ "path_with_namespace": "acme/web/app" }));
            let fork = json!({ "id": 2, "path_with_namespace": "bot/app", "forked_from_project": parent, "visibility": "private" });
            return Answer::json(200, fork);
        }
        Some("/merge_requests") if call.body["target_project_id"] == 1 => {
            let number = state.open("bot", text(&call.body["source_branch"]));
            state.pull(number).is_fork = true;
            return change(state, number, &call.body);
        }
        _ => {}
    }
    match path.strip_prefix("/api/v4/projects/acme%2Fold") {
        Some(rest) if is_read => {
            let to = format!("{PROJECT}{rest}?{}", call.query);
            return Answer::refusal(301, "").with("location", to);
        }
        Some(_) => {
            return Answer::refusal(405, "Non GET methods are not allowed for moved projects");
        }
        None => {}
    }
    let found = path.strip_prefix("/api/v4/projects/").and_then(|rest| {
        let (project, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let project = if path.starts_with(PROJECT) { 1 } else { project.parse().ok()? };
        let parts: Vec<_> = rest.split_terminator('/').collect();
        match parts[..] {
            ["pipelines", id, list] => of_pipeline(state, call, project, id.parse().ok()?, list),
            ["jobs", "5", "trace"] => Some(state.log()),
            _ if project != 1 => None,
            ["merge_requests", number, ..] => {
                of_pull(state, call, state.pull_number(number)?, &parts[2..])
            }
            ["issues", number, ..] => {
                of_issue(state, call, state.issue_number(number)?, &parts[2..])
            }
            _ => of_project(state, call, &parts),
        }
    });
    found.unwrap_or_else(|| Answer::refusal(404, "404 Not found"))
}

fn of_project(state: &mut State, call: &Call, parts: &[&str]) -> Option<Answer> {
    Some(match (call.method.as_str(), parts) {
        ("GET", []) => Answer::json(
            200,
            gitlab_rules::with_settings(
                state,
                json!({
                    "id": 1, "path_with_namespace": "acme/web/app", "default_branch": "main", "ci_config_path": "",
                    "visibility": if state.is_public { "internal" } else { "private" },
                    "permissions": { "project_access": null, "group_access": { "access_level": 30 } },
                }),
            ),
        ),
        ("GET", ["members", "all", id]) if *id == "4" || *id == "1" && state.is_outsider => {
            return None;
        }
        ("GET", ["members", "all", id]) => {
            Answer::json(200, json!({ "access_level": if *id == "3" { 20 } else { 30 } }))
        }
        ("GET", ["issues"]) => {
            state.page(call, state.labelled(call).iter().map(|&number| issue(state, number)))
        }
        ("GET", ["merge_requests"]) => {
            let open = state.open_pulls(call.parameter("source_branch").as_deref());
            state.page(call, open.iter().map(|&number| pull(state, number)))
        }
        ("POST", ["merge_requests"]) => match call.body["source_branch"].as_str() {
            None => {
                Answer::json(400, json!({ "error": "title is missing, source_branch is missing" }))
            }
            Some(head) if !state.open_pulls(Some(head)).is_empty() => Answer::json(
                409,
                json!({ "message": ["Another open merge request already exists"] }),
            ),
            Some(head) => {
                let number = state.open("bot", head);
                change(state, number, &call.body)
            }
        },
        _ => return gitlab_rules::answer(state, call, parts),
    })
}

fn of_pipeline(state: &State, call: &Call, project: u64, id: u64, list: &str) -> Option<Answer> {
    let (home, status) = match state.triggers.get(id as usize - 1) {
        Some(trigger) => (trigger.project, json!(trigger.status?)),
        None => {
            let own = pipeline(state, id);
            (own["project_id"].as_u64()?, own["status"].clone())
        }
    };
    let bridge = |(trigger, id): (&Trigger, u64)| {
        let pipeline =
            |status| json!({ "id": id, "project_id": trigger.project, "status": status });
        json!({
            "id": 50 + id, "name": trigger.name, "status": "success",
            "allow_failure": trigger.may_fail, "downstream_pipeline": trigger.status.map(pipeline),
        })
    };
    Some(match list {
        _ if project != home || project == 3 => return None,
        "jobs" => {
            let lint =
                json!({ "id": 4, "name": "lint", "status": "failed", "allow_failure": true });
            state.page(call, [lint, json!({ "id": 5, "name": "ci", "status": status })])
        }
        "bridges" => {
            let own = state.triggers.iter().zip(1..).filter(|(trigger, _)| trigger.upstream == id);
            state.page(call, own.map(bridge))
        }
        _ => return None,
    })
}

fn of_issue(state: &mut State, call: &Call, number: usize, parts: &[&str]) -> Option<Answer> {
    if call.method == "POST" && parts == ["notes"] {
        state.issues[number - 1].comments.push(text(&call.body["body"]).into());
        return Some(Answer::json(201, json!({})));
    }
    let own = &state.issues[number - 1];
    let link = |number: usize, kind| json!({ "web_url": issue(state, number)["web_url"], "link_type": kind });
    let event = |action, name, time| json!({ "action": action, "user": user(name), "label": { "name": "ringwall" }, "created_at": time });
    let note = |body: &str, is_system, (name, time)| json!({ "id": 1, "body": body, "system": is_system, "author": user(name), "created_at": time });
    Some(match parts {
        [] => Answer::json(200, issue(state, number)),
        ["links"] => {
            let blockers = own.blockers.iter().map(|&blocker| link(blocker, "is_blocked_by"));
            state.page(call, [link(1, "relates_to")].into_iter().chain(blockers))
        }
        ["resource_label_events"] => {
            let earlier =
                ["add", "remove"].map(|action| event(action, "writer", "2026-01-01T00:00:00.000Z"));
            state.page(
                call,
                earlier
                    .into_iter()
                    .chain(own.labeller.map(|labeller| event("add", labeller, LABELLED))),
            )
        }
        ["notes"] => {
            let comment = note("I changed the description", false, ("stranger", UPDATED));
            let edit = own.edit.map(|edit| note("changed the description", true, edit));
            let told = own.comments.iter().map(|body| note(body, false, ("bot", UPDATED)));
            state.page(call, [comment].into_iter().chain(edit).chain(told))
        }
        _ => return None,
    })
}

fn of_pull(state: &mut State, call: &Call, number: u64, parts: &[&str]) -> Option<Answer> {
    let body = &call.body;
    let notes = state.pull(number).notes.clone();
    Some(match (call.method.as_str(), parts) {
        ("GET", []) => Answer::json(200, pull(state, number)),
        ("PUT", []) => change(state, number, body),
        ("GET", ["reviewers"]) => {
            let objections = notes.iter().filter(|note| note.review == Some("CHANGES_REQUESTED"));
            let reviewer =
                |note: &Note| json!({ "user": user(note.author), "state": "requested_changes" });
            Answer::json(200, objections.map(reviewer).collect())
        }
        ("GET", ["approvals"]) => {
            let approvals = notes.iter().filter(|note| note.review == Some("APPROVED"));
            let approvers = approvals.map(|note| json!({ "user": user(note.author) }));
            let left = u8::from(state.lacks_approval(number));
            Answer::json(
                200,
                json!({ "approved_by": approvers.collect::<Value>(), "approvals_left": left }),
            )
        }
        ("GET", ["pipelines"]) => {
            state.page(call, [pull(state, number)["head_pipeline"].take(), pipeline(state, number)])
        }
        ("PUT", ["discussions", id]) => {
            state.touch(id.parse().ok()?).is_resolved = body["resolved"] == true;
            Answer::json(200, json!({}))
        }
        ("POST", ["cancel_merge_when_pipeline_succeeds"]) => {
            let was_queued = std::mem::take(&mut state.pull(number).is_queued);
            Answer::json(201, json!({ "status": if was_queued { "success" } else { "error" } }))
        }
        ("GET", ["discussions"]) => {
            let firsts = notes.iter().filter(|note| note.thread.is_none() || note.starts_thread());
            state.page(call, firsts.map(|first| discussion(first, &notes)))
        }
        ("POST", ["notes"]) => {
            state.say(number, "bot", text(&body["body"]), None);
            Answer::json(201, json!({}))
        }
        ("POST", ["discussions"]) => {
            let position = &body["position"];
            let refs = &pull(state, number)["diff_refs"];
            if ["base_sha", "start_sha", "head_sha"].iter().any(|key| position[key] != refs[key]) {
                return Some(Answer::refusal(
                    400,
                    "400 Bad request - Note {:position=>[\"is incomplete\"]}",
                ));
            }
            let line = (text(&position["new_path"]), position["new_line"].as_u64()?);
            state.say(number, "bot", text(&body["body"]), Some(line));
            Answer::json(201, json!({}))
        }
        ("POST", ["discussions", first, "notes"]) => state.reply(number, first, body),
        ("PUT", ["merge"]) => gitlab_rules::merge(state, number, body),
        _ => return None,
    })
}

fn graphql(state: &mut State, body: &Value) -> Value {
    let variables = &body["variables"];
    if text(&body["query"]).contains("mergeRequest") {
        let notes = &state.pull(text(&variables["iid"]).parse().unwrap()).notes;
        // For a note that nobody edited, `lastEditedAt` is the time of its last change of any kind.
        let notes = notes.iter().map(|note| {
            json!({
                "id": format!("gid://gitlab/Note/{}", note.id),
                "lastEditedAt": time(note.edited.unwrap_or(note.updated)),
                "lastEditedBy": note.edited.map(|_| user(note.author)),
            })
        });
        let notes = connection(&variables["after"], notes);
        return json!({ "project": { "mergeRequest": { "notes": notes } } });
    }
    let own = &state.issues[state.issue_number(text(&variables["iid"])).unwrap() - 1];
    let link = |number| format!("https://forge.test/acme/web/app/-/work_items/{number}");
    let children = own.children.iter().map(|child| json!({ "webUrl": link(child) }));
    let widgets = json!([{}, { "children": connection(&variables["after"], children) }]);
    json!({ "project": { "workItems": { "nodes": [{ "widgets": widgets }] } } })
}

fn change(state: &mut State, number: u64, body: &Value) -> Answer {
    let own = state.pull(number);
    own.change(["title", "description", "target_branch"].map(|key| &body[key]));
    own.is_draft = own.title.starts_with("Draft:");
    Answer::json(200, pull(state, number))
}

fn issue(state: &State, number: usize) -> Value {
    let own = &state.issues[number - 1];
    json!({
        "iid": number, "title": format!("Item{number}"), "state": "opened", "issue_type": "issue",
        "description": Some(own.body).filter(|body| !body.is_empty()),
        "web_url": format!("https://forge.test/acme/web/app/-/issues/{number}"),
        "labels": Vec::from_iter(own.labeller.map(|_| "ringwall").into_iter().chain(["type::task"])),
        "author": user("stranger"), "updated_at": UPDATED, "confidential": own.is_confidential,
    })
}

/// Describes a merge request's own CI pipeline, which runs in the project that has its branch.
fn pipeline(state: &State, number: u64) -> Value {
    let project = 1 + u8::from(state.pulls[number as usize - 101].is_fork);
    let head = state.head(number);
    let status = state
        .checks
        .get(&head)
        .map_or("running", |&passed| if passed { "success" } else { "failed" });
    json!({ "id": number, "project_id": project, "sha": head, "status": status })
}

fn pull(state: &State, number: u64) -> Value {
    let own = &state.pulls[number as usize - 101];
    let head = state.head(number);
    let train = json!({
        "id": 900, "project_id": 1, "sha": "b".repeat(40), "status": "running",
        "ref": format!("refs/merge-requests/{number}/train"),
    });
    json!({
        "iid": number, "web_url": format!("https://forge.test/acme/web/app/-/merge_requests/{number}"),
        "title": own.title, "description": own.body, "author": user(own.author), "updated_at": UPDATED,
        "state": if own.merged.is_some() { "merged" } else { "opened" }, "draft": own.is_draft.then_some(true), "sha": head,
        "source_branch": own.branch, "target_branch": own.base,
        "detailed_merge_status": gitlab_rules::detailed_status(state, number),
        "source_project_id": 1 + u8::from(own.is_fork), "target_project_id": 1,
        "diff_refs": { "base_sha": "base", "start_sha": "start", "head_sha": head },
        "head_pipeline": if own.is_queued { train } else { pipeline(state, number) },
    })
}

fn discussion(first: &Note, all: &[Note]) -> Value {
    let is_in =
        |note: &&Note| note.id == first.id || note.thread.is_some() && note.thread == first.thread;
    let notes = all.iter().filter(is_in).map(|note| {
        let position = note.thread.as_ref().map(|(path, line, _)| match first.removed_from {
            None => json!({ "new_path": path, "new_line": line }),
            Some(start) => json!({
                "new_path": path, "new_line": null, "old_line": line,
                "line_range": { "start": { "new_line": null, "old_line": start } },
            }),
        });
        json!({
            "id": note.id, "body": note.body, "author": user(note.author), "system": note.is_system,
            "created_at": time(note.created), "updated_at": time(note.updated),
            "resolvable": position.is_some(), "resolved": first.is_resolved, "position": position,
            "internal": first.is_internal,
        })
    });
    json!({ "id": first.id.to_string(), "individual_note": first.thread.is_none(), "notes": notes.collect::<Value>() })
}

fn user(name: &str) -> Value {
    json!({ "id": super::user_id(name), "username": name })
}
