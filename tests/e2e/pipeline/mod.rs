//! These tests run the pipeline. The agents are shell scripts, unless a test names a real harness.

mod batches;
mod causes;
mod commands;
mod crashes;
mod cuts;
mod decisions;
mod engines;
mod gates;
mod history;
mod kept;
mod knowledge;
mod misbehaving;
mod portal;
pub(crate) mod real;
mod setup;
mod signing;
mod skills;
mod spending;
mod stalls;

use std::path::PathBuf;
use std::time::Duration;

use ringwall_lab::{Program, Project};
use serde_json::Value;

/// One command here starts a dozen sandboxes, on a machine that other tests keep busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(900);

/// Commits an approved unit for each name, numbered from 1.
pub(crate) fn add_units(project: &Project, names: &[&str]) {
    for (name, number) in names.iter().zip(1..) {
        let folder = format!("changes/{number:04}-{name}");
        let record = format!("---\nkind: feature\nstatus: approved\n---\n\n# {name}\n\n## Log\n");
        project.write(format!("{folder}/record.md"), record);
        project.write(format!("{folder}/spec.md"), "## Requirements\n\n1. `answer` holds 42.\n");
    }
    project.commit("Add the units");
}

/// Accepts `policy` with one harness: `script`, after the helpers of `agent.sh`.
pub(crate) fn set_agent(project: &Project, policy: &str, script: &str) {
    let helpers = include_str!("agent.sh");
    let harness = format!("[harness.script]\ncommand = ['sh', '-ec', '''\n{helpers}{script}\n''']");
    project.set_policy(&format!("{policy}\n{harness}"));
}

/// Prepares `ringwall` with the words of `line` as its arguments.
fn ringwall(project: &Project, line: &str) -> Program {
    project.ringwall(line.split(' ')).patience(PATIENCE)
}

fn receipt(project: &Project, run: &str) -> Value {
    ringwall(project, &format!("status {run} --json")).run().code(0).json()
}

/// Lists each step of a receipt, as `stage:verdict`.
pub(crate) fn steps(receipt: &Value) -> String {
    let told = list(&receipt["steps"]).iter().map(|step| {
        format!("{}:{}", text(&step["stage"]["name"]), text(&step["report"]["verdict"]["type"]))
    });
    told.collect::<Vec<_>>().join(" ")
}

/// Gives the path of a file that a run left, such as `r1/02-implement/prompt-1.md`.
fn run_file(project: &Project, path: &str) -> PathBuf {
    project.state().join("runs").join(path)
}

fn prompt(project: &Project, step: &str) -> String {
    project.read(run_file(project, &format!("{step}/prompt-1.md")))
}

/// Lists the files that a branch has changed since `main`.
pub(crate) fn changed(project: &Project, branch: &str) -> String {
    project.git(["diff", "--name-only", &format!("main...{branch}")]).replace('\n', " ")
}

#[track_caller]
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}
