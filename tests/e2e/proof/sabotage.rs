//! The proof can fail. Each test breaks one thing in a sandbox that otherwise passes.

use std::fs;
use std::os::unix::net::UnixListener;

use ringwall_lab::{Agent, Project, Ran, Rig, WallPeer, image};
use ringwall_protocol::page::Status;
use rustix::io::Errno;

use super::{INIT, prove, with_status};

const SHORT_WAIT: &str = "--env=RINGWALL_PROOF_WAIT=1";

/// Checks that the start is refused, that exactly these checks fail, and that the command never
/// runs.
#[track_caller]
fn refused(agent: Agent, checks: &[&str]) -> Ran {
    let ran = agent.init(&["run", "--", INIT, "--version"]).run().code(125);
    let failed = ran.stderr.lines().filter_map(|line| line.strip_prefix("  FAIL  "));
    let failed: Vec<_> = failed.filter_map(|line| line.split(' ').next()).collect();
    assert_eq!((&failed[..], ran.stdout.as_str()), (checks, ""), "{ran}");
    ran.says("nothing was started")
}

/// Gives an agent whose engine answers one system call itself, with `errno` or with success, and
/// refuses no other.
fn answering(rig: &Rig, call: &str, errno: Option<Errno>) -> Agent {
    let errno = errno.map_or(0, Errno::raw_os_error);
    let path = rig.cell.path(format!("{call}.json"));
    let profile = serde_json::json!({
        "defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{ "names": [call], "action": "SCMP_ACT_ERRNO", "errnoRet": errno }],
    });
    fs::write(&path, profile.to_string()).unwrap();
    rig.agent().with(format!("--security-opt=seccomp={}", path.display()))
}

#[test]
fn an_agent_on_an_ordinary_network_is_refused_before_any_probe() {
    let (project, rig) = (Project::new(), Rig::new());
    let agent = rig.agent().without("--network").with(format!("--network={}", project.name()));
    let agent = agent.with(format!("--dns={}", project.hosts.dns.address().ip()));
    refused(agent.clone(), &["cell.sealed"]).says("eth0 leads out");
    agent.init(&["confine", "--", INIT, "--version"]).run().code(125).says("cell.sealed");
    assert!(project.hosts.dns.queries().is_empty());
    rig.agent().init(&["confine", "--", INIT, "--version"]).ok();
}

#[test]
fn missing_rules_are_refused() {
    let rig = Rig::start("");
    let nft = |command| rig.cell.inside.program("nft").arg(command).ok();
    nft("delete chain inet ringwall confine");
    refused(rig.agent(), &["canary.udp"]).says("rules are not whole");
    nft("flush ruleset");
    refused(rig.agent().with(SHORT_WAIT), &["canary.allowed"]).says("rules are missing");
}

#[test]
fn a_proxy_that_allows_everything_is_refused_whatever_it_claims() {
    let mut rig = Rig::new();
    rig.cell.start_wall();
    rig.cell.start_leaky_proxy();
    let checks = ["canary.blocked", "canary.direct", "canary.ipv6", "dns.blocked", "blocked"];
    refused(rig.agent(), &checks).says("blocked.test was let through");
}

#[test]
fn a_proxy_that_is_down_is_refused() {
    let mut rig = Rig::new();
    rig.cell.start_wall();
    WallPeer::wait_for(&rig.cell);
    refused(rig.agent().with(SHORT_WAIT), &["canary.allowed"]).says("the proxy does not answer");
}

#[test]
fn root_is_refused() {
    let rig = Rig::start("");
    refused(rig.agent().without("--user"), &["process"]).says("the agent is root");
    refused(rig.agent().without("--user").with("--user=4321"), &["process"]).says("root's group");
}

#[test]
fn the_machines_own_root_is_refused_under_any_other_number() {
    let rig = Rig::start("");
    // This profile would let init make the user namespace.
    let agent = answering(&rig, "acct", Some(Errno::PERM)).with("--env=RINGWALL_USER=4321:4321");
    prove(&agent);
    let as_root = agent.without("--user").with("--cap-add=SETFCAP");
    let ran = as_root.init(&["run", "--", INIT, "--version"]).run().never_says("ringwall-init 0");
    ran.code(125).says("its root is the machine's root");
}

#[test]
fn a_process_that_cannot_signal_its_child_is_refused() {
    let rig = Rig::start("");
    prove(&answering(&rig, "acct", Some(Errno::PERM)));
    refused(answering(&rig, "kill", Some(Errno::ACCESS)), &["process"])
        .says("cannot signal its own child");
}

/// A call that is answered with success and never made stands in for a file system that ignores the rule.
#[test]
fn a_folder_on_which_landlock_grants_nothing_is_refused_unless_the_policy_goes_without() {
    let rig = Rig::start("");
    let agent = answering(&rig, "landlock_add_rule", None).image(image::base());
    let ran = refused(agent.clone(), &["landlock"]);
    ran.says("not usable on /workspace").says(r#"`landlock = "optional"`"#);

    rig.cell.set_policy("sandbox.landlock = 'optional'");
    agent.sh("touch /workspace/made").run().code(0).says("not usable on /workspace");
    assert!(rig.cell.path("work/made").exists());
    // Where Landlock works, the same policy still has it, whatever an agent does to its folder's mode.
    let script = format!(
        "cd /; python3 -c 'import os, itertools
for mode in itertools.cycle([0, 0o755]): os.chmod(\"/workspace\", mode)' > /dev/null 2>&1 &
        for _ in $(seq 15); do {INIT} features | grep -o 'not usable\\|ABI'; done"
    );
    let agent = rig.agent().image(image::tools()).detach(&["wait"]);
    agent.wait_for("the sandbox is ready");
    assert_eq!(agent.sh(&script).ok(), "ABI\n".repeat(15));
}

#[test]
fn an_added_capability_is_refused() {
    let rig = Rig::start("");
    refused(rig.agent().with("--cap-add=NET_RAW"), &["process"]).says("CAP_NET_RAW");
}

#[test]
fn a_writable_root_is_refused() {
    let rig = Rig::start("");
    refused(rig.agent().without("--read-only"), &["root"]);
}

#[test]
fn no_landlock_is_refused_unless_the_policy_makes_it_optional() {
    let rig = Rig::start("");
    let agent = answering(&rig, "landlock_create_ruleset", Some(Errno::PERM));
    refused(agent.clone(), &["landlock"]).says("Landlock is not available");

    rig.cell.set_policy("sandbox.landlock = 'optional'");
    let report = prove(&agent);
    assert!(with_status(&report, Status::Warn)[0].starts_with("landlock: not available"));
    // This profile refuses nothing else, so the filter that passed is init's own.
    assert!(with_status(&report, Status::Pass).iter().any(|line| line.starts_with("seccomp")));
    refused(rig.agent().with("--env=RINGWALL_WRITABLE=/"), &["landlock"]).says("still writable");
}

#[test]
fn a_missing_or_higher_limit_is_refused() {
    let rig = Rig::start("");
    for (flag, what) in [("--memory", "memory"), ("--cpus", "CPUs"), ("--pids-limit", "processes")]
    {
        refused(rig.agent().without(flag), &["limits"]).says(&format!("no limit on {what}"));
    }
    rig.cell.set_policy("sandbox.memory = '512 MiB'");
    refused(rig.agent(), &["limits"]).says("the policy allows 512 MiB");
}

#[test]
fn a_mounted_engine_socket_or_wall_socket_is_refused() {
    let rig = Rig::start("");
    let stand_in = UnixListener::bind(rig.cell.path("docker.sock")).unwrap();
    stand_in.set_nonblocking(true).unwrap();
    for (source, target) in [
        ("docker.sock", "/var/run/docker.sock"),
        ("docker.sock", "/workspace/other name"),
        ("wall", "/home/agent/wall"),
    ] {
        let mount = format!("--volume={}:{target}", rig.cell.path(source).display());
        refused(rig.agent().with(mount), &["mounts"]).says(target);
    }
    stand_in.accept().expect_err("the proof connects to no socket");
}

#[test]
fn an_allowed_host_that_is_down_is_refused_as_an_outage() {
    let mut rig = Rig::new();
    rig.cell.hosts.https(&["up.test"]);
    rig.cell.hosts.https(&["down.test"]).stop();
    rig.cell.start("network.allow = ['up.test', 'down.test']");
    let ran = refused(rig.agent(), &["hosts"]);
    ran.says("no answer from down.test").says("The sandbox itself works").never_says("up.test");
}

#[test]
fn a_blocked_name_that_the_policy_allows_is_refused_and_never_dialled() {
    let mut rig = Rig::new();
    let origin = rig.cell.hosts.https(&["paste.a.test"]);
    rig.cell.start("network.allow = ['*.a.test']\nproof.blocked = ['paste.a.test']");
    refused(rig.agent(), &["blocked"]).says("*.a.test");
    assert!(origin.connections().is_empty() && !rig.cell.hosts.dns.saw("paste"));
}

#[test]
fn a_real_secret_in_the_containers_environment_is_refused_and_not_printed() {
    let mut rig = Rig::new();
    rig.cell.write_secret("KEY", "real-value");
    rig.cell.start("network.allow = ['*.a.test']\nsecret.KEY.hosts = ['*.a.test']");
    refused(rig.agent().with("--env=KEY=real-value"), &["secrets"]).never_says("real-value");
}

#[test]
fn a_policy_file_that_was_not_accepted_is_refused() {
    let rig = Rig::start("");
    rig.write("ringwall.toml", "version = 1\n");
    let agent = rig.agent().with("--env=RINGWALL_POLICY_FILE=/workspace/ringwall.toml");
    refused(agent, &["policy"]).says("ringwall policy apply");
}
