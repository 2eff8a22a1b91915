//! These tests change the user's checkout while a sandbox runs.

use std::fs;

use ringwall_lab::Project;
use rustix::process::Signal;

use super::{assert_tidy, git, project, project_on_stand_in, ringwall, run, status};

/// Checks out a branch `work`, which ends in a commit that adds `mine`.
fn on_work(project: Project) -> Project {
    git(&project, "switch --quiet --create work");
    project.write("mine", "first\n");
    project.commit("Mine");
    project
}

/// The agent commits `file`, the user runs `script`, and then the sandbox ends. Gives the command
/// that was printed for the commits, which must be waiting.
fn waits_after(project: &Project, file: &str, script: &str) -> String {
    let agent = format!("commit {file}; echo working; read _");
    let mut running = run(project, "--branch work", &agent).interactive().start();
    running.wait_for("working");
    project.sh(script).ok();
    let before = git(project, "rev-parse work");
    running.send("\n");
    let ended = running.finish().code(0);
    assert_eq!(git(project, "rev-parse work"), before);
    let printed = ended.stderr.split_once("To merge: ").expect("the commits wait").1;
    printed.lines().next().unwrap().to_owned()
}

#[test]
fn commits_wait_for_a_rebase_and_bring_back_nothing_that_the_user_dropped_or_amended() {
    let project = on_work(project_on_stand_in(""));
    let subjects = || git(&project, "log --format=%s main..work");

    let rebase = "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase --quiet -i main";
    let command = waits_after(&project, "a", rebase);
    project.sh("git commit -q --amend -m Reworded; git rebase --continue").ok();
    project.sh(&command).ok();
    assert_eq!(subjects(), "Add a\nReworded");

    let command = waits_after(&project, "b", "git reset --quiet --hard HEAD~");
    project.sh(&command).ok();
    assert_eq!(subjects(), "Add b\nReworded");

    let command =
        waits_after(&project, "c", "git rm -q b; git commit -q --amend --allow-empty -m No");
    project.sh(&command).ok();
    assert_eq!(subjects(), "Add c\nNo\nReworded");
    assert_eq!(status(&project)["parked"], serde_json::json!([]));
    assert_tidy(&project);
}

#[test]
fn work_is_found_when_the_project_s_folder_is_renamed() {
    let project = on_work(project(""));
    let (second, third) = (project.scratch("second"), project.scratch("third"));
    let script = "commit a; echo working; read _";
    let mut running = run(&project, "--branch work", script).interactive().start();
    running.wait_for("working");
    fs::rename(&project.dir, &second).unwrap();
    running.send("\n");
    running.finish().code(0).says("Landed 1 commit");
    assert_eq!(project.read(second.join("a")), "agent\n");

    let script = "commit b; echo working; read _";
    let mut running =
        run(&project, "--yes --branch work", script).dir(&second).interactive().start();
    running.wait_for("working");
    running.signal(Signal::KILL);
    running.finish().code(137);
    fs::rename(&second, &third).unwrap();
    let there = |line: &str| ringwall(&project, line).dir(&third).run();
    let claim = format!("claim {}", second.display());
    there("status").code(0).says(&format!("`ringwall {claim}`"));
    there(&format!("claim {}", third.display())).code(2).says("still a checkout");
    there(&claim).code(0);
    fs::rename(&third, &project.dir).unwrap();
    ringwall(&project, &format!("claim {}", third.display())).run().code(0);
    ringwall(&project, "land").run().code(0).says("Landed 1 commit");
    assert_eq!(project.read("b"), "agent\n");
    ringwall(&project, "status").run().code(0).never_says("claim");
    assert!(project.containers().is_empty());
}
