//! These tests cover CI that a commit's own list of checks does not show.

use ringwall_lab::hosted::Trigger;
use serde_json::json;

use super::{Lab, PULL};
use crate::forge::CheckState::{self, Failed, Passed, Pending};

impl Lab {
    /// Starts a lab in which the head's own CI checks have passed.
    fn green(kind: &'static str) -> Lab {
        let lab = Lab::new(kind);
        lab.hosted.state().check(PULL, true);
        lab
    }

    fn checks_that(&self, state: CheckState) -> Vec<String> {
        let checks = self.forge.checks(&self.pull()).unwrap();
        checks.into_iter().filter(|check| check.state == state).map(|check| check.name).collect()
    }
}

#[test]
fn on_github_a_workflow_that_has_not_passed_counts_although_it_has_no_check_run() {
    let lab = Lab::green("github");
    let run = |id: u64, status, conclusion: Option<&str>| {
        json!({
            "id": id, "workflow_id": 7, "event": "pull_request", "name": "CI",
            "status": status, "conclusion": conclusion,
        })
    };
    let ended = |id, conclusion| run(id, "completed", Some(conclusion));
    let pending = |runs: &[_]| {
        lab.hosted.state().workflows = runs.to_vec();
        lab.checks_that(Pending).join(", ")
    };
    assert_eq!(pending(&[ended(1, "action_required")]), "CI (a person must approve its run)");
    assert_eq!(pending(&[run(1, "queued", None)]), "CI");
    for conclusion in ["cancelled", "failure", "stale", "timed_out"] {
        assert_eq!(pending(&[ended(1, conclusion)]), format!("CI (its run ended as {conclusion})"));
    }
    assert_eq!(pending(&[ended(1, "startup_failure")]), "");
    assert_eq!(lab.checks_that(Failed), ["CI"]);

    // A run is replaced only by a later run of the same workflow for the same event.
    assert_eq!(pending(&[ended(2, "success"), ended(1, "action_required")]), "");
    assert_ne!(pending(&[ended(2, "action_required"), ended(1, "success")]), "");
    assert_ne!(pending(&[ended(2, "skipped"), ended(1, "action_required")]), "");
    for (key, other) in [("event", json!("push")), ("workflow_id", json!(8))] {
        let mut later = ended(2, "success");
        later[key] = other;
        assert_ne!(pending(&[later, ended(1, "action_required")]), "");
    }
    assert_eq!(pending(&[ended(1, "skipped")]), "");
    assert_eq!(lab.checks_that(Passed), ["ci"]);
}

#[test]
fn on_gitlab_every_pipeline_that_a_trigger_job_starts_counts() {
    let lab = Lab::green("gitlab");
    let trigger = |name, upstream, project| Trigger {
        name,
        upstream,
        project,
        status: Some("success"),
        may_fail: false,
    };
    let with = |change: &dyn Fn(&mut [Trigger])| {
        let mut all = [trigger("child", PULL, 1), trigger("deep", 1, 1), trigger("other", 2, 2)];
        change(&mut all);
        lab.hosted.state().triggers = all.into();
        [Pending, Failed].map(|state| lab.checks_that(state).join(", "))
    };
    assert_eq!(with(&|all| all[0].status = Some("running")), ["child, child/ci", ""]);
    assert_eq!(with(&|all| all[1].status = Some("failed")), ["", "child/deep, child/deep/ci"]);
    let logs = || {
        let checks = lab.forge.checks(&lab.pull()).unwrap();
        let failed = checks.iter().filter(|check| check.state == Failed);
        failed.filter_map(|check| lab.forge.log(check).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(logs(), ["SAID-log"]);

    // Another project's CI pipeline counts too, but this project's agent must not read its logs.
    let [_, failed] = with(&|all| all[2].status = Some("failed"));
    assert_eq!((&*failed, logs().len()), ("child/deep/other, child/deep/other/ci", 0));

    let [unreadable, _] = with(&|all| all[2].project = 3);
    assert_eq!(unreadable, "child/deep/other (this token cannot read its pipeline)");
    assert_eq!(with(&|all| all[0].status = None), ["child (GitLab shows no pipeline of it)", ""]);
    assert_eq!(with(&|all| (all[0].may_fail, all[2].status) = (true, Some("failed"))), ["", ""]);

    // A trigger job that passes does not by itself pass a CI check that the policy names.
    with(&|all| all[0].status = Some("skipped"));
    assert!(!lab.checks_that(Passed).contains(&"child".to_owned()));
    assert_eq!(with(&|_| {}), ["", ""]);
    assert!(lab.checks_that(Passed).contains(&"child".to_owned()));
}

/// Source: `gh pr checks` keeps the newest check run for each name, workflow and event (`cli/cli`,
/// `pkg/cmd/pr/checks/aggregate.go`), since the API lists those of every workflow run.
#[test]
fn on_github_a_check_run_counts_until_a_later_run_of_its_workflow_has_a_result_in_its_place() {
    let lab = Lab::green("github");
    // Each workflow run is given as its id, its conclusion and the conclusions of its jobs.
    type Run<'a> = (u64, Option<&'a str>, &'a [(&'a str, &'a str)]);
    let standing = |event: &str, runs: [Run; 2]| {
        let mut state = lab.hosted.state();
        (state.workflows, state.check_runs) = Default::default();
        for ((id, conclusion, jobs), event) in runs.into_iter().zip(["pull_request", event]) {
            state.workflows.push(json!({
                "id": id, "workflow_id": 7, "event": event, "name": "CI", "check_suite_id": id,
                "status": conclusion.map_or("queued", |_| "completed"), "conclusion": conclusion,
            }));
            state.check_runs.extend(jobs.iter().map(|(name, conclusion)| {
                json!({
                    "id": id, "name": name, "conclusion": conclusion, "check_suite": { "id": id },
                    "app": { "slug": "github-actions" },
                })
            }));
        }
        drop(state);
        [Pending, Failed].map(|state| lab.checks_that(state).join(", "))
    };
    let jobs =
        [("test", "cancelled"), ("test (${{ matrix.os }})", "cancelled"), ("all", "failure")];
    let cancelled: Run = (11, Some("cancelled"), &jobs);
    let failed: Run = (11, Some("failure"), &[("test", "failure")]);
    let passed: Run = (12, Some("success"), &[("test", "success"), ("all", "success")]);
    assert_eq!(standing("pull_request", [cancelled, passed]), ["", ""]);
    assert_eq!(standing("pull_request", [failed, passed]), ["", ""]);
    assert_eq!(standing("pull_request", [cancelled, (12, None, &[])]), ["CI", ""]);

    // Another event's run, a skipped job and a job that did not run again all replace nothing.
    assert_eq!(standing("push", [failed, passed]), ["", "test"]);
    let skipped: Run = (12, Some("success"), &[("test", "skipped"), ("all", "success")]);
    assert_eq!(standing("pull_request", [failed, skipped]), ["", "test"]);
    assert_eq!(standing("pull_request", [cancelled, skipped]), ["test", ""]);
    assert_eq!(standing("pull_request", [failed, (12, Some("success"), &[])]), ["", "test"]);
    let matrix: Run =
        (11, Some("cancelled"), &[("test (a)", "cancelled"), ("test (b)", "failure")]);
    assert_eq!(standing("pull_request", [matrix, skipped]), ["test (a)", "test (b)"]);
    lab.check_exchanges();
}

/// Source: the runner's own code (`actions/runner`) writes a time before each line, and runs post
/// steps and prints service containers' logs after the job's steps.
#[test]
fn on_github_a_log_ends_at_the_error_and_not_with_the_cleanup_after_it() {
    let lab = Lab::new("github");
    lab.hosted.state().check(PULL, false);
    let log_of = |lines: &[&str]| {
        let timed = lines.iter().map(|line| format!("2026-02-01T00:00:00.1234567Z {line}\r\n"));
        lab.hosted.state().log = Some(String::from_iter(timed));
        lab.forge.log(&lab.forge.checks(&lab.pull()).unwrap()[1]).unwrap().unwrap()
    };
    let own =
        ["##[error]a.rs:1: wrong", "1 failed", "##[error]Process completed with exit code 1."];
    let after =
        ["Post job cleanup.", "##[error]The cache was not saved", " db: ERROR: shutting down"];
    assert_eq!(log_of(&[own, after].concat()), own.join("\n"));
    assert_eq!(
        log_of(&["Passed", after[0], after[1], after[2]]),
        format!("Passed\n{}\n{}", after[0], after[1])
    );
    assert_eq!(log_of(&["One", "Two"]), "One\nTwo");
}
