//! These tests check what scripts rely on. Each list in `tests/fixtures/promised` may gain lines
//! and never lose one.

use std::collections::BTreeSet;
use std::{env, fs};

use ringwall_lab::{Cell, Program, binary};
use serde_json::Value;

use super::machine::Machine;
use super::{fixture, releases};

/// These commands print JSON from what is stored.
const READERS: [&str; 22] = [
    "status --json",
    "status r1 --json",
    "status r2 --json",
    "logs r1 --json",
    "logs r2 --json",
    "logs r3 --json",
    "inbox --json",
    "analyze failures --json",
    "analyze costs --json",
    "analyze agents --json",
    "export --json",
    "unit list --json",
    "knowledge --json",
    "skills list --json",
    "skills list ../tides --json",
    "audit --file ../audit.jsonl --probes --json",
    "audit verify ../pack.tar --json",
    "report ../pack.tar --json --baseline ../baseline.toml",
    "report . --json",
    "policy check --json --baseline ../baseline.toml docs.test other.test",
    "policy diff --json ringwall.toml ../every-key.toml",
    "doctor --json",
];

/// Fails if a line of the list `name` is not `found`. `RINGWALL_PROMISE` adds the new ones.
#[track_caller]
pub(super) fn holds(name: &str, found: impl IntoIterator<Item = String>) {
    let (path, found) = (fixture(&format!("promised/{name}.txt")), BTreeSet::from_iter(found));
    let text = fs::read_to_string(&path).unwrap();
    let is_kept =
        |line: &str| found.contains(line) || found.iter().any(|other| says_more(other, line));
    let lost: Vec<_> = text.lines().filter(|line| !is_kept(line)).collect();
    assert!(lost.is_empty(), "these were promised: {lost:#?}");
    if env::var_os("RINGWALL_PROMISE").is_some() {
        let all: BTreeSet<_> = text.lines().chain(found.iter().map(String::as_str)).collect();
        let fullest =
            all.iter().copied().filter(|line| !all.iter().any(|other| says_more(other, line)));
        fs::write(path, fullest.flat_map(|line| [line, "\n"]).collect::<String>()).unwrap();
    } else {
        assert!(!text.is_empty(), "{name} promises nothing");
    }
}

/// The line of a key that was null or empty stops short of its type or its members.
fn says_more(line: &str, other: &str) -> bool {
    line.strip_prefix(other).is_some_and(|rest| rest.starts_with([':', '[', '.']))
}

/// Gives a line for each key in what `command` printed, with the type of its value.
#[track_caller]
pub(super) fn shape(command: &str, printed: &str) -> Vec<String> {
    fn walk(path: String, value: &Value) -> Vec<String> {
        match value {
            Value::Object(map) if !map.is_empty() => {
                map.iter().flat_map(|(key, it)| walk(format!("{path}.{key}"), it)).collect()
            }
            Value::Array(list) if !list.is_empty() => {
                list.iter().flat_map(|member| walk(format!("{path}[]"), member)).collect()
            }
            Value::String(_) => vec![format!("{path}: string")],
            Value::Number(_) => vec![format!("{path}: number")],
            Value::Bool(_) => vec![format!("{path}: boolean")],
            _ => vec![path],
        }
    }
    let words =
        command.split(' ').take_while(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()));
    let name = words.collect::<Vec<_>>().join(" ");
    let values = serde_json::Deserializer::from_str(printed).into_iter();
    let lines = values.flat_map(|value| walk(format!("{name} "), &value.unwrap()));
    let lines: Vec<_> = lines.collect();
    assert!(!lines.is_empty(), "`{command}` printed nothing");
    lines
}

#[test]
fn no_command_flag_or_value_of_a_flag_is_lost() {
    fn walk(path: &str, command: &clap::Command) -> Vec<String> {
        let mut lines = vec![path.to_owned()];
        for (place, argument) in command.get_positionals().enumerate() {
            let values = argument.get_possible_values();
            lines.push(format!("{path} <{}>", place + 1));
            lines.extend(
                values.iter().map(|value| format!("{path} <{}>={}", place + 1, value.get_name())),
            );
        }
        for flag in
            command.get_arguments().filter(|flag| !flag.is_hide_set() && !flag.is_positional())
        {
            let longs =
                flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
            let names = longs.map(|long| format!("--{long}"));
            let names = names.chain(flag.get_short().map(|short| format!("-{short}")));
            let names = names.chain(flag.get_env().map(|name| format!("${}", name.display())));
            let takes_value = flag.get_action().takes_values();
            let mark = if takes_value { "=" } else { "" };
            lines.extend(names.map(|name| format!("{path} {name}{mark}")));
            for value in flag.get_possible_values().iter().filter(|_| takes_value) {
                lines.push(format!("{path} --{}={}", flag.get_long().unwrap(), value.get_name()));
            }
        }
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            lines.extend(inner.get_all_aliases().map(|alias| format!("{path} {alias}")));
            lines.extend(walk(&format!("{path} {}", inner.get_name()), inner));
        }
        lines
    }
    let mut lines = walk("ringwall", &ringwall::cli::command());
    for command in ["wall", "serve"] {
        let help = Program::new(binary("ringwall-proxy")).args([command, "-h"]).ok();
        let flags = help.lines().filter_map(|line| line.split_whitespace().next());
        let flags = flags.filter(|word| word.starts_with("--"));
        lines.extend(flags.map(|flag| format!("ringwall-proxy {command} {flag}")));
    }
    holds("commands", lines);
}

#[test]
fn no_policy_key_or_preset_is_lost() {
    let baseline = [("baseline", ringwall_policy::baseline::KEYS)];
    let tables = ringwall_policy::KEYS.iter().chain(&baseline);
    let keys =
        tables.flat_map(|(table, keys)| keys.iter().map(move |key| format!("{table}.{key}")));
    let keys = keys.map(|key| key.trim_start_matches('.').to_owned());
    let presets = ringwall_policy::presets::names().map(|name| format!("network.presets={name}"));
    holds("policy-keys", keys.chain(presets));
}

#[test]
fn no_metric_or_label_is_lost() {
    let mut cell = Cell::new();
    cell.start("");
    cell.curl("https://a.test/").run().fails();
    cell.set_policy("network.allow = ['a.test']");
    let scrape = cell.outside.program("curl").arg("-fsS").arg(format!("{}/metrics", Cell::METRICS));
    let mut lines = Vec::new();
    for line in scrape.ok().lines() {
        lines.extend(line.strip_prefix("# TYPE ").map(|typed| typed.replace(' ', ": ")));
        if let Some((name, labels)) = line.split_once('{') {
            let labels = labels.split(',').filter_map(|pair| pair.split_once('='));
            lines.extend(labels.map(|(label, _)| format!("{name}{{{label}}}")));
        }
    }
    holds("metrics", lines);
}

#[test]
fn no_json_key_column_or_exit_code_is_lost() {
    let (mut keys, mut codes) = (Vec::new(), Vec::new());
    for release in releases() {
        let machine = Machine::of(&release);
        machine.write("tides/SKILL.md", machine.project.read(".ringwall/skills/tides/SKILL.md"));
        for line in READERS {
            // Without an engine, `doctor` has the same to say on any machine.
            let start =
                if line.starts_with("doctor") { Machine::offline } else { Machine::ringwall };
            let ran = start(&machine, line).run();
            assert!(!ran.stdout.is_empty(), "{ran}");
            keys.extend(shape(line, &ran.stdout));
        }
        let csv = machine.ringwall("export --format csv").ok();
        let columns = csv.trim_start_matches('\u{feff}').lines().next().unwrap().split(',');
        keys.extend(columns.zip(1..).map(|(name, place)| format!("export column {place}: {name}")));

        for line in machine.project.read(fixture("promised/exit-codes.txt")).lines() {
            let (_, command) = line.split_once(' ').unwrap();
            codes.push(format!("{} {command}", machine.offline(command).run().code));
        }
    }
    holds("json", keys);
    holds("exit-codes", codes);
}
