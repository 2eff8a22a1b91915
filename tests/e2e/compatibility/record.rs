//! This module writes this release's fixture, by using Ringwall as a person would.

use std::fs;

use ringwall_lab::wait_until;

use super::machine::{Machine, SETTINGS, at, matching};

/// This follows the policy that `init` writes, which ends in `[pipeline]`.
const POLICY: &str = r#"harness = "script"
model = "made-up-1"

[[network.rule]]
host = "model.test"
requests = ["GET /v1/**"]

[secret.MODEL_KEY]
hosts = ["model.test"]
file = "~/model-key"

[proof]
blocked = ["paste.test"]

[[gate]]
name = "answer"
run = 'if grep -qsx 41 answer; then echo "$(cat answer) is wrong"; exit 1; fi'

[role.reviewer]
model = "made-up-2"

[harness.script]
base = "claude"
url = "https://model.test"
key = "MODEL_KEY"
"#;

/// With this age, no later test prunes the fixture's runs.
const USERS_SETTINGS: &str = r#"version = 1

[pipeline]
harness = "codex"
model = "made-up-3"
notify = ["true"]

[role.tester]
harness = "mine"

[harness.mine]
command = ["my-agent"]

[history]
detail = "verbose"
max_age = "100 years"
max_size = "1 GiB"
max_events = 500
"#;

const TRAFFIC: &str = r#"
    curl -fsS https://docs.test/bytes/5000 http://mirror.test/ http://raw.test:7000/ >/dev/null
    curl -fsS -H "Authorization: Bearer $MODEL_KEY" https://model.test/v1/models
    curl -sS -X POST https://model.test/v1/models
    curl -s https://other.test/ || bash -c 'echo >/dev/udp/docs.test/443' || true
    echo waiting; read -r _
    curl -fsS https://granted.test/"#;

#[test]
#[ignore = "it is run once for each release: see docs/compatibility.md"]
fn write_this_releases_fixture() {
    let machine = Machine::new();
    let hosts = &machine.project.hosts;
    hosts.https(&["docs.test", "model.test", "granted.test"]);
    hosts.http(&["mirror.test"]);
    hosts.origin(&["raw.test"]).plain().port(7000).start();
    set_up(&machine);
    work(&machine);
    leave_work_behind(&machine);
    make_evidence(&machine);
    machine.keep(env!("CARGO_PKG_VERSION"));
}

fn set_up(machine: &Machine) {
    let skill = "---\nname: tides\ndescription: Reads a tide table\n---\nThe method.\n";
    machine.write("tides/SKILL.md", skill);
    machine.write("home/model-key", "made-up-model-key");
    machine.write(SETTINGS, USERS_SETTINGS);
    machine.ringwall("init --no-compose --yes").ok();
    let agent = include_str!("agent.sh");
    machine.enter_lab(&format!("{POLICY}command = ['sh', '-ec', '''\n{agent}''']\n"));
    machine.ringwall("login codex").input("made-up-login").ok();
    for line in [
        "allow docs.test '*.cdn.test' http://mirror.test tcp://raw.test:7000",
        "init",
        "skills add ../tides",
        "skills add ../tides --user",
        "knowledge add Money 'Count in cents.' --role implementer",
        "knowledge add 'Slow disk' 'Tests time out on it.' --kind failure",
        "unit new Search",
        "unit new Prices --kind bug",
        "unit new Export --kind task",
        "unit new Größe",
        "unit new Sizes --supersedes 4",
        "unit approve 1 -m 'As agreed.'",
        "unit approve 2",
        "unit approve 3",
        "unit cancel 4 -m 'Unit 5 covers it.'",
    ] {
        machine.ringwall(line).ok();
    }
    machine.project.commit("Set Ringwall up");
}

/// Leaves r1 done and merged, r2 parked halfway, and r3 failed with a clone.
fn work(machine: &Machine) {
    machine.ringwall("work 1").ok();
    machine.project.git(["merge", "feature-0001-search"]);
    machine.ringwall("work 2").run().code(3);
    machine.ringwall("work 3").run().code(1);
}

/// Leaves a kept clone, commits that could not land, and a detached sandbox's unseen ending.
fn leave_work_behind(machine: &Machine) {
    machine.ringwall("run --detach --branch away -- sh -c 'echo Farewell; sleep 2; exit 7'").ok();
    wait_until("its end", || machine.ringwall("status --json").ok().contains("\"ended\""));
    machine.ringwall("run --branch notes -- sh -c 'echo unsaved > note'").run().says("kept");
    let edit = "echo >> ringwall.toml; git commit -qam Edit";
    machine.ringwall("run --branch risky -- sh -c").arg(edit).run().says("sandbox/risky");
}

/// Leaves a log with every kind of record, its pack, and the pack of a whole run.
fn make_evidence(machine: &Machine) {
    let mut run = machine.ringwall("run -- sh -ec").arg(TRAFFIC).interactive().start();
    run.wait_for("waiting");
    // The proxy asks the wall for its count of rejected packets only now and then.
    let latest = || machine.ringwall("audit --json").ok();
    wait_until("the packets' record", || latest().contains("\"packets\""));
    machine.ringwall("allow granted.test --for 1h").ok();
    run.send("\n");
    run.finish().code(0);
    let logs = matching("home/.local/state/ringwall/projects/*/sandboxes/*/proxy/audit.jsonl");
    let log = logs.iter().find(|log| machine.project.read(log).contains("granted.test"));
    fs::copy(log.unwrap(), at("audit.jsonl")).unwrap();
    machine.ringwall("report --pack ../pack.tar").ok();
    machine.ringwall("report --run r1 --pack ../home/run.tar").ok();
}
