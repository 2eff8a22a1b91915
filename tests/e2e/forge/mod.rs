//! These tests check forges and trackers. Gitea is real, and the others are scripted from their
//! documentation. The agents are a shell script, and every address is on loopback.

mod description;
mod faults;
mod gitea;
mod hosted;
mod jobs;
mod rules;
mod trackers;

use std::time::{Duration, Instant};

use ringwall_lab::{Program, Project, Running};
use serde_json::Value;

/// One command here starts a dozen sandboxes, on a machine that other tests keep busy.
const PATIENCE: Duration = Duration::from_secs(900);

/// Accepts and commits a policy in which `agent.sh` plays every role of `steps`.
pub(crate) fn set_policy(project: &Project, steps: &str, rest: &str) {
    let agent = include_str!("agent.sh");
    project.set_policy(&format!(
        "{rest}\n[pipeline]\nharness = 'script'\nsteps = [{steps}]\n\
         [harness.script]\ncommand = ['sh', '-ec', '''\n{agent}''']"
    ));
    project.commit("Add the policy");
}

fn ringwall(project: &Project, line: &str) -> Program {
    project.ringwall(line.split(' ')).patience(PATIENCE)
}

/// Lists the branches that a dry run of `work` would use, in order.
#[track_caller]
fn branches(dry_run: Program) -> String {
    let jobs = dry_run.args(["--dry-run", "--json"]).run().code(0).json();
    jobs.as_array().unwrap().iter().map(|job| text(&job["branch"])).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Waits until the program has printed `text` this many times.
#[track_caller]
fn nth(running: &mut Running, times: usize, text: &str) {
    let what = format!("{text:?} {times} times");
    wait_for(running, &what, |printed| printed.matches(text).count() >= times);
}

/// Waits until the program has pushed this many times, and then waits for CI. It may say that it
/// waits more than once for one push, as people's holds come and go.
#[track_caller]
fn nth_push(running: &mut Running, times: usize) {
    wait_for(running, &format!("wait after push {times}"), |printed| {
        let mut after = printed.split("the forge has ").skip(times);
        after.any(|printed| printed.contains("waits for the check ci"))
    });
}

#[track_caller]
fn wait_for(running: &mut Running, what: &str, is_in: impl Fn(&str) -> bool) {
    let start = Instant::now();
    while !is_in(&running.stderr()) {
        assert!(!running.has_ended() && start.elapsed() < PATIENCE, "no {what}");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

fn runs(project: &Project) -> usize {
    ringwall(project, "status --json").run().code(0).json()["runs"].as_array().unwrap().len()
}
