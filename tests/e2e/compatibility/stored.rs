//! What each release stored opens whole.

use std::collections::BTreeSet;
use std::fs;

use ringwall_lab::{Cell, Program};
use serde_json::{Value, json};

use super::machine::{Machine, STATE, matching};
use super::surface::{holds, shape};
use super::{fixture, releases};

/// Gives the values at these JSON pointers, for each member of a list.
#[track_caller]
fn rows(list: &Value, pointers: &str) -> Value {
    let row = |member: &Value| -> Value {
        pointers
            .split(' ')
            .map(|pointer| member.pointer(pointer).cloned().unwrap_or_default())
            .collect()
    };
    list.as_array().unwrap().iter().map(row).collect()
}

impl Machine {
    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.ringwall(line).arg("--json").run().code(0).json()
    }

    #[track_caller]
    fn json_lines(&self, line: &str) -> Vec<Value> {
        let printed = self.ringwall(line).arg("--json").ok();
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[test]
fn all_that_a_release_stored_reads_as_it_did() {
    for release in releases() {
        let machine = Machine::of(&release);
        policies(&machine);
        evidence(&machine);
        runs(&machine);
        units(&machine);
        lore(&machine);
        if release != "0.1.0" {
            later_formats(&machine);
        }
    }
}

/// Checks the pack of a whole run and a detached sandbox, which the first release did not have.
fn later_formats(machine: &Machine) {
    for logs in ["../home/run.tar", "--run r1"] {
        let verified = machine.json(&format!("audit verify {logs}"));
        let count = verified["details"].as_array().unwrap().len();
        assert_eq!((&verified["state"], count), (&json!("intact"), 7));
    }
    let sessions = rows(&machine.json("status")["detached"], "/branch /state /exit");
    assert_eq!(sessions, json!([["away", "ended", 7]]));
}

fn policies(machine: &Machine) {
    let check = |line: &str| machine.ringwall(&format!("policy check {line}")).run();
    check("docs.test a.cdn.test tcp://raw.test:7000 'GET https://model.test/v1/models'").code(0);
    check("'POST https://model.test/v1/models'").code(1);
    check("--baseline ../baseline.toml").code(1).says("Example Ltd").says("raw.test");
    let every = |targets: &str| check(&format!("--policy ../every-key.toml {targets}"));
    every("xn--bcher-kva.test api.test:8443 'POST https://items.test/v1/a/notes'").code(0);
    every("up.cdn.test").code(1);
    every("other.test").code(3);
    // The accepted policy is found, and still says what the file does.
    assert_eq!(machine.json("policy diff"), json!({ "widens": false, "changes": [] }));
}

fn evidence(machine: &Machine) {
    let records = machine.json_lines("audit --file ../audit.jsonl --probes");
    assert_eq!(records.len(), machine.project.read("../audit.jsonl").lines().count());
    let kinds: BTreeSet<_> =
        records.iter().map(|record| record["kind"].as_str().unwrap()).collect();
    let all = "approval close dns http log packets policy proof response tcp tls";
    assert_eq!(kinds, all.split(' ').collect());

    let head = &machine.json("audit verify ../audit.jsonl")["head"];
    assert_eq!(&machine.json("audit verify ../pack.tar")["head"], head);
    assert_eq!(&machine.json("audit verify")["kept_head"], head);
    for source in ["../audit.jsonl", "../pack.tar"] {
        let report = machine.json(&format!("report {source}"));
        let traffic = rows(&report["traffic"], "/target");
        for target in ["docs.test", "model.test", "granted.test", "tcp://raw.test:7000"] {
            assert!(traffic.as_array().unwrap().contains(&json!([target])), "{traffic}");
        }
        assert_eq!(rows(&report["refused"], "/host"), json!([["other.test"], ["model.test"]]));
        assert_eq!(report["proof"]["ok"], true);
    }
    let logs = rows(&machine.json("report")["logs"], "/integrity/state");
    let sandboxes = matching(&format!("{STATE}/sandboxes/*/proxy/audit.jsonl")).len();
    assert_eq!(logs, json!(vec![["intact"]; sandboxes]));
}

fn runs(machine: &Machine) {
    let status = machine.json("status");
    assert_eq!(
        rows(&status["runs"], "/id /unit /state /cause /cost"),
        json!([
            ["r3", "0003-export", "failed", "gave-up", 0.25],
            ["r2", "0002-prices", "parked", null, 0.5],
            ["r1", "0001-search", "done", null, 1.0],
        ])
    );
    assert!(rows(&status["clones"], "/branch").to_string().contains(r#"["notes"]"#), "{status}");
    assert_eq!(rows(&status["parked"], "/waiting_on /commits"), json!([["sandbox/risky", 1]]));

    let receipt = machine.json("status search");
    assert_eq!(
        rows(&receipt["steps"], "/stage/name /round /model /report/verdict/type"),
        json!([
            ["baseline", 1, null, "passed"],
            ["plan", 1, "made-up-1", "passed"],
            ["implement", 1, "made-up-1", "passed"],
            ["gates", 1, null, "sent_back"],
            ["implement", 2, "made-up-1", "passed"],
            ["gates", 2, null, "passed"],
            ["review", 2, "made-up-2", "passed"],
            ["land", 2, null, "passed"],
        ])
    );
    assert_eq!(receipt["tokens"], json!({ "input": 3600, "cached": 400, "output": 200 }));
    assert_eq!(
        rows(&receipt["findings"], "/summary /severity /path /line"),
        json!([["Name the number.", "low", "answer", 1]])
    );
    assert!(receipt["commits"].to_string().contains("Write answer"));
    let egress = &receipt["steps"][2]["sandboxes"][0];
    assert!(egress["contacted"]["docs.test"] == 1 && egress["refused"]["paste.test"].is_u64());

    // An event that is no longer understood would be skipped without a word.
    let events: Vec<_> =
        ["r1", "r2", "r3"].map(|run| machine.json_lines(&format!("logs {run}"))).concat();
    assert!(events.iter().all(|event| event["kind"] != "unknown"));
    let last = events.iter().filter_map(|event| event["seq"].as_u64()).max();
    assert_eq!(last, Some(events.len() as u64));
    machine.ringwall("logs r1").run().says("Größe zuerst.").says("no Makefile").says("41 is wrong");
    machine.ringwall("inbox").run().code(0).says("Which unit?").says("No newline.");
    machine.ringwall("analyze failures").run().code(0).says("gave-up").says("answer");
    assert_eq!(machine.json("analyze costs")["cost"], 1.75);
}

fn units(machine: &Machine) {
    assert_eq!(
        rows(&machine.json("unit list"), "/title /kind /status"),
        json!([
            ["Search", "feature", "implemented"],
            ["Prices", "bug", "approved"],
            ["Export", "task", "approved"],
            ["Größe", "feature", "cancelled"],
            ["Sizes", "feature", "draft"],
        ])
    );
    let record = || machine.project.read("changes/0005-sizes/record.md");
    let before = record().replace("status: draft", "status: approved");
    machine.ringwall("unit approve 5 -m Later.").ok();
    let others =
        record().lines().filter(|line| !line.ends_with("Later.")).collect::<Vec<_>>().join("\n");
    assert_eq!(others, before.trim_end());
}

/// Checks the stored knowledge, skills and logins.
fn lore(machine: &Machine) {
    machine.ringwall("knowledge list --role implementer").run().says("Money").says("Slow disk");
    assert_eq!(
        rows(&machine.json("skills list"), "/name /owner /source /edited"),
        json!([["tides", "project", "tides", false], ["tides", "user", "tides", false]])
    );
    machine.ringwall("login codex --forget").run().code(0).says("Forgot");
}

#[test]
fn work_that_a_release_left_unfinished_goes_on() {
    let mut keys = Vec::new();
    for release in releases() {
        let machine = Machine::of(&release);
        let project = &machine.project;
        project.hosts.https(&["docs.test", "model.test", "new.test"]);
        project.hosts.http(&["mirror.test"]);
        project.hosts.origin(&["raw.test"]).plain().port(7000).start();
        machine.enter_lab("");
        let mut json = |line: &str| {
            let ran = machine.ringwall(line).run().code(0);
            keys.extend(shape(line, &ran.stdout));
            ran.json()
        };

        json("work r2 --dry-run --json");
        machine.ringwall("inbox answer r2 In cents --later").ok();
        let receipt = &machine.ringwall("work 2 --json").run().code(0).json()[0];
        assert_eq!(
            json!([receipt["id"], receipt["state"], receipt["cost"]]),
            json!(["r2", "done", 1.0])
        );
        assert_eq!(project.git(["show", "bugfix-0002-prices:prices"]), "halfway, in cents");
        let notes = machine.ringwall("run --branch notes -- sh -c 'cat note; read -r _; exit 7'");
        let mut notes = notes.interactive().start();
        notes.wait_for("unsaved");
        json("status --json");
        notes.finish().code(7);
        assert!(project.read("compose.yaml").contains(ringwall_lab::image::tools()));

        json("review bugfix-0002-prices --json");
        json("learn --json -- curl -fsS https://new.test/");
        json("unit new --json Returns");
        let proof = json("prove --json");
        let checks = proof["checks"].as_array().unwrap().iter();
        keys.extend(checks.map(|check| format!("prove .checks[].id={}", check["id"])));
    }
    keys.retain(|key| !key.starts_with("status") || key.starts_with("status .sandboxes"));
    holds("json-of-sandboxes", keys);
}

#[test]
fn a_proxy_goes_on_with_the_state_folder_of_a_release() {
    for release in releases() {
        let mut cell = Cell::new();
        let log = fs::read_to_string(fixture(&release).join("audit.jsonl")).unwrap();
        let unpack = Program::new("tar").arg("-xzf").arg(fixture(&release).join("rest.tar.gz"));
        unpack.args(["--no-same-owner", "-C"]).arg(cell.path("work")).ok();
        let copy = r#"cp "$(dirname "$(find work -name grants.json)")"/* state"#;
        Program::new("sh").args(["-ec", copy]).dir(cell.path("")).ok();
        let authority = fs::read(cell.path("state/ca.pem")).unwrap();

        cell.start("network.rule = [{ host = 'model.test', inspect = true }]");

        assert!(cell.status().head.seq > log.lines().count() as u64);
        assert!(fs::read_to_string(cell.path("state/audit.jsonl")).unwrap().starts_with(&log));
        assert_eq!(fs::read(cell.path("state/ca.pem")).unwrap(), authority);
        let verify = Program::new(ringwall_lab::binary("ringwall")).args(["audit", "verify"]);
        verify.arg(cell.path("state")).env("HOME", cell.path("work")).ok();
    }
}
