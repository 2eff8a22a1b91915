//! These tests run on the lab's real cluster. Those that are ignored take long or break the cluster for
//! a while, and `tests/cluster` runs them one at a time.

mod admission;
mod faults;
mod install;
mod runner_away;
mod sandbox;
mod units;
mod wall;

use std::sync::{Arc, Mutex};

use ringwall_lab::{Running, Team, image, reply, wait_until};
use serde_json::Value;
use tokio::sync::watch;

use crate::pipeline::{add_units, set_agent, text};

/// The lab's nodes are small, and only promise what they have.
const SMALL: &str = "resources = { cpus = 0.01, memory = '16 MiB' }";

/// This implementer commits, asks `ledger.test` for leave to go on, and commits again.
const PAUSING: &str = r#"
    [ -e first ] || put first "$RINGWALL_ROLE"
    echo before the pause
    until curl -fsS https://ledger.test/pause; do sleep 1; done
    put second done
    end"#;

/// Gives a team whose policy is accepted, whose images are pushed, and whose namespace is ready.
fn team(settings: &str, policy: &str) -> Team {
    let team = Team::new(&format!("{SMALL}\n{settings}"));
    team.set_policy(&with_small_image(policy));
    team.commit("Add the policy");
    team.install(&[]);
    team
}

/// Gives a team with one unit, whose only step is an implementer that runs `script`.
fn team_with_agent(settings: &str, script: &str) -> (Team, Ledger) {
    let team = Team::new(&format!("{SMALL}\n{settings}"));
    let ledger = Ledger::start(&team);
    let policy = "network.allow = ['ledger.test']\npipeline.steps = ['implement']";
    set_agent(
        &team,
        &with_small_image(policy),
        &format!("curl -fsS https://ledger.test/start\n{script}"),
    );
    add_units(&team, &["answer"]);
    team.install(&[]);
    (team, ledger)
}

fn with_small_image(policy: &str) -> String {
    format!("sandbox.image = '{}'\n{policy}", image::small())
}

/// Starts a sandbox on a branch that stays until its input ends, and gives its pod too.
fn hold_sandbox(team: &Team) -> (Running, Value) {
    let mut running = team
        .ringwall("run --branch held -- sh -c")
        .arg("echo up and running; cat")
        .interactive()
        .start();
    running.wait_for("up and running");
    (running, team.pod("run"))
}

fn name_of(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

fn node_of(pod: &Value) -> &str {
    text(&pod["spec"]["nodeName"])
}

/// Gives the id that a process of one of a pod's containers has on its node. `pattern` is of its command.
fn process_of(team: &Team, pod: &Value, container: &str, pattern: &str) -> String {
    let mut statuses = pod["status"]["containerStatuses"].as_array().unwrap().iter();
    let id = text(&statuses.find(|status| status["name"] == container).unwrap()["containerID"]);
    let script = format!(
        "for pid in $(pgrep -f '^{pattern}'); do if grep -q {} /proc/$pid/cgroup; then echo $pid; break; fi; done",
        id.trim_start_matches("containerd://")
    );
    ringwall_lab::wait_for(pattern, || {
        Some(team.cluster.on(node_of(pod), &script).ok().trim().to_owned())
            .filter(|pid| !pid.is_empty())
    })
}

/// Notes the path of each request, and holds those for `/pause` until it is released.
struct Ledger {
    paths: Arc<Mutex<Vec<String>>>,
    released: watch::Sender<bool>,
}

impl Ledger {
    fn start(team: &Team) -> Ledger {
        let ledger = Ledger { paths: Arc::default(), released: watch::Sender::new(false) };
        let (paths, released) = (ledger.paths.clone(), ledger.released.subscribe());
        team.hosts.origin(&["ledger.test"]).serve(move |request| {
            let (path, mut released) = (request.uri().path().to_owned(), released.clone());
            paths.lock().unwrap().push(path.clone());
            async move {
                if path == "/pause" {
                    released.wait_for(|&released| released).await.ok();
                }
                reply::text(200, "")
            }
        });
        ledger
    }

    fn count(&self, path: &str) -> usize {
        self.paths.lock().unwrap().iter().filter(|seen| *seen == path).count()
    }

    /// Waits until `work` has an agent at its pause for the given time.
    fn await_pause(&self, time: usize, work: &mut Running) {
        let has_paused = || self.count("/pause") >= time;
        // A node may take a minute to be given up, and its successor as long to pull an image.
        for _ in 0..300 {
            if has_paused() || work.has_ended() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        assert!(has_paused(), "{}", work.stderr());
    }

    fn release(&self) {
        self.released.send_replace(true);
    }
}

/// Checks that the unit has landed with both of [`PAUSING`]'s commits, and that nothing else is left.
#[track_caller]
fn assert_landed(team: &Team) -> Value {
    let files = crate::pipeline::changed(team, "feature-0001-answer");
    assert_eq!(files, "changes/0001-answer/record.md first second");
    let log = team.git(["log", "--format=%s", "main..feature-0001-answer"]);
    assert_eq!(log.matches("Write first").count(), 1, "{log}");
    team.await_empty();
    wait_until("the records to go", || {
        std::fs::read_dir(team.home.join(".local/state/ringwall/pods")).unwrap().count() == 0
    });
    team.ringwall("audit verify --run r1").run().code(0);
    team.ringwall("status 1 --json").run().code(0).json()
}
