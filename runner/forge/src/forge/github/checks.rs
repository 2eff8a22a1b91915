//! This module reads a commit's CI checks on GitHub, from its check runs, its statuses and its
//! workflow runs.

use anyhow::Result;
use ringwall_base::git::Commit;
use serde_json::Value;

use crate::api::{status_of, unless_missing};
use crate::forge::repos::ReposApi;
use crate::forge::{CheckState, CiCheck};

const ACTIONS: &str = "github-actions";

pub(super) fn of(repos: &ReposApi, commit: &Commit) -> Result<Vec<CiCheck>> {
    let statuses = list(repos, format!("commits/{commit}/status?"), "statuses")?;
    let statuses = statuses.iter().map(|status| CiCheck {
        name: text(&status["context"]),
        state: state(&status["state"]),
        detail: text(&status["description"]),
        log: None,
    });
    let workflows = unless_missing(workflows(repos, commit))?.unwrap_or_default();
    let runs = runs(repos, commit)?.map_or_else(|| jobs(repos, commit), Ok)?;
    let current: Vec<_> = runs.iter().filter(|run| !run.is_superseded(&runs, &workflows)).collect();
    // If a job failed, its own check run says so, and has the log.
    let has_failed_job = |workflow: &Value| {
        let mut jobs = current.iter().filter(|run| run.is_of(workflow));
        workflow["conclusion"] == "failure" && jobs.any(|run| run.check.state == CheckState::Failed)
    };
    let standing = workflows.iter().filter(|workflow| {
        replacements(workflow, &workflows).is_empty() && !has_failed_job(workflow)
    });
    let checks = current.iter().map(|run| run.check.clone());
    Ok(checks.chain(statuses).chain(standing.filter_map(unless_passed)).collect())
}

pub(super) struct CheckRun {
    check: CiCheck,
    id: u64,
    app: String,
    /// Each workflow run has a check suite of its own.
    suite: Option<u64>,
}

impl CheckRun {
    fn is_of(&self, workflow: &Value) -> bool {
        self.suite.is_some() && self.suite == workflow["check_suite_id"].as_u64()
    }

    /// Returns whether a later result counts in place of this one. GitHub keeps both on the commit.
    /// A job that is skipped the second time has shown nothing, so its first result stands.
    fn is_superseded(&self, all: &[CheckRun], workflows: &[Value]) -> bool {
        let namesakes = all.iter().filter(|other| other.check.name == self.check.name);
        let has_run = |other: &CheckRun| other.check.state != CheckState::Skipped;
        if self.app != ACTIONS {
            let mut later = namesakes.filter(|other| other.app == self.app && other.id > self.id);
            return later.any(has_run);
        }
        let Some(own) = workflows.iter().find(|workflow| self.is_of(workflow)) else {
            return false;
        };
        let later = replacements(own, workflows);
        let mut again =
            namesakes.filter(|other| later.iter().any(|workflow| other.is_of(workflow))).peekable();
        if again.peek().is_some() {
            return again.any(has_run);
        }
        // A matrix has one name until it is expanded. So a cancelled run may have a name that no
        // other has, but so may a later run that skipped the whole matrix.
        let is_new_skip = |other: &CheckRun| {
            !has_run(other)
                && later.iter().any(|workflow| other.is_of(workflow))
                && !all.iter().any(|old| old.is_of(own) && old.check.name == other.check.name)
        };
        later.iter().any(|later| later["status"] != "completed")
            || !later.is_empty()
                && self.check.state == CheckState::Pending
                && !all.iter().any(is_new_skip)
    }
}

/// Returns the later runs of the same workflow for the same event, if `run` has ended.
fn replacements<'a>(run: &Value, all: &'a [Value]) -> Vec<&'a Value> {
    let replaces = |later: &&Value| {
        run["status"] == "completed"
            && later["id"].as_u64() > run["id"].as_u64()
            && ["workflow_id", "event"].iter().all(|key| later[key] == run[key])
            && state(&later["conclusion"]) != CheckState::Skipped
    };
    all.iter().filter(replaces).collect()
}

/// Returns a CI check for a workflow run that has not passed. A workflow run has no check runs
/// while it waits for its turn or for approval, or if it ended before its jobs began, so the run
/// itself must count.
fn unless_passed(workflow: &Value) -> Option<CiCheck> {
    let name = text(&workflow["name"]);
    let conclusion = workflow["conclusion"].as_str().filter(|_| workflow["status"] == "completed");
    let (name, state) = match conclusion {
        Some("success" | "skipped" | "neutral") => return None,
        Some("startup_failure") => (name, CheckState::Failed),
        Some("action_required") => {
            (format!("{name} (a person must approve its run)"), CheckState::Pending)
        }
        Some(other) => (format!("{name} (its run ended as {other})"), CheckState::Pending),
        None => (name, CheckState::Pending),
    };
    Some(CiCheck { name, state, detail: String::new(), log: None })
}

/// Returns a commit's check runs, or `None` if the token may not read them. No fine-grained token
/// may read them in a private repository.
pub(super) fn runs(repos: &ReposApi, commit: &Commit) -> Result<Option<Vec<CheckRun>>> {
    let runs = match list(repos, format!("commits/{commit}/check-runs?"), "check_runs") {
        Err(error) if status_of(&error) == Some(403) => return Ok(None),
        runs => runs?,
    };
    let read =
        |run: &Value| check_run(repos, run, &text(&run["app"]["slug"]), &run["check_suite"]["id"]);
    Ok(Some(runs.iter().map(read).collect()))
}

/// Reads the jobs of GitHub Actions, for a token that may not read their check runs.
fn jobs(repos: &ReposApi, commit: &Commit) -> Result<Vec<CheckRun>> {
    let mut runs = Vec::new();
    for workflow in workflows(repos, commit)? {
        let id = workflow["id"].as_u64().unwrap_or_default();
        let jobs = list(repos, format!("actions/runs/{id}/jobs?"), "jobs")?;
        runs.extend(
            jobs.iter().map(|job| check_run(repos, job, ACTIONS, &workflow["check_suite_id"])),
        );
    }
    Ok(runs)
}

fn workflows(repos: &ReposApi, commit: &Commit) -> Result<Vec<Value>> {
    list(repos, format!("actions/runs?head_sha={commit}&"), "workflow_runs")
}

fn check_run(repos: &ReposApi, run: &Value, app: &str, suite: &Value) -> CheckRun {
    let output = ["title", "summary", "text"].iter().filter_map(|key| run["output"][key].as_str());
    let id = run["id"].as_u64().unwrap_or_default();
    let check = CiCheck {
        name: text(&run["name"]),
        state: state(&run["conclusion"]),
        detail: output.collect::<Vec<_>>().join("\n"),
        log: (app == ACTIONS).then(|| repos.at(format_args!("actions/jobs/{id}/logs"))),
    };
    CheckRun { check, id, app: app.to_owned(), suite: suite.as_u64() }
}

fn state(value: &Value) -> CheckState {
    match value.as_str() {
        Some("success") => CheckState::Passed,
        Some("skipped" | "neutral") => CheckState::Skipped,
        Some("failure" | "error" | "timed_out" | "startup_failure") => CheckState::Failed,
        _ => CheckState::Pending,
    }
}

fn list(repos: &ReposApi, path: String, key: &str) -> Result<Vec<Value>> {
    let members = |page: Value| page[key].as_array().cloned().unwrap_or_default();
    repos.client.list_in(&repos.at(format_args!("{path}per_page=100")), members)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
