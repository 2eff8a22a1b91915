//! These tests kill, interrupt and cancel runs, and then resume them.

use std::sync::{Arc, Mutex};

use ringwall_lab::{Project, reply, wait_until};
use rustix::process::Signal;

use super::{add_units, changed, list, receipt, ringwall, set_agent, steps};

/// Notes each start. The first start of each step is left hanging, so that it can be cut short.
pub(super) fn ledger(project: &Project) -> impl Fn() -> Vec<String> + use<> {
    let starts = Arc::new(Mutex::new(Vec::new()));
    let noted = starts.clone();
    project.hosts.origin(&["ledger.test"]).serve(move |request| {
        let (mut noted, name) = (noted.lock().unwrap(), request.uri().path()[1..].to_owned());
        let is_first = !noted.contains(&name);
        noted.push(name);
        async move { if is_first { std::future::pending().await } else { reply::text(200, "") } }
    });
    move || starts.lock().unwrap().clone()
}

#[test]
fn after_kill_9_in_each_step_no_finished_step_runs_again() {
    let project = Project::new();
    let starts = ledger(&project);
    let script = r#"
        case $RINGWALL_ROLE in implementer) echo attempt >> answer ;; esac
        curl -fsS "https://ledger.test/$RINGWALL_ROLE"
        case $RINGWALL_ROLE in
        planner) put "$RINGWALL_UNIT/plan.md" Plan ;;
        implementer) git add answer; git commit --quiet --message Answer ;;
        esac
        end"#;
    let policy = "network.allow = ['ledger.test']
        gate = [{ name = 'unit', run = 'curl -fsS https://ledger.test/gate-$(ls answer)' }]";
    set_agent(&project, policy, script);
    add_units(&project, &["answer"]);
    let names = ["gate-", "planner", "implementer", "gate-answer", "reviewer"];
    let kill_when = |what: &str, reached: &dyn Fn() -> bool, path: &str| {
        let mut work = ringwall(&project, "work 1").env("PATH", path).start();
        wait_until(what, || reached() || work.has_ended());
        work.signal(Signal::KILL);
        work.finish().code(137);
        assert_eq!(receipt(&project, "1")["state"], "interrupted");
    };
    // This git hangs once at each of two moments: after a paid answer, and while landing.
    let hangs = r#"#!/bin/sh
        case "$*" in *index-pack*) at=paid ;; *"ringwall: land"*) at=land ;; *) at= ;; esac
        if [ -n "$at" ] && mkdir "$HOME/$at" 2>/dev/null; then
            while kill -0 $PPID 2>/dev/null; do sleep 0.1; done; exit 1
        fi
        exec /usr/bin/env PATH="${PATH#*:}" git "$@""#;
    project.write(project.scratch("slow/git"), hangs);
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", project.scratch("slow").display());
    for name in names {
        kill_when(name, &|| starts().iter().any(|start| start == name), &path);
        if name == "planner" {
            kill_when("the planner's answer", &|| project.home.join("paid").exists(), &path);
        }
    }
    kill_when("the landing", &|| project.home.join("land").exists(), &path);
    ringwall(&project, "work 1").run().code(0);

    assert_eq!(starts(), names.map(|name| [name, name]).concat(), "each was cut short once");
    let (receipt, branch) = (receipt(&project, "1"), "feature-0001-answer");
    assert_eq!(
        steps(&receipt),
        "baseline:passed plan:passed implement:passed gates:passed review:passed land:passed"
    );
    assert_eq!(project.git(["show", &format!("{branch}:answer")]), "attempt\nattempt");
    let record = project.git(["show", &format!("{branch}:changes/0001-answer/record.md")]);
    assert_eq!(record.matches("as the planner").count(), 1, "{record}");
    let killed = &receipt["steps"][2]["sandboxes"][0];
    assert!(
        killed["contacted"]["ledger.test"] == 1 && killed["audit_head"].is_string(),
        "{killed}"
    );
    assert!(project.containers().is_empty() && project.volumes().is_empty());
    assert!(list(&ringwall(&project, "status --json").run().json()["clones"]).is_empty());
}

#[test]
fn ctrl_c_and_stop_end_the_sandbox_and_a_detached_run_finishes() {
    let project = Project::new();
    let starts = ledger(&project);
    let script = r#"
        curl -fsS https://ledger.test/one; curl -fsS https://ledger.test/two
        echo 'Nearly there.'; put answer 42; end"#;
    let policy = "network.allow = ['ledger.test']
        pipeline = { steps = ['implement'], notify = 'cat >> $HOME/heard' }";
    set_agent(&project, policy, script);
    add_units(&project, &["answer"]);

    let mut work = ringwall(&project, "work 1").start();
    wait_until("the agent", || starts().len() == 1 || work.has_ended());
    ringwall(&project, "work 1").run().code(1).says("is being worked on already");
    work.signal(Signal::INT);
    work.finish().code(130);
    assert!(project.containers().is_empty());

    ringwall(&project, "work 1 --detach").run().code(0);
    wait_until("the agent", || starts().len() == 3);
    ringwall(&project, "stop 1").run().code(0);
    assert_eq!(receipt(&project, "1")["state"], "cancelled");
    assert!(project.containers().is_empty());

    let detached = ringwall(&project, "work 1 --detach --json").run().code(0).json();
    ringwall(&project, "logs --follow").run().code(0).says("Nearly there.").says("done. Cost");
    let summary = || project.read(super::text(&detached["summary"]));
    wait_until("the summary", || summary().contains("feature-0001-answer  done"));
    assert!(changed(&project, "feature-0001-answer").starts_with("answer"));
    let heard: serde_json::Value =
        serde_json::from_str(&project.read(project.home.join("heard"))).unwrap();
    assert_eq!((&heard["id"], &heard["state"]), (&"r1".into(), &"done".into()));
}

#[test]
fn a_queued_run_is_cancelled_without_waiting_for_its_turn() {
    let project = Project::new();
    let starts = ledger(&project);
    let policy = "network.allow = ['ledger.test']\npipeline.steps = ['implement']";
    set_agent(&project, policy, "curl -fsS https://ledger.test/$name; end");
    add_units(&project, &["first", "second"]);

    let mut work = ringwall(&project, "work 1 2").start();
    wait_until("the agent", || starts().len() == 1 || work.has_ended());
    let states = || ["r1", "r2"].map(|run| receipt(&project, run)["state"].clone());
    assert_eq!(states(), ["running", "queued"]);
    ringwall(&project, "stop r2").run().code(0);
    assert_eq!(states(), ["running", "cancelled"]);

    ringwall(&project, "stop r1").run().code(0);
    work.finish().code(1);
    assert_eq!(starts().len(), 1);
}
