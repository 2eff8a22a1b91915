//! Measures listings, analyses and the portal on a long history, and on a tenth of it.

use std::net::TcpStream;
use std::path::Path;
use std::time::Instant;

use ringwall_base::project::Project;
use ringwall_lab::{Program, binary, exchange};
use ringwall_work::store::{RunLock, Store};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;

const RUNS: usize = 10_000;
const EVENTS_PER_RUN: usize = 100;

/// The runs are spread over this many days. All then fall within the portal's longest trend, so
/// that it sums every one.
const DAYS: usize = 89;

/// This many of the latest runs are in flight, and as many before them wait for a person.
const IN_FLIGHT: usize = 8;

/// These commands are measured. Each is paired with a text that it must print.
const COMMANDS: [(&str, &str); 8] = [
    ("status", "running"),
    ("status --state failed", "advice"),
    ("status 1", "implement"),
    ("inbox", "Which?"),
    ("analyze failures", "rounds"),
    ("analyze costs", "reviewer"),
    ("analyze agents", "large"),
    ("export --format csv", "Unit 1,"),
];

struct History {
    folder: TempDir,
    _live: Vec<RunLock>,
}

pub(crate) fn run(size: Size) {
    let counts = [RUNS, RUNS / 10].map(|runs| size.of(runs).max(3 * IN_FLIGHT));
    let names = counts.map(|runs| format!("{runs} runs"));
    let mut subjects = [0, 1].map(|index| (&*names[index], History::of(counts[index])));
    for (line, expected) in COMMANDS {
        compare(size, &mut subjects, 1, [(&format!("`ringwall {line}`, ms"), Less)], |history| {
            let mut command = history.ringwall(line).into_command();
            let (output, milliseconds) = timed(|| command.output().unwrap());
            assert!(String::from_utf8_lossy(&output.stdout).contains(expected), "{output:?}");
            [milliseconds]
        });
    }
    let columns =
        ["The portal's first page, ms", "The page again, as each second, ms", "One run's page, ms"];
    compare(size, &mut subjects, 1, columns.map(|title| (title, Less)), |history| {
        let mut portal = history.ringwall("portal").start();
        portal.wait_for("Ctrl-C");
        let link = portal.stdout();
        let (host, query) = link.trim().trim_start_matches("http://").split_once('/').unwrap();
        ["", "", "&run=r1"].map(|view| {
            let request = format!("GET /{query}{view} HTTP/1.1\r\nHost: {host}\r\n\r\n");
            let (page, milliseconds) =
                timed(|| exchange(TcpStream::connect(host).unwrap(), request));
            assert!(page.starts_with("HTTP/1.1 200") && page.contains("Unit "), "{page}");
            milliseconds
        })
    });
}

impl History {
    /// Writes a history through the runner's own store, and then spreads its runs over the days.
    fn of(runs: usize) -> History {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("app");
        let log = folder.path().join("ringwall/runs");
        Program::new("git").args(["init", "--quiet"]).arg(&root).ok();
        let git = |line: &str| Program::new("git").args(line.split(' ')).dir(&root).ok();
        git("-c user.name=A -c user.email=a@a.test commit --allow-empty --message Start");
        let head = git("rev-parse HEAD").trim().to_owned();
        let project = Project::at(&root).unwrap();
        let store = Store::at(&log).unwrap();
        let mut live = Vec::new();
        for number in 1..=runs {
            let unit = format!("{:04}-unit", number % 10_000);
            let subject = json!({ "command": "work", "unit": unit, "title": format!("Unit {number}"), "branch": unit });
            let lock = store.create(&project, &serde_json::from_value(subject).unwrap()).unwrap();
            for event in events(number, runs - number, &head) {
                store.append(lock.run(), serde_json::from_value(event).unwrap()).unwrap();
            }
            live.extend((runs - number < IN_FLIGHT).then_some(lock));
        }
        spread(&log.join("events.db"), runs);
        let history = History { folder, _live: live };
        // With an accepted policy the portal knows the project, and looks for held connections and
        // commits.
        std::fs::write(root.join("ringwall.toml"), "version = 1\n").unwrap();
        history.ringwall("policy apply --yes").ok();
        history
    }

    fn ringwall(&self, line: &str) -> Program {
        let program = Program::new(binary("ringwall")).args(line.split(' '));
        program
            .env("HOME", self.folder.path())
            .env("XDG_STATE_HOME", self.folder.path())
            .dir(self.folder.path().join("app"))
    }
}

/// Gives all but the first event of a run of five steps. `later` is the number of runs that follow
/// this one.
fn events(number: usize, later: usize, head: &str) -> Vec<Value> {
    let stages = [
        ("plan", "planner", "plan"),
        ("implement", "implementer", "build"),
        ("gates", "gates", "gates"),
        ("review", "reviewer", "review"),
        ("land", "gates", "land"),
    ];
    let stages =
        stages.map(|(name, role, phase)| json!({ "name": name, "role": role, "phase": phase }));
    let fails = number.is_multiple_of(7);
    let asks = later / IN_FLIGHT == 1;
    let (model, cost) = [("large", Some(0.6)), ("small", Some(0.1)), ("local", None)][number % 3];
    let mut events = vec![
        json!({ "kind": "taken_up", "stages": stages }),
        json!({ "kind": "moved", "head": head, "base": head, "why": "commits" }),
    ];
    for (stage, step) in stages.iter().zip(1..) {
        let mut start = json!({ "kind": "step_started", "step": step, "stage": stage, "round": 1 + number % 4 / 3, "commit": head });
        let mut report = json!({});
        if stage["role"] == "gates" {
            events.push(start);
        } else {
            (start["harness"], start["model"]) = (json!("claude"), json!(model));
            let activity = json!({ "type": "tool", "name": "Read", "input": "src/search/index.ts ".repeat(8) });
            events.push(start);
            events.extend(vec![
                json!({ "kind": "activity", "step": step, "activity": activity });
                if step == 1 { 27 } else { 28 }
            ]);
            events.push(
                json!({ "kind": "paid", "step": step, "seconds": 90, "usage": { "cost": cost } }),
            );
        }
        if stage["name"] == "gates" {
            report["gates"] = json!([{ "name": "unit", "run": "npm test", "exit": u8::from(fails), "seconds": 9, "output": "" }]);
        } else if asks && stage["name"] == "land" {
            report["verdict"] =
                json!({ "type": "asked", "about": "question", "question": "Which?" });
        }
        events.push(json!({ "kind": "step_ended", "step": step, "report": report }));
    }
    let stop = match (asks, fails) {
        (true, _) => json!({ "state": "parked", "reason": "Which?" }),
        (_, true) => {
            json!({ "state": "failed", "cause": "rounds", "reason": "the gate unit failed" })
        }
        _ => json!({ "state": "done" }),
    };
    events.push(if later < IN_FLIGHT {
        json!({ "kind": "working" })
    } else {
        json!({ "kind": "stopped", "stop": stop })
    });
    assert_eq!(1 + events.len(), EVENTS_PER_RUN);
    events
}

fn spread(log: &Path, runs: usize) {
    let age = |run| format!("({runs} - {run}) * {}", DAYS * 86_400_000 / runs);
    let own = age("id");
    let of_run = age("run");
    let script = format!(
        "UPDATE runs SET started = started - {own}, updated = updated - {own};
         UPDATE steps SET started = started - {of_run}, ended = ended - {of_run};
         UPDATE failures SET time = time - {of_run}; UPDATE gates SET time = time - {of_run};"
    );
    rusqlite::Connection::open(log).unwrap().execute_batch(&script).unwrap();
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), started.elapsed().as_secs_f64() * 1e3)
}
