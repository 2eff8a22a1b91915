//! These tests run init in a real container: the proof, the restrictions, and its duties as the
//! first process.

mod fail_closed;
mod first_process;
mod inside;
mod sabotage;

use ringwall_lab::{Agent, Rig, wait_until};
use ringwall_protocol::audit::{Fields, Kind};
use ringwall_protocol::page::{Report, Status};

const INIT: &str = "/ringwall/ringwall-init";

fn prove(agent: &Agent) -> Report {
    serde_json::from_value(agent.init(&["prove", "--json"]).run().code(0).json()).unwrap()
}

/// Lists the details of the checks that have this status, each after its id.
fn with_status(report: &Report, status: Status) -> Vec<String> {
    let checks = report.checks.iter().filter(|check| check.status == status);
    checks.map(|check| format!("{}: {}", check.id, check.detail)).collect()
}

#[test]
fn a_sound_sandbox_passes_every_check_in_an_image_with_no_files() {
    let mut rig = Rig::new();
    let origin = rig.cell.hosts.https(&["a.test", "paste.test"]);
    rig.cell.outside.ip("address add 2001:db8::2/64 dev eth0 nodad");
    rig.cell.write_secret("KEY", "real-value");
    rig.cell.start(
        "network.allow = ['a.test']\nproof.blocked = ['paste.test']\nsecret.KEY.hosts = ['a.test']\n[models]",
    );

    let report = prove(&rig.agent());
    let ids: Vec<_> = report.checks.iter().map(|check| check.id.as_str()).collect();
    assert_eq!(
        ids.join(" "),
        "cell.sealed canary.allowed canary.blocked canary.direct canary.udp canary.ipv6 \
         dns.blocked process landlock seccomp root limits mounts secrets models blocked hosts"
    );
    let passed = with_status(&report, Status::Pass);
    assert_eq!(passed.len(), ids.len(), "{report:#?}");
    for line in
        ["blocked: refused: paste.test", "canary.ipv6: the canary's IPv6 address leads nowhere"]
    {
        assert!(passed.contains(&line.into()), "{passed:#?}");
    }
    assert!(!origin.saw("paste.test"));
    assert!(!rig.cell.hosts.dns.saw("paste.test") && !rig.cell.hosts.dns.saw("ringwall"));

    let logged = rig.cell.record(|record| record.kind() == Kind::Proof);
    let Fields::Proof(logged) = logged.fields else { panic!("{logged:?}") };
    assert_eq!(logged.reported, report);
    assert!(logged.seen.refused_tls.contains(&"paste.test".into()));

    let ran = rig.agent().init(&["run", "--", INIT, "--version"]).run().code(0);
    assert!(ran.stdout.starts_with("ringwall-init ") && ran.stdout.lines().count() == 1);
    assert!(ran.stderr.ends_with("The sandbox is proven.\n"), "{ran}");
    let quiet = rig.agent().init(&["run", "--quiet", "--", INIT, "--version"]).run().code(0);
    assert_eq!(quiet.stderr, "");
}

#[test]
fn the_proof_holds_nothing_for_a_person_in_ask_mode() {
    let rig = Rig::start("network.mode = 'ask'\nproof.blocked = ['paste.test']");
    let passed = with_status(&prove(&rig.agent()), Status::Pass);
    assert!(passed.contains(&"blocked: refused: paste.test".into()), "{passed:#?}");
    assert!(rig.cell.status().held.is_empty());
}

#[test]
fn init_waits_for_a_wall_and_a_proxy_that_start_after_it() {
    // A build must not use up init's wait.
    ringwall_lab::binary("ringwall-proxy");
    let mut rig = Rig::new();
    let agent = rig.agent().detach(&["prove"]);
    let status = format!("/proc/{}/status", agent.inspect()["State"]["Pid"]);
    wait_until("init to start", || {
        std::fs::read_to_string(&status).unwrap().contains("ringwall-init")
    });
    rig.cell.start("");
    agent.wait_for("The sandbox is proven.");
}

#[test]
fn what_weakens_a_sandbox_that_may_still_start_is_a_warning() {
    let rig = Rig::start("[[network.rule]]\nhost = 'down.test'\noptional = true");
    std::os::unix::net::UnixListener::bind(rig.cell.path("work/dev-server")).unwrap();
    std::os::unix::fs::chown(rig.cell.path("work"), Some(0), Some(0)).unwrap();
    let agent = rig.agent().with("--env=OTHER_API_KEY=real-value");

    let warnings = with_status(&prove(&agent), Status::Warn);
    let [mounts, secrets, hosts] = &warnings[..] else { panic!("{warnings:#?}") };
    assert_eq!(
        mounts,
        "mounts: /workspace is not writable by uid 4321; the agent can use whatever listens on \
         /workspace/dev-server"
    );
    assert!(secrets.starts_with("secrets: the agent can read OTHER_API_KEY"), "{secrets}");
    assert!(hosts.starts_with("hosts: no answer from down.test"), "{hosts}");

    let ran = agent.init(&["run", "--quiet", "--", INIT, "--version"]).run().code(0);
    assert_eq!(ran.never_says("real-value").stderr.lines().count(), 3);
}
