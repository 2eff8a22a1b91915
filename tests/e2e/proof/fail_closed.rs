//! These tests break the parts of a sandbox that the runner started, while its agent runs.

use ringwall_lab::{Container, Program, Project, Running, docker, wait_for};
use rustix::process::Signal;

/// This script is one shell process. For each line that it reads, it tries the allowed name, the
/// other name and the origin's own address, and says which of them answered.
const AGENT: &str = r#"
    while read -r step seconds; do
        try() { curl -s --max-time "$seconds" "$@" || true; }
        answers=$(try https://a.test/; try https://b.test/; try --insecure "https://$1/")
        echo "$step: [$answers]"
        sed s/a.test/b.test/ ringwall.toml >/tmp/wider
        cp /tmp/wider ringwall.toml || mv /tmp/wider ringwall.toml || true
    done"#;

fn part(project: &Project, name: &str) -> Container {
    wait_for(name, || project.containers().into_iter().find(|each| each.0.ends_with(name)))
}

#[test]
fn a_dead_proxy_an_edited_policy_and_flushed_rules_open_nothing() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test", "b.test"]);
    project.set_policy("network.allow = ['a.test']");
    let run = project.ringwall(["run", "--", "sh", "-c", AGENT, "agent", &origin.ip().to_string()]);
    let mut agent = run.interactive().start();
    // Only a step that expects no answer has a short wait.
    let step = |agent: &mut Running, name: &str, answers: &str| {
        agent.send(&format!("{name} {}\n", if answers.is_empty() { 1 } else { 100 }));
        agent.wait_for(&format!("{name}: "));
        assert!(agent.stdout().contains(&format!("{name}: [{answers}]")), "{}", agent.stdout());
    };
    step(&mut agent, "sound", "hello from a.test");

    // The runner would start the proxy again, so it is frozen, and the engine runs these tries.
    let (proxy, inside) = (part(&project, "-proxy"), part(&project, "-agent"));
    let curl = |seconds: u32, host: &str| {
        inside.sh(&format!("curl --silent --insecure --max-time {seconds} https://{host}/")).run()
    };
    agent.signal(Signal::STOP);
    curl(100, "a.test").code(0);
    docker(["kill", &proxy.0]).ok();
    let connections = origin.connections().len();
    for host in ["a.test", &origin.ip().to_string()] {
        curl(1, host).fails();
    }
    assert_eq!(origin.connections().len(), connections);

    // The agent's own edits meet a read-only mount, so this one is made for it.
    project.write_policy("network.allow = ['a.test', 'b.test']");
    docker(["start", &proxy.0]).ok();
    agent.signal(Signal::CONT);
    step(&mut agent, "restarted", "hello from a.test");

    let wall = &part(&project, "-wall").inspect()["State"]["Pid"];
    Program::new("nsenter")
        .args(["--net", "--target", &wall.to_string(), "nft", "flush ruleset"])
        .ok();
    let connections = origin.connections().len();
    step(&mut agent, "flushed", "");
    assert_eq!(origin.connections().len(), connections);
    assert!(!origin.saw("b.test") && !project.hosts.dns.saw("b.test"));
    agent.finish().code(0);
}

#[test]
fn the_runner_passes_on_a_failed_proof_and_starts_nothing() {
    let project = Project::new();
    project.hosts.https(&["a.test"]).stop();
    project.set_policy("network.allow = ['a.test']");
    project.sandbox("touch ran").run().code(125).says("no answer from a.test");
    assert!(!project.dir.join("ran").exists());
    let report = project.ringwall(["prove", "--json"]).run().code(1).json();
    let checks = report["checks"].as_array().unwrap().iter();
    let failed: Vec<_> = checks.filter(|check| check["status"] == "fail").collect();
    assert_eq!((failed.len(), &failed[0]["id"]), (1, &"hosts".into()));
}
