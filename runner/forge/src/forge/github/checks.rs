//! This module reads a commit's CI checks on GitHub, from its check runs, its statuses and its
//! workflow runs.

use anyhow::Result;
use ringwall_base::git::Commit;
use serde_json::Value;

use crate::api::{status_of, unless_missing};
use crate::forge::repos::ReposApi;
use crate::forge::{CheckState, CiCheck};

pub(super) fn of(repos: &ReposApi, commit: &Commit) -> Result<Vec<CiCheck>> {
    let statuses = list(repos, format!("commits/{commit}/status?"), "statuses")?;
    let statuses = statuses.iter().map(|status| CiCheck {
        name: text(&status["context"]),
        state: state(&status["state"]),
        detail: text(&status["description"]),
        log: None,
    });
    let runs = runs(repos, commit)?.map_or_else(|| jobs(repos, commit), Ok)?;
    let workflows = unless_missing(workflows(repos, commit))?.unwrap_or_default();
    let standing = workflows.iter().filter(|workflow| !is_replaced(workflow, &workflows));
    Ok(runs.into_iter().chain(statuses).chain(standing.filter_map(unless_passed)).collect())
}

/// Returns whether a workflow run has ended and been replaced by a later run of the same workflow
/// for the same event.
fn is_replaced(run: &Value, all: &[Value]) -> bool {
    let replaces = |later: &Value| {
        later["id"].as_u64() > run["id"].as_u64()
            && ["workflow_id", "event"].iter().all(|key| later[key] == run[key])
            && state(&later["conclusion"]) != CheckState::Skipped
    };
    run["status"] == "completed" && all.iter().any(replaces)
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
        // If a job failed, its own check run says so, and has the log.
        Some(other) => (format!("{name} (its run ended as {other})"), CheckState::Pending),
        None => (name, CheckState::Pending),
    };
    Some(CiCheck { name, state, detail: String::new(), log: None })
}

/// Returns a commit's check runs, or `None` if the token may not read them. No fine-grained token
/// may read them in a private repository.
pub(super) fn runs(repos: &ReposApi, commit: &Commit) -> Result<Option<Vec<CiCheck>>> {
    let runs = match list(repos, format!("commits/{commit}/check-runs?"), "check_runs") {
        Err(error) if status_of(&error) == Some(403) => return Ok(None),
        runs => runs?,
    };
    Ok(Some(
        runs.iter()
            .map(|check_run| run(repos, check_run, check_run["app"]["slug"] == "github-actions"))
            .collect(),
    ))
}

/// Reads the jobs of GitHub Actions, for a token that may not read their check runs.
fn jobs(repos: &ReposApi, commit: &Commit) -> Result<Vec<CiCheck>> {
    let mut checks = Vec::new();
    for workflow in workflows(repos, commit)? {
        let id = workflow["id"].as_u64().unwrap_or_default();
        let jobs = list(repos, format!("actions/runs/{id}/jobs?"), "jobs")?;
        checks.extend(jobs.iter().map(|job| run(repos, job, true)));
    }
    Ok(checks)
}

fn workflows(repos: &ReposApi, commit: &Commit) -> Result<Vec<Value>> {
    list(repos, format!("actions/runs?head_sha={commit}&"), "workflow_runs")
}

fn run(repos: &ReposApi, run: &Value, is_job: bool) -> CiCheck {
    let output = ["title", "summary", "text"].iter().filter_map(|key| run["output"][key].as_str());
    let job = run["id"].as_u64().filter(|_| is_job);
    CiCheck {
        name: text(&run["name"]),
        state: state(&run["conclusion"]),
        detail: output.collect::<Vec<_>>().join("\n"),
        log: job.map(|job| repos.at(format_args!("actions/jobs/{job}/logs"))),
    }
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
