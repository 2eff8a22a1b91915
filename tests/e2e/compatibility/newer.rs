//! What a newer release wrote is refused, and left as it is.

use std::fs;
use std::path::Path;

use ringwall_lab::{Cell, Program};
use ringwall_protocol::audit::{FORMAT, Fields, Head, LogEvent, LogFields, Record};

use super::machine::{DATABASE, Machine, SETTINGS, STATE, at, matching};

/// No release will reach this version.
const NEWER: u32 = 9999;

/// Gives a newer file. Like the one of [`json`], it has a key that this release does not know, and
/// lacks those that it needs.
fn toml() -> String {
    format!("version = {NEWER}\n[baseline]\nlater = true\n")
}

fn json() -> String {
    format!(r#"{{"version": {NEWER}, "later": true}}"#)
}

/// Gives a log that has one sound record of a newer format.
fn log() -> Vec<u8> {
    let started = LogFields { format: Some(FORMAT + 1), ..LogFields::new(LogEvent::Started) };
    let mut line = Vec::new();
    // The time is fixed, so that every call gives the same bytes.
    let mut record = Record { seq: 0, time: Default::default(), fields: Fields::Log(started) };
    record.seal(Head::default(), &mut line).unwrap();
    line
}

fn database() -> Vec<u8> {
    let copy = at("newer.db");
    fs::copy(at(DATABASE), &copy).unwrap();
    rusqlite::Connection::open(&copy).unwrap().pragma_update(None, "user_version", NEWER).unwrap();
    fs::read(copy).unwrap()
}

fn pack() -> Vec<u8> {
    let members = [("manifest.json", json()), ("later.bin", String::new())];
    members.iter().for_each(|(name, text)| fs::write(at(name), text).unwrap());
    Program::new("tar")
        .args(["-cf", "newer.tar"])
        .args(members.map(|member| member.0))
        .dir(at(""))
        .ok();
    fs::read(at("newer.tar")).unwrap()
}

impl Machine {
    /// Checks that each command fails, and changes nothing at `path`, while `newer` is there. With
    /// the file as it was, the first command must work.
    #[track_caller]
    fn refuses(&self, path: &Path, newer: impl AsRef<[u8]>, commands: &[&str]) {
        let own = fs::read(path).ok();
        fs::write(path, &newer).unwrap();
        self.own();
        for line in commands {
            let code = if line.starts_with("run ") { 125 } else { 2 };
            self.ringwall(line).run().code(code).says("newer").says("upgrade Ringwall");
            assert!(fs::read(path).unwrap() == newer.as_ref(), "`{line}` changed {path:?}");
        }
        own.map_or_else(|| fs::remove_file(path), |own| fs::write(path, own)).unwrap();
        self.ringwall(commands[0]).run().never_says("newer").never_says("error:");
    }
}

#[test]
fn the_runner_refuses_each_newer_format_and_leaves_its_bytes() {
    let machine = Machine::of("0.1.0");
    machine.enter_lab("");
    machine.write("tides/SKILL.md", machine.project.read(".ringwall/skills/tides/SKILL.md"));
    let state = |pattern: &str| matching(&format!("{STATE}/{pattern}")).remove(0);

    let writers = [
        "policy diff",
        "policy apply --yes",
        "allow a.test --yes",
        "init --yes",
        "run --yes -- true",
    ];
    machine.refuses(&at("shop/ringwall.toml"), toml(), &writers);
    machine.refuses(&state("accepted/ringwall.toml"), toml(), &writers);
    machine.refuses(&at("baseline.toml"), toml(), &["policy check --baseline ../baseline.toml"]);
    machine.refuses(&at(SETTINGS), toml(), &["work 3 --dry-run", "work 3", "clean"]);
    machine.refuses(&state("compose.json"), json(), &["policy apply", "init"]);
    machine.refuses(&state("sandboxes/compose/sandbox.json"), json(), &["policy apply", "init"]);

    let readers =
        ["audit --file ../audit.jsonl", "audit verify ../audit.jsonl", "report ../audit.jsonl"];
    machine.refuses(&at("audit.jsonl"), log(), &readers);
    machine.refuses(&at("audit.jsonl"), log(), &["report ../audit.jsonl --pack ../again.tar"]);
    machine.refuses(&at("pack.tar"), pack(), &["audit verify ../pack.tar", "report ../pack.tar"]);
    let ended = state("sandboxes/??????????/sandbox.json");
    machine.refuses(&ended, json(), &["report"]);

    let users = ["status", "inbox read", "export --json", "stop r2", "work 3", "clean"];
    machine.refuses(&at(DATABASE), database(), &users);
    let record = format!("---\nformat: {NEWER}\nkind: feature\nstatus: draft\n---\n");
    let changes = ["unit approve 5", "unit cancel 5", "work 5"];
    machine.refuses(&at("shop/changes/0005-sizes/record.md"), record, &changes);
    let takers = ["status", "land notes", "run --branch notes -- true", "clean notes --force"];
    machine.refuses(&state("workspaces/notes-*/clone.json"), json(), &takers);
    assert_eq!(machine.project.read(state("workspaces/notes-*/clone/note")), "unsaved\n");
    let installers = ["skills add ../tides --force", "skills remove tides"];
    machine.refuses(&at("shop/.ringwall/skills/sources.json"), json(), &installers);

    let all = ["status", "login codex --forget", "policy apply --yes", "clean --force"];
    machine.refuses(&at("home/.local/state/ringwall/version"), NEWER.to_string(), &all);
    machine.ringwall("login codex --forget").run().says("Forgot");
}

#[test]
fn a_log_cannot_hide_an_edit_by_claiming_a_newer_format() {
    let folder = tempfile::tempdir().unwrap();
    let log = fs::read_to_string(super::fixture("0.1.0/audit.jsonl")).unwrap();
    let edited = log.replacen(r#""format":1"#, r#""format":2"#, 1);
    for (text, code) in [(log, 0), (edited, 1)] {
        fs::write(folder.path().join("audit.jsonl"), text).unwrap();
        let verify = Program::new(ringwall_lab::binary("ringwall")).args(["audit", "verify"]);
        verify.arg(folder.path()).env("HOME", folder.path()).run().code(code);
    }
}

#[test]
fn the_proxy_refuses_a_newer_policy_or_state_folder_and_leaves_its_bytes() {
    let mut cell = Cell::new();
    cell.write_policy(&toml());
    cell.serve().run().fails().says("newer");
    cell.write_policy("");

    // The live file is missing if a proxy was killed just as it had rotated the last one.
    for name in ["audit.jsonl", "audit.000001.jsonl"] {
        let path = cell.path("state").join(name);
        fs::write(&path, log()).unwrap();
        cell.serve().run().fails().says("newer Ringwall");
        assert_eq!(fs::read(&path).unwrap(), log());
        assert_eq!(cell.path("state").read_dir().unwrap().count(), 1);
        fs::remove_file(path).unwrap();
    }
    cell.start("");
}
