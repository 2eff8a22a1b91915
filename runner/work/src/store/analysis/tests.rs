use ringwall_base::project::Project;
use serde_json::{Value, json};

use super::*;
use crate::store::{RunFilter, RunState, Store};

struct Log(tempfile::TempDir, Store);

impl Log {
    fn new() -> Log {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path()).unwrap();
        Log(folder, store)
    }

    /// Adds a run with one step of `model` for each of `costs`, each in a round of its own.
    fn run(&self, branch: &str, model: &str, costs: &[Option<f64>]) -> RunId {
        let subject = json!({ "command": "work", "title": "", "branch": branch });
        let project = Project::at(self.0.path()).unwrap();
        let run = self.1.create(&project, &serde_json::from_value(subject).unwrap()).unwrap().run();
        for (cost, step) in costs.iter().zip(1..) {
            let stage = json!({ "name": "implement", "role": "implementer", "phase": "build" });
            let commit = "a".repeat(40);
            let harness = "claude";
            self.add(run, json!({ "kind": "step_started", "step": step, "round": step, "stage": stage, "commit": commit, "harness": harness }));
            self.add(run, json!({ "kind": "activity", "step": step, "activity": { "type": "session", "id": "", "model": model } }));
            self.add(
                run,
                json!({ "kind": "paid", "step": step, "seconds": 10, "usage": { "cost": cost } }),
            );
        }
        run
    }

    fn add(&self, run: RunId, event: Value) {
        self.1.append(run, serde_json::from_value(event).unwrap()).unwrap();
    }

    /// Stops a run as failed for `cause`, or as done if there is no cause.
    fn stop(&self, run: RunId, cause: Option<&str>) {
        let failed = |cause| json!({ "state": "failed", "cause": cause, "reason": run });
        let stop = cause.map_or(json!({ "state": "done" }), failed);
        self.add(run, json!({ "kind": "stopped", "stop": stop }));
    }
}

fn columns(rows: impl Serialize, names: &str) -> Value {
    let rows = json!(rows).as_array().unwrap().clone();
    rows.iter()
        .map(|row| names.split(' ').map(|name| row[name].clone()).collect::<Value>())
        .collect()
}

#[test]
fn a_failure_still_counts_once_its_run_is_done() {
    let log = Log::new();
    let [one, two] = ["one", "two"].map(|branch| log.run(branch, "m", &[None]));
    for (run, cause) in [(two, "rounds"), (two, "login"), (two, "rounds"), (one, "rounds")] {
        log.stop(run, Some(cause));
    }
    log.stop(two, None);
    let groups = log.1.analysis().failures(Span::default()).unwrap();
    assert_eq!(
        columns(&groups, "cause count runs recovered"),
        json!([["rounds", 3, 2, 1], ["login", 1, 1, 1]])
    );
    assert_eq!((groups[0].latest.run, &*groups[0].latest.reason), (one, "r1"));
}

#[test]
fn a_cost_that_is_unknown_is_in_no_sum_and_no_mean() {
    let log = Log::new();
    log.stop(log.run("a", "priced", &[Some(1.0), Some(2.0), Some(1.0)]), None);
    log.stop(log.run("b", "priced", &[Some(2.0)]), None);
    log.stop(log.run("c", "priced", &[Some(0.5), None]), Some("rounds"));
    log.run("d", "priced", &[None]);
    log.stop(log.run("e", "silent", &[None]), None);
    log.run("f", "never", &[]);

    let store = &log.1;
    let all = Span::default();
    assert_eq!(
        columns(
            store.analysis().spending(all).unwrap(),
            "model steps cost unpriced_steps input_tokens seconds"
        ),
        json!([["priced", 7, 6.5, 2, null, 70.0], ["silent", 1, null, 1, null, 10.0]])
    );
    assert_eq!(
        columns(
            store.analysis().performance(all, None).unwrap(),
            "model runs success rounds cost_per_run"
        ),
        json!([["silent", 1, 1.0, 1.0, null], ["priced", 4, 2.0 / 3.0, 2.0, 3.0]])
    );
    assert_eq!(
        columns(&store.totals(all).unwrap()[2..], "cost unpriced_steps agents"),
        json!([
            [0.5, 1, ["claude/priced"]],
            [null, 1, ["claude/priced"]],
            [null, 1, ["claude/silent"]],
            [null, 0, []]
        ])
    );
    let days = store.analysis().days(all).unwrap();
    let sum = |count: fn(&Day) -> u32| days.iter().map(count).sum::<u32>();
    assert_eq!(
        [sum(|day| day.runs), sum(|day| day.done), sum(|day| day.rounds), sum(|day| day.unpriced)],
        [6, 3, 5, 3]
    );
}

#[test]
fn what_a_killed_harness_spent_stays_unknown() {
    let log = Log::new();
    let run = log.run("a", "m", &[Some(1.0)]);
    let started = json!({ "kind": "sandbox_started", "step": 1, "sandbox": "" });
    let paid = json!({ "kind": "paid", "step": 1, "seconds": 1, "usage": { "cost": 1 } });
    let unknown = [&started, &paid, &started, &started, &paid].map(|event| {
        log.add(run, event.clone());
        let totals = log.1.totals(Span::default()).unwrap().remove(0);
        (totals.run.unpriced, totals.unpriced_steps)
    });
    assert_eq!(unknown, [(1, 1), (0, 0), (1, 1), (2, 1), (1, 1)]);
}

#[test]
fn a_span_leaves_out_other_projects_and_earlier_times() {
    let log = Log::new();
    log.stop(log.run("a", "m", &[Some(1.0)]), Some("cost"));
    let store = &log.1;
    let project = Project::at(log.0.path()).unwrap();
    for (project, since, rows) in [
        (project.key(), Timestamp::UNIX_EPOCH, 1),
        (project.key(), Timestamp::MAX, 0),
        ("other", Timestamp::UNIX_EPOCH, 0),
    ] {
        let span = Span { project: Some(project), since: Some(since) };
        let found = [
            store.analysis().failures(span).unwrap().len(),
            store.analysis().spending(span).unwrap().len(),
            store.analysis().performance(span, None).unwrap().len(),
            store.analysis().days(span).unwrap().len(),
            store.totals(span).unwrap().len(),
        ];
        assert_eq!(found, [rows; 5]);
    }
}

#[test]
fn a_stop_stands_until_it_is_dismissed_or_its_branch_has_a_later_run() {
    let log = Log::new();
    let [replaced, failed, dismissed, killed] =
        ["a", "a", "b", "c"].map(|branch| log.run(branch, "m", &[]));
    [replaced, failed, dismissed].into_iter().for_each(|run| log.stop(run, Some("time")));
    log.add(dismissed, json!({ "kind": "dismissed" }));
    let standing = |states| {
        let runs =
            log.1.runs(&RunFilter { states, standing: true, ..RunFilter::default() }).unwrap();
        runs.iter().map(|run| run.id).collect::<Vec<_>>()
    };
    assert_eq!(standing(&[RunState::Failed, RunState::Interrupted]), [killed, failed]);
    assert_eq!(standing(&RunState::LIVE), []);
    log.stop(dismissed, Some("time"));
    assert_eq!(standing(&[RunState::Failed]), [dismissed, failed]);
}

#[test]
fn a_cancel_that_comes_too_late_leaves_a_run_done() {
    let log = Log::new();
    let [done, unfinished] = ["a", "b"].map(|branch| log.run(branch, "m", &[]));
    log.stop(done, None);
    let states = [done, unfinished].map(|run| {
        crate::pipeline::cancel(&log.1, run).unwrap();
        log.1.run(run).unwrap().unwrap().state
    });
    assert_eq!(states, [RunState::Done, RunState::Cancelled]);
}
