//! A damaged file stops only the work that needs it. `doctor` finds it, and the fix that it names
//! works.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::machine::{DATABASE, Machine, STATE, at, matching};

/// These commands show a project, and need no engine.
const LISTINGS: [&str; 5] =
    ["report", "audit --all", "audit --all --denied", "export --json", "unit list"];

/// These checks of `doctor` look at stored files.
const CHECKS: [&str; 5] = ["state", "history", "stored", "units", "logs"];

impl Machine {
    /// Lists each check of stored files that finds something, as `ID: DETAIL => FIX`.
    fn troubles(&self, doctor: &str) -> String {
        let report = self.offline(&format!("{doctor} --json")).run().json();
        let checks = report["checks"].as_array().unwrap().iter();
        let found = checks.filter(|check| CHECKS.iter().any(|id| check["id"] == *id));
        let line = |check: &Value| {
            let [id, detail, fix] = ["id", "detail", "fix"].map(|key| check[key].as_str());
            Some(format!("{}: {} => {}\n", id?, detail?, fix?))
        };
        found.filter_map(line).collect()
    }

    /// Checks that `doctor` finds only `path` and names `command`, and that it finds nothing once
    /// that command has run.
    #[track_caller]
    fn is_mended_by(&self, path: &Path, command: &str) {
        let found = self.troubles("doctor");
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(found.contains(name) && found.contains(&format!("`{command}")), "{found}");
        assert_eq!(found.matches(" => ").count(), 1, "{found}");
        match command.strip_prefix("ringwall ") {
            Some(doctor @ "doctor --repair") => drop(self.troubles(doctor)),
            Some(line) => drop(self.ringwall(line).ok()),
            None => drop(self.project.sh(command).ok()),
        }
        assert_eq!(self.troubles("doctor"), "");
    }

    fn runs(&self) -> Vec<String> {
        let status = self.ringwall("status --json").run().code(0).json();
        let line = |run: &Value| format!("{} {}", run["id"], run["state"]).replace('"', "");
        status["runs"].as_array().unwrap().iter().map(line).collect()
    }

    fn refs(&self) -> String {
        self.project.git(["for-each-ref", "refs/ringwall/runs"])
    }
}

fn state(pattern: &str) -> std::path::PathBuf {
    matching(&format!("{STATE}/{pattern}")).remove(0)
}

#[test]
fn a_log_that_is_cut_short_is_repaired_and_no_number_is_used_again_when_it_is_gone() {
    let machine = Machine::of("0.1.0");
    machine.enter_lab("");
    let (listed, refs) = (machine.runs(), machine.refs());
    let whole = fs::read(at(DATABASE)).unwrap();
    fs::write(at(DATABASE), &whole[..whole.len() - 5000]).unwrap();
    for line in
        ["status", "inbox", "logs r1", "export --json", "analyze failures", "work 3", "clean"]
    {
        machine.ringwall(line).run().code(4).says("events.db is damaged").says("doctor --repair");
    }
    machine.is_mended_by(&at(DATABASE), "ringwall doctor --repair");
    assert_eq!(machine.runs().last(), listed.last());
    let aside = matching("home/.local/state/ringwall/runs/damaged-*/events.db").remove(0);
    assert!(fs::read(aside).unwrap() == whole[..whole.len() - 5000]);

    fs::remove_dir_all(at(DATABASE).parent().unwrap()).unwrap();
    machine.write(super::machine::SETTINGS, "version = 1\nhistory.detail = 'off'");
    machine.ringwall("work 3 --step").run().says("r4");
    machine.ringwall("stop r4").run();
    machine.ringwall("clean").ok();
    assert!(machine.refs().starts_with(&refs), "{refs}");
    for kept in ["runs/r1/02-plan/reply-1.md", "workspaces/r3-plan-*/clone/answer"] {
        state(kept);
    }
}

#[test]
fn a_damaged_event_stops_only_its_own_run() {
    let machine = Machine::of("0.1.0");
    machine.enter_lab("");
    let log = rusqlite::Connection::open(at(DATABASE)).unwrap();
    log.execute_batch(
        "DROP TRIGGER events_never_change;
         UPDATE events SET data = '{' WHERE run IN (2, 3) AND kind = 'step_ended'",
    )
    .unwrap();
    drop(log);
    machine.own();
    machine.ringwall("status").run().code(0).says("r1").says("of r3 is damaged");
    machine.ringwall("inbox").run().code(0).says("of r2 is damaged");
    machine.ringwall("work 2 3").run().code(4).says("of r3 is damaged").never_says("error:");
    for line in ["status r1", "logs r3", "clean --transcripts"] {
        machine.ringwall(line).ok();
    }
    machine.ringwall("work 2").run().code(4).says("of r2 is damaged").says("doctor --repair");

    let commits = machine.project.git(["rev-parse", "refs/ringwall/runs/r2"]);
    machine.is_mended_by(&at(DATABASE), "ringwall doctor --repair");
    assert_eq!(machine.runs(), ["r3 paused", "r2 paused", "r1 done"]);
    assert!(
        machine.project.git(["for-each-ref", "refs/ringwall/salvaged"]).contains(commits.trim())
    );
    machine.ringwall("work 2 --dry-run").run().code(0).says("r2");
}

#[test]
fn each_other_damaged_file_is_found_and_mended_and_the_listings_go_on() {
    let machine = Machine::of("0.1.0");
    machine.enter_lab("");
    assert_eq!(machine.troubles("doctor"), "");
    let repair = "ringwall doctor --repair";
    let sources = at("shop/.ringwall/skills/sources.json");
    let remove_sources = format!("rm {}", sources.display());
    for (path, content, command) in [
        (state("sandboxes/??????????/sandbox.json"), &b""[..], repair),
        (state("sandboxes/compose/sandbox.json"), b"\xff\0", repair),
        (state("accepted/ringwall.toml"), b"\xff\0", repair),
        (state("compose.json"), b"{", "ringwall init"),
        (sources, b"", &remove_sources),
        (state("../../logins/codex/OPENAI_API_KEY"), b"", "ringwall login codex --forget"),
    ] {
        fs::write(&path, content).unwrap();
        for line in LISTINGS {
            machine.offline(line).ok();
        }
        machine.ringwall("status").ok();
        machine.is_mended_by(&path, command);
        machine.ringwall("policy apply --yes").ok();
    }
    assert_eq!(fs::read(state("accepted/*.damaged-*")).unwrap(), b"\xff\0");

    let version = at("home/.local/state/ringwall/version");
    machine.write("home/.local/state/ringwall/version", "");
    machine.ringwall("status").run().code(4).says("doctor --repair");
    machine.is_mended_by(&version, repair);

    let record = state("sandboxes/??????????/sandbox.json");
    let log = record.with_file_name("proxy/audit.jsonl");
    fs::write(&record, "").unwrap();
    machine.ringwall("clean").ok();
    machine.offline("report").run().code(0).says("sandbox.json is damaged");
    machine.offline("audit verify").arg(&log).run().code(4).says("doctor --repair");

    fs::write(log, "not a record\n").unwrap();
    fs::write(state("workspaces/notes-*/clone.json"), "").unwrap();
    machine.write("shop/changes/0005-sizes/record.md", "");
    let found = machine.troubles(&repair[9..]);
    for part in ["clone.json", "units: cannot read changes/0005-sizes/record.md", "logs: sandbox"] {
        assert!(found.contains(part), "{found}");
    }
    machine.offline("unit list").run().says("0001");
    machine.offline("audit --all").run().code(1).says("audit.jsonl, line 1").says("applied");
}

#[test]
fn what_a_newer_release_wrote_is_not_taken_for_damage() {
    let machine = Machine::of("0.1.0");
    let newer = r#"{"version": 9999}"#;
    let record = state("sandboxes/??????????/sandbox.json");
    fs::write(&record, newer).unwrap();
    assert!(machine.troubles("doctor --repair").contains("upgrade Ringwall"));
    assert_eq!(fs::read_to_string(record).unwrap(), newer);
}
