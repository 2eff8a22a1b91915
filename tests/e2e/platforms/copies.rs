//! These tests have Ringwall treat the lab's engine as one in a virtual machine, and so copy its own files
//! to volumes.

use std::ffi::OsStr;
use std::fs;

use ringwall_lab::{Container, EngineRelay, Program, Project, docker, repository, wait_until};
use rustix::process::Signal;

use super::{PATHS, all_pass, saved_images};

pub(crate) const COPYING: (&str, &str) = ("RINGWALL_SHARES", "copy");

const COMMIT: &str = "echo one > one; git add one; git commit --quiet --message One";

fn ringwall(project: &Project, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
    project.ringwall(arguments).envs([COPYING])
}

fn on_branch(project: &Project, branch: &str, script: &str) -> Program {
    ringwall(project, ["run", "--branch", branch, "--", "sh", "-ec", script])
}

fn project() -> Project {
    let project = Project::new();
    project.set_policy("");
    project.commit("Add a policy");
    project
}

#[test]
fn with_copies_the_main_paths_work() {
    let project = Project::new();
    saved_images();
    project.write(project.scratch("paths"), fs::read(repository().join(PATHS)).unwrap());
    let path = format!(
        "{}:/usr/local/bin:/usr/bin:/bin",
        project.installed().with_file_name("").display()
    );
    let script = project.program(project.scratch("paths")).env("PATH", path).envs([COPYING]);
    all_pass(
        script.arg("docker"),
        &["doctor", "in_place", "unit", "compose", "running", "services"],
    );
}

#[test]
fn no_folder_of_this_machine_is_mounted_and_a_killed_runners_work_and_log_come_back() {
    let project = project();
    let script =
        format!("{COMMIT}; echo two > two; curl -s https://late.test/ || echo ready; sleep 600");
    let mut running = on_branch(&project, "topic", &script).start();
    running.wait_for("ready");
    let containers: Vec<_> = project.containers().iter().map(Container::inspect).collect();
    let mounts = containers.iter().flat_map(|container| container["Mounts"].as_array().unwrap());
    let sources: Vec<_> = mounts.map(|mount| mount["Source"].as_str().unwrap()).collect();
    assert!(
        sources.len() > 8 && sources.iter().all(|source| source.contains("/volumes/")),
        "{sources:?}"
    );
    running.signal(Signal::KILL);
    running.finish();

    // Other tests need the appliance's image, so its loss is only feigned.
    let manifests = "~/.local/state/ringwall/transfers/*/manifest.json";
    let prune = r#"s/"image":"[^"]*"/"image":"ringwall-lab:pruned"/"#;
    project.sh(&format!("sed -i '{prune}' {manifests} && grep pruned {manifests}")).ok();
    ringwall(&project, ["land", "topic"]).ok();
    assert_eq!(project.git(["show", "topic:one"]), "one");
    assert_eq!(on_branch(&project, "topic", "cat two; rm two").ok(), "two\n");
    ringwall(&project, ["audit", "--all", "--denied"]).run().code(0).says("late.test");
    ringwall(&project, ["audit", "verify"]).run().code(0).says("ends at the kept head");
    assert!(project.engine_is_clear());
}

/// No traffic may go to such an address, so this reads what the proxy was told.
#[test]
fn an_engine_with_another_kernel_gets_copies_and_a_proxy_that_is_told_the_hosts_addresses() {
    let project = project();
    let told = |personality: &str| {
        let runner = project.program("setarch").arg(personality).arg(project.installed());
        let run = runner.args(["run", "--", "sh", "-c", "echo ready; head -n 1"]);
        let mut running = run.interactive().start();
        running.wait_for("ready");
        let arguments = |container: &Container| container.inspect()["Args"].to_string();
        let all: String = project.containers().iter().map(arguments).collect();
        running.send("\n");
        running.finish().code(0);
        [r#""--never","192.168.65.254""#, r#""ferry""#].map(|word| all.contains(word))
    };
    assert_eq!(told("--addr-no-randomize"), [false, false]);
    // With this, the runner sees another version of the kernel than the engine does.
    assert_eq!(told("--uname-2.6"), [true, true]);
}

#[test]
fn what_comes_back_follows_no_link_and_reaches_no_other_branch() {
    let project = project();
    let private = project.scratch("private");
    project.write(private.join("mine"), "mine");
    let link =
        format!("ln -s {0} way; ln -s {0}/mine last; echo secret > ~/note", private.display());
    on_branch(&project, "topic", &link).ok();
    let replace = "rm way last; mkdir way; echo theirs | tee way/mine > last; chmod 0 last way";
    on_branch(&project, "topic", replace).ok();
    assert_eq!(project.read(private.join("mine")), "mine");
    assert_eq!(
        on_branch(&project, "topic", "cat way/mine last ~/note").ok(),
        "theirs\ntheirs\nsecret\n"
    );
    on_branch(&project, "other", "test ! -e way && test ! -e ~/note").ok();
}

#[test]
fn a_cut_connection_loses_no_file_and_a_lost_volume_is_named() {
    let project = project();
    let engine = EngineRelay::start(&project);
    // This name is in the request with which the ferry takes the clone. A container may be starting just
    // then, and a cut of that request would end the sandbox.
    engine.cut_one_at("ringwall.toml");
    on_branch(&project, "topic", COMMIT).env("DOCKER_HOST", &engine.address).ok();
    assert_eq!((engine.cuts(), project.git(["show", "topic:one"])), (1, "one".into()));
    assert!(project.engine_is_clear());

    let mut running = on_branch(&project, "lost", "echo ready; sleep 600").start();
    running.wait_for("ready");
    running.signal(Signal::KILL);
    running.finish();
    wait_until("the sandbox to be removed by hand", || {
        docker(["rm", "--force"]).args(project.containers().iter().map(|found| &found.0)).run();
        let files = project.volumes().into_iter().filter(|name| name.ends_with("-files"));
        docker(["volume", "rm"]).args(files).run().code == 0
    });
    // Under another address, the engine that lacks the volume may be another engine.
    let elsewhere = on_branch(&project, "lost", "true").env("DOCKER_HOST", &engine.address);
    elsewhere.run().code(125).says("changes are still in the engine at");
    on_branch(&project, "lost", "true").run().code(0).says("is gone, and with it what was new");
}
