use std::time::{Duration, Instant};
use std::{fs, thread};

use ringwall_lab::{EngineRelay, PATIENCE, Program, Project, wait_until};
use rustix::process::Signal;

use super::{assert_tidy, git, project, ringwall, run, status};

const KILLED: i32 = 137;

/// Has the runner killed when it calls git with `words`. That git then runs on, an orphan.
fn killed_at(project: &Project, words: &str, runner: Program) {
    let git = format!(
        "#!/bin/sh\ncase \"$*\" in *'{words}'*) kill -9 $PPID ;; esac\nexec /usr/bin/git \"$@\"\n"
    );
    project.write(project.scratch("path/git"), git);
    let path = format!("{}:/usr/bin:/bin", project.scratch("path").display());
    runner.env("PATH", path).run().code(KILLED);
}

#[test]
fn a_runner_killed_while_cloning_starting_or_running_loses_nothing_and_leaves_nothing() {
    let project = project("");
    let script = "read _; if [ -e draft ]; then git add draft; git commit -qm Finish
        else commit a; echo unsaved >draft; echo working; sleep 600; fi";
    let same = || run(&project, "--branch work", script).input("\n");

    killed_at(&project, "read-tree --reset", same());
    let starting = same().interactive().start();
    wait_until("a volume", || !project.volumes().is_empty());
    starting.signal(Signal::KILL);
    starting.finish().code(KILLED);

    let mut running = same().start();
    running.wait_for("working");
    running.signal(Signal::KILL);
    running.finish().code(KILLED);
    assert_eq!(status(&project)["sandboxes"][0]["abandoned"], true);

    same().run().code(0).says("Resuming").says("Landed 2 commits");
    assert_eq!(git(&project, "show work:a work:draft"), "agent\nunsaved");
    assert_tidy(&project);
}

#[test]
fn a_runner_killed_while_landing_loses_nothing_and_leaves_nothing() {
    let project = project("");
    let same = || run(&project, "--branch main", "commit \"file$(git rev-list --count HEAD)\"");
    killed_at(&project, "index-pack --stdin --fix-thin", same());
    killed_at(&project, "merge --ff-only", same());
    same().ok();
    assert_eq!(git(&project, "log -3 --format=%s"), "Add file4\nAdd file3\nAdd file2");
    assert_eq!(git(&project, "status --porcelain"), "");
    git(&project, "fsck --strict");
    assert_tidy(&project);
}

#[test]
fn a_clone_whose_deletion_was_cut_short_is_not_resumed() {
    let project = project("");
    let script = "test ! -e .git/many; git diff --exit-code HEAD
        if [ ! -e a ]; then commit a; mkdir .git/many; cd .git/many; seq 30000 | xargs touch; fi";
    let running = run(&project, "--branch work", script).start();
    let (trash, start) = (project.state().join("trash"), Instant::now());
    let bins = || fs::read_dir(&trash).into_iter().flatten().flatten();
    while !bins().any(|bin| bin.path().join(".git").exists()) {
        assert!(start.elapsed() < PATIENCE, "no deletion was seen");
        thread::sleep(Duration::from_millis(1));
    }
    running.finish().code(0);
    let sweeper = format!("ringwall sweep {}$", project.dir.display());
    let found = project.program("pgrep").args(["--full", &sweeper]).run().stdout;
    project.sh(&format!("kill -9 {found}")).run();

    run(&project, "--branch work", script).run().code(0).never_says("Resuming");
    assert_eq!(git(&project, "show work:a"), "agent");
    assert_tidy(&project);
}

#[test]
fn a_command_ends_with_its_sandbox_stopped_and_does_not_wait_for_the_removal() {
    let project = project("");
    let engine = EngineRelay::start(&project);
    engine.refuse(Some("DELETE /"));
    let command = ringwall(&project, "run -- sh -c").arg("sleep 600 > /dev/null 2>&1 & echo ran");
    command.env("DOCKER_HOST", &engine.address).run().code(0).says("ran");
    let left = project.containers();
    assert_eq!(left.len(), 3);
    assert!(left.iter().all(|container| container.inspect()["State"]["Running"] == false));

    ringwall(&project, "run -- true").ok();
    assert_tidy(&project);
}

#[test]
fn nothing_is_started_landed_or_deleted_while_the_engine_cannot_say_what_runs() {
    let project = project("");
    let engine = EngineRelay::start(&project);
    let through = |program: Program| program.env("DOCKER_HOST", &engine.address);

    let script = "commit a; echo working; read _";
    let mut running = through(run(&project, "--branch work", script)).interactive().start();
    running.wait_for("working");
    engine.refuse(Some("/containers/json"));
    running.send("\n");
    running.finish().code(125);
    through(run(&project, "--branch work", "echo started")).run().code(125).never_says("started\n");
    through(ringwall(&project, "land")).run().code(4);
    through(ringwall(&project, "clean --force")).run().code(4);
    assert_eq!(git(&project, "rev-parse work"), git(&project, "rev-parse main"));

    engine.refuse(None);
    through(ringwall(&project, "land")).run().code(0).says("Landed 1 commit");
    assert_tidy(&project);
}
