//! These tests run `ringwall prove` and `ringwall run`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use ringwall_lab::{Compose, Program, Project, docker, image, wait_until};
use rustix::process::Signal;

pub(super) fn assert_nothing_is_left(project: &Project) {
    let containers: Vec<_> =
        project.containers().into_iter().map(|container| container.0).collect();
    assert_eq!((containers, project.volumes()), (vec![], vec![]));
}

#[test]
fn a_project_with_no_policy_is_proven_and_runs_a_command() {
    let project = Project::new();
    fs::remove_dir_all(project.dir.join(".git")).unwrap();
    let report = project.ringwall(["prove", "--json"]).run().code(0).json();
    let checks = report["checks"].as_array().unwrap();
    assert_eq!(report["ok"], true);
    assert!(
        checks.iter().any(|check| check["id"] == "canary.blocked" && check["status"] == "pass")
    );

    let ran = project.sandbox("id -u; id -un; pwd; echo made > file; exit 7").run().code(7);
    assert_eq!(ran.says("straight into your checkout").stdout, "4321\nagent\n/workspace\n");
    assert_eq!(fs::metadata(project.dir.join("file")).unwrap().uid(), Project::USER);
    assert_nothing_is_left(&project);
}

#[test]
fn a_refused_host_is_listed_with_the_line_that_allows_it() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test", "b.test"]);
    project.set_policy("[network]\nallow = ['a.test']");
    let ran = project.sandbox("curl -sS https://a.test/; curl -sS https://b.test/").run();
    let ran = ran.fails().says("hello from a.test").says("ringwall allow b.test");
    assert!(!ran.stdout.contains("b.test") && !origin.saw("b.test"));
    project.ringwall(["audit", "verify"]).arg(&project.audit_files()[0]).ok();
}

#[test]
fn pipes_carry_every_byte_even_to_a_slow_reader() {
    let project = Project::new();
    project.set_policy("");
    let bytes: Vec<u8> = (0..1_600_000u32).map(|n| (n % 251) as u8).collect();
    project.write(project.scratch("in"), &bytes);
    project.write("fill.py", include_str!("fill.py"));
    // The engine gives up on output two seconds after its writer has ended.
    let script = r#""$0" run -q -- sh -c 'cat; printf "\0\1err" >&2' <../in 2>../err >../out
        "$0" run -q -- python3 fill.py |
            { timeout 100 sh -c 'until [ -e written ]; do sleep 0.1; done'; sleep 4; wc -c; }"#;
    let arrived = project.program("sh").args(["-c", script]).arg(project.installed()).ok();
    assert_eq!(arrived.trim(), project.read("written"));
    assert!(arrived.trim().parse::<u64>().unwrap() < 100_000_000, "nothing held the writer back");
    let out = fs::read(project.scratch("out")).unwrap();
    assert!(out == bytes, "{} of {} bytes arrived", out.len(), bytes.len());
    assert_eq!(project.read(project.scratch("err")), "\0\u{1}err");
}

#[test]
fn a_signal_reaches_the_command_and_a_killed_runner_is_cleared_up() {
    let project = Project::new();
    project.set_policy("");
    let script = "trap 'echo caught; exit 9' INT TERM; echo ready; sleep 300 & wait";
    for signal in [Signal::INT, Signal::TERM] {
        let mut run = project.sandbox(script).start();
        run.wait_for("ready\n");
        run.signal(signal);
        run.finish().code(9).says("caught");
        assert_nothing_is_left(&project);
    }

    let mut killed = project.sandbox(script).start();
    killed.wait_for("ready\n");
    let mut beside = project.sandbox(script).start();
    beside.wait_for("ready\n");
    killed.signal(Signal::KILL);
    wait_until("the runner's end", || killed.has_ended());
    assert_eq!(project.containers().len(), 6);
    project.ringwall(["policy", "apply"]).ok();
    assert_eq!(project.containers().len(), 3);

    let wall =
        project.containers().into_iter().find(|container| container.0.ends_with("-wall")).unwrap();
    docker(["kill", &wall.0]).ok();
    beside.finish().code(125).says("wall ended");
    assert_nothing_is_left(&project);
}

#[test]
fn nothing_that_an_image_declares_runs_unconfined() {
    let project = Project::new();
    let name = format!("{}-declares", project.name());
    let source = docker(["create", "--name", &name, image::base(), "true"]).ok();
    let changes = [
        "USER root",
        "ENTRYPOINT [\"touch\", \"/workspace/entrypoint\"]",
        "CMD [\"/workspace/cmd\"]",
        "HEALTHCHECK --interval=1ms CMD touch /workspace/health",
        "ENV LD_PRELOAD=/missing.so RINGWALL_WRITABLE=/data HTTPS_PROXY=http://proxy.test OWN=kept",
        "VOLUME /data",
    ];
    let commit: Program =
        docker(["commit"]).args(changes.map(|change| format!("--change={change}")));
    commit.args([source.trim(), &name]).ok();
    docker(["rm", &name]).ok();
    project.set_policy(&format!("[sandbox]\nimage = '{name}'"));

    let script = "echo $(id -u) $OWN \"[$HTTPS_PROXY$RINGWALL_WRITABLE]\"; \
                  read -r _; touch /data/x";
    let mut running = project.ringwall(["run", "--", "sh", "-c", script]).interactive().start();
    running.wait_for("4321 kept");
    // A check would first run after the runner's own interval, so the engine is asked for it.
    let agent =
        project.containers().into_iter().find(|container| container.0.ends_with("-agent")).unwrap();
    assert_eq!(agent.inspect()["Config"]["Healthcheck"]["Test"][0], "NONE");
    let ran = running.finish().code(1);
    // The loader complains of the missing library in each dynamic program, and init is not one.
    let proven = ran.stderr.find("is proven").unwrap();
    assert!(ran.stderr.find("missing.so").unwrap() > proven, "{}", ran.stderr);
    assert_eq!(ran.stdout, "4321 kept []\n");
    assert_eq!(project.git(["status", "--porcelain"]), "?? ringwall.toml");
    assert_nothing_is_left(&project);
}

#[test]
fn root_gets_a_sandbox_that_is_not_root_and_keeps_its_checkout() {
    let project = Project::new();
    project.write_policy("");
    project.write("package.json", "{}");
    let run =
        || project.program_as_root(project.installed()).args(["run", "--yes", "--", "sh", "-c"]);
    let ran = run().arg("id -u; git log --format=%s; touch file").run().code(1);
    assert_eq!(ran.says("not writable by uid 65532").stdout, "65532\nStart\n");
    assert!(!project.dir.join("node_modules").exists());

    let sudo = run().arg("id -u; touch file").env("SUDO_UID", "4321").env("SUDO_GID", "4321");
    assert_eq!(sudo.ok(), "4321\n");
    assert_eq!(project.sh("find . ! -user 4321").ok(), "");
}

/// These proxies are not on the lab's network, so their policy must allow nothing.
#[test]
fn without_a_chosen_network_a_project_gets_its_own_and_idle_ones_are_removed() {
    let project = Project::new();
    let ringwall =
        || project.program("env").arg("--unset=RINGWALL_NETWORK").arg(project.installed());
    let networks = || {
        let filter = format!("--filter=name=ringwall-{}", project.name());
        docker(["network", "ls", "--format={{.Name}}", &filter]).ok()
    };
    ringwall()
        .args(["prove", "--network", "no-such-network"])
        .run()
        .code(2)
        .says("no network called");
    assert_nothing_is_left(&project);
    ringwall().arg("prove").ok();
    // The network is in use until the sweeper has removed the proxy.
    assert_nothing_is_left(&project);
    let first = networks();

    let namesake = project.scratch("other").join(project.name());
    project.write(namesake.join("file"), "");
    ringwall().arg("prove").dir(&namesake).ok();
    let second = networks();
    assert_eq!([first.lines().count(), second.lines().count()], [1, 1], "{first}{second}");
    assert_ne!(first, second);

    ringwall().arg("init").ok();
    project.compose(Compose::Plugin, ["run", "--rm", "-T", "agent", "true"]).ok();
    project.compose(Compose::Plugin, ["down", "--volumes"]).ok();
}
