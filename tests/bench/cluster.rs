//! Measures a step on the lab's cluster: its start beside a plain pod's, and its cost to the runner and
//! the API server as the units grow.

use std::thread::sleep;
use std::time::{Duration, Instant};

use ringwall_lab::load::Usage;
use ringwall_lab::{Team, image};
use serde_json::json;

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;
use crate::timing::compare_times;

const AGENT: &str = r#"cat > /dev/null; echo 42 > answer; git add answer; git commit -qm Answer
printf '```json\n{"outcome": "done", "summary": "Done."}\n```\n'"#;

pub(crate) fn run(size: Size) {
    start(size);
    let columns =
        [("Calls to the API server for each step", Less), ("The runner's peak memory, MiB", Less)];
    let mut batches = [("ten times", size.of(4) * 10), ("few units", size.of(4))];
    compare(Size { rounds: 1, ..size }, &mut batches, 1, columns, |units| batch(*units));
}

fn team(flags: &[&str]) -> Team {
    let team = Team::new("resources = { cpus = 0.01, memory = '16 MiB' }");
    team.set_policy(&format!(
        "sandbox.image = '{}'\npipeline.steps = ['implement']\nharness.script.command = ['sh', '-ec', {AGENT:?}]",
        image::small()
    ));
    team.commit("Add the policy");
    team.install(flags);
    team.ringwall("prove").ok();
    team
}

fn start(size: Size) {
    let team = team(&[]);
    let image = team.push(&[]).lines().last().unwrap().to_owned();
    let ours = || {
        let started = Instant::now();
        let mut step = team.ringwall("run --quiet --branch idle -- echo first output").start();
        step.wait_for("first output");
        let taken = started.elapsed();
        step.finish().code(0);
        team.await_empty();
        taken.as_secs_f64() * 1e3
    };
    // The team's own namespace admits no plain pod.
    team.add_pull_secret("default");
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "plain" }, "spec": {
        "imagePullSecrets": [{ "name": "registry" }],
        "containers": [{ "name": "plain", "image": image, "command": ["sleep", "600"] }],
        "terminationGracePeriodSeconds": 1,
    } });
    let plain = || {
        let mut watch =
            team.cluster.kubectl("get pods --watch --field-selector metadata.name=plain").start();
        team.cluster.kubectl("create --filename -").input(pod.to_string()).ok();
        // The time that kubectl takes to start is left out.
        let started = Instant::now();
        watch.wait_for("Running");
        let taken = started.elapsed();
        team.cluster.kubectl("delete pod plain").ok();
        taken.as_secs_f64() * 1e3
    };
    compare_times(
        size,
        "A step's start on a cluster, ms",
        [("Ringwall", &ours), ("a plain pod", &plain)],
    );
}

/// Works on this many units, four at a time, and gives the calls for each step and the peak memory.
fn batch(units: usize) -> [f64; 2] {
    let team = team(&["--pods", "4"]);
    for number in 1..=units {
        let folder = format!("changes/{number:04}-unit");
        team.write(
            format!("{folder}/record.md"),
            "---\nkind: feature\nstatus: approved\n---\n\n# Unit\n",
        );
        team.write(format!("{folder}/spec.md"), "## Requirements\n\n1. `answer` holds 42.\n");
    }
    team.commit("Add the units");
    let before = team.cluster.calls_in(team.name());
    let mut work = team
        .ringwall("work --parallel 4")
        .args((1..=units).map(|number| number.to_string()))
        .start();
    let mut peak = 0;
    for _ in 0..units * 600 {
        peak = peak.max(Usage::peak_of(work.id()));
        if work.has_ended() {
            break;
        }
        sleep(Duration::from_millis(100));
    }
    work.finish().code(0);
    [
        (team.cluster.calls_in(team.name()) - before) as f64 / units as f64,
        peak as f64 / f64::from(1 << 20),
    ]
}
