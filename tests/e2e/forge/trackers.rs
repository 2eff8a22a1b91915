//! These tests take issues from Markdown files, and from Jira and Linear as their documentation
//! describes them.

mod labels;
mod site;
mod wiki;

use ringwall_lab::hosted::connection;
use ringwall_lab::{Answer, Api, Call, Project};
use serde_json::{Value, json};

use super::hosted::Lab;
use super::{branches, ringwall, set_policy, text};

fn ok(body: Value) -> Answer {
    Answer::json(200, body)
}

/// APP-1 is an epic of 2 and 3, and 3 blocks 2. Data Center has no `search/jql`.
fn jira(call: &Call, is_cloud: bool) -> Answer {
    let refused =
        |status, message: &str| Answer::json(status, json!({ "errorMessages": [message] }));
    let found = |key| json!([{ "key": key }]);
    let blocks = json!({ "inward": "is blocked by", "outward": "blocks" });
    let issue = |key: &str, kind, links| {
        let status = json!({ "statusCategory": { "key": "new" } });
        let fields = json!({ "summary": "Item", "description": "h2. Why", "issuetype": kind, "status": status, "issuelinks": links });
        ok(json!({ "key": key, "fields": fields }))
    };
    let login = if is_cloud { "Basic bWVAYS50ZXN0OnMzY3JldA==" } else { "Bearer s3cret" };
    // Cloud's token has scopes, so it works only at the gateway.
    let root = if is_cloud { "/ex/jira/id/rest/api/2/" } else { "/rest/api/2/" };
    match call.path.strip_prefix(root).unwrap_or_default() {
        "myself" if call.authorization.as_deref() == Some(login) => ok(json!({})),
        "myself" => refused(401, "Client must be authenticated"),
        "issue/APP-1" => issue(
            "APP-1",
            json!({ "name": "Epic", "hierarchyLevel": is_cloud.then_some(1) }),
            json!([]),
        ),
        "issue/APP-2" => issue(
            "APP-2",
            json!({ "name": "Bug" }),
            json!([{ "type": blocks, "inwardIssue": { "key": "APP-3" } }]),
        ),
        "issue/APP-3" => issue(
            "APP-3",
            json!({ "name": "Story" }),
            json!([{ "type": blocks, "outwardIssue": { "key": "APP-2" } }]),
        ),
        "issue/APP-8" => refused(403, "You do not have the permission"),
        "issue/APP-7" => refused(422, "It cannot be processed"),
        "search/jql" | "search" if call.query.contains("%5C%22") => {
            refused(400, "The label is invalid")
        }
        "search/jql" if is_cloud && call.query.ends_with("nextPageToken=two") => {
            ok(json!({ "issues": found("APP-3"), "isLast": true }))
        }
        "search/jql" if is_cloud => ok(json!({ "issues": found("APP-2"), "nextPageToken": "two" })),
        "search" if !is_cloud && call.query.ends_with("startAt=1") => {
            ok(json!({ "issues": found("APP-3"), "total": 2 }))
        }
        "search" if !is_cloud => ok(json!({ "issues": found("APP-2"), "total": 2 })),
        _ => refused(404, "Issue does not exist or you do not have permission to see it."),
    }
}

/// ENG-1 is the parent of 2 and 3, and 3 blocks 2.
fn linear(call: &Call) -> Answer {
    let refused = |status, kind, message| {
        let error =
            json!({ "message": message, "extensions": { "type": kind, "userError": true } });
        Answer::json(status, json!({ "data": null, "errors": [error] }))
    };
    let (variables, none) =
        (&call.body["variables"], json!({ "nodes": [], "pageInfo": { "hasNextPage": false } }));
    let key = |key| json!({ "identifier": key });
    match variables["id"].as_str() {
        _ if call.authorization.as_deref() != Some("lin_api_s3cret") => {
            refused(401, "authentication error", "Not authenticated")
        }
        None => ok(
            json!({ "data": { "issues": connection(&variables["after"], [key("ENG-9"), key("ENG-1")]) } }),
        ),
        Some("ENG-7") => refused(200, "invalid input", "Argument Validation Error"),
        Some("ENG-8") => refused(400, "forbidden", "Forbidden"),
        Some(id @ ("ENG-1" | "ENG-2" | "ENG-3" | "APP-3")) => {
            let mut issue = json!({
                "identifier": id, "url": format!("https://linear.app/acme/issue/{id}/item"), "title": "Item", "description": "It hangs.",
                "state": { "type": "unstarted" }, "labels": { "nodes": [{ "name": "Bug" }] },
                "children": none, "inverseRelations": none,
            });
            if id == "ENG-1" {
                issue["children"] =
                    connection(&variables["children"], [key("ENG-2"), key("ENG-3")]);
            } else if id == "ENG-2" {
                let related = json!({ "type": "related", "issue": key("ENG-1") });
                let blocker = json!({ "type": "blocks", "issue": key("ENG-3") });
                issue["inverseRelations"] = connection(&variables["relations"], [related, blocker]);
            }
            ok(json!({ "data": { "issue": issue } }))
        }
        Some(_) => refused(200, "invalid input", "Entity not found: Issue"),
    }
}

/// The first reply is lost, and the second is a rate limit.
fn after_hiccups(mut script: impl FnMut(&Call) -> Answer + Send + 'static) -> Api {
    let mut first = vec![Answer::json(429, json!({})).with("retry-after", 1), Answer::Lost];
    Api::start(None, move |call| first.pop().unwrap_or_else(|| script(call)))
}

#[test]
fn jira_and_linear_issues_come_in_order_and_each_refusal_says_what_to_do() {
    let project = Project::new();
    set_policy(&project, "'implement'", "");
    let work = |words: &str| ringwall(&project, &format!("work {words}"));
    work("APP-1").run().code(2).says("JIRA_URL").says("LINEAR_API_KEY");

    let mut limited = Some(json!({ "errors": [{ "extensions": { "code": "RATELIMITED" } }] }));
    let linear = after_hiccups(move |call| match limited.take() {
        Some(body) => Answer::json(400, body)
            .with("x-ratelimit-requests-remaining", 0)
            .with("x-ratelimit-requests-reset", 1_000_000_000_000_u64),
        None => linear(call),
    });
    let of_linear = [
        ("LINEAR_API_URL", format!("{}/graphql", linear.url)),
        ("LINEAR_API_KEY", "lin_api_s3cret".into()),
    ];
    for words in
        ["ENG-1", "ENG-2..3", "--label linear:ready", "https://linear.app/acme/issue/eng-1/item"]
    {
        assert_eq!(
            branches(work(words).envs(of_linear.clone())),
            "fix/ENG-3-item fix/ENG-2-item",
            "{words}"
        );
    }
    work("ENG-9").envs(of_linear.clone()).run().code(2).says("there is no issue ENG-9");
    work("ENG-7").envs(of_linear.clone()).run().code(4).says("Argument Validation Error");
    work("ENG-8").envs(of_linear.clone()).run().code(4).says("needs read access");
    work("ENG-1")
        .envs(of_linear.clone())
        .env("LINEAR_API_KEY", "old")
        .run()
        .code(4)
        .says("make a new one");

    for is_cloud in [true, false] {
        let api = after_hiccups(move |call| jira(call, is_cloud));
        let (email, gateway) = match is_cloud {
            true => ("me@a.test", format!("{}/ex/jira/id", api.url)),
            false => ("", String::new()),
        };
        let work = |words| {
            work(words).envs([
                ("JIRA_URL", &*api.url),
                ("JIRA_API_URL", &gateway),
                ("JIRA_EMAIL", email),
                ("JIRA_API_TOKEN", "s3cret"),
            ])
        };
        let link = format!("{}/browse/APP-1", api.url);
        for words in [&*link, "--label jira:ready"] {
            assert_eq!(branches(work(words)), "feat/APP-3-item fix/APP-2-item", "{words}");
        }
        work("APP-9").run().code(2).says("there is no issue APP-9");
        work("APP-7").run().code(4).says("422 It cannot be processed");
        work("APP-8").run().code(4).says("browse the project");
        work("--label jira:a\"OR").run().code(4).says("The label is invalid");
        work("APP-1").env("JIRA_API_TOKEN", "old").run().code(4).says("make a new one");
        work("APP-3")
            .envs(of_linear.clone())
            .run()
            .code(2)
            .says("write jira:APP-3 or linear:APP-3");
    }
}

#[test]
fn jira_and_linear_issues_become_units_and_stacked_pull_requests_that_name_them() {
    let lab = Lab::on_stand_in("github", "'implement'", "wait = '1s'");
    let (jira, linear) = (Api::start(None, |call| jira(call, false)), Api::start(None, linear));
    let work = || {
        lab.ringwall("work jira:APP-1 linear:ENG-3").envs([
            ("JIRA_URL", &*jira.url),
            ("JIRA_API_TOKEN", "s3cret"),
            ("LINEAR_API_URL", &linear.url),
            ("LINEAR_API_KEY", "lin_api_s3cret"),
        ])
    };
    work().run().code(0);
    work().run().code(0).never_says("started");

    let pulls = lab.hosted.state().pulls.clone();
    let told: Vec<_> =
        pulls.iter().map(|pull| format!("{}, into {}", pull.title, pull.base)).collect();
    let stacked = "fix: item (APP-2), into feat/APP-3-item";
    assert_eq!(told, ["feat: item (APP-3), into main", stacked, "fix: item (ENG-3), into main"]);
    assert!(pulls[0].body.starts_with(&format!("Closes [APP-3](<{}/browse/APP-3>)", jira.url)));
    assert!(pulls[2].body.starts_with("Closes [ENG-3](<https://linear.app/acme/issue/ENG-3>)"));
    let spec = lab.project.git(["show", "fix/ENG-3-item:changes/0003-item/spec.md"]);
    assert_eq!(spec, "# Item\n\nIt hangs.");
}

#[test]
fn a_markdown_file_is_worked_on_with_no_forge_and_only_once() {
    let project = Project::new();
    set_policy(&project, "'implement'", "");
    project.write("idea.md", "\u{feff}---\r\nkind: bug\r\n---\r\n# Hang\r\n\r\nIt hangs.\r\n");
    let runs = ringwall(&project, "work idea.md --json").run().code(0).json();
    assert_eq!(text(&runs[0]["branch"]), "fix/0001-hang");
    assert_eq!(
        project.git(["show", "fix/0001-hang:changes/0001-hang/spec.md"]),
        "# Hang\n\nIt hangs."
    );
    ringwall(&project, "work idea.md").run().code(0).never_says("started");
    assert_eq!(project.git(["branch", "--format=%(refname:short)"]), "fix/0001-hang\nmain");
}

#[test]
fn a_jira_issue_is_told_of_its_work_and_a_tracker_that_refuses_stops_nothing() {
    let lab = Lab::on_stand_in("gitlab", "'implement'", "tell_issue = true\nwait = '1s'");
    let site =
        site::Site::start(["APP-1", "APP-2"].map(|key| site::Issue { key, ..Default::default() }));
    site.serve(lab.ringwall("work jira:APP-1")).run().code(0).never_says("not told");
    let posts = site.api.calls().into_iter().filter(|call| call.method == "POST");
    let told: Vec<_> = posts.map(|call| format!("{} {}", call.path, call.body["body"])).collect();
    let is = |told: &str, event| told.contains("/APP-1/comment") && told.contains(event);
    assert!(
        matches!(&told[..], [one, two] if is(one, "has started") && is(two, "requests/101")),
        "{told:?}"
    );

    // Linear's token may only read.
    site.serve(lab.ringwall("work linear:APP-2")).run().code(0).says("the issue was not told");
    assert_eq!(lab.hosted.state().pulls.len(), 2);
}
