//! These tests leave a sandbox, and come back to it.

use ringwall_lab::{Project, Terminal, wait_until};
use serde_json::Value;

use super::project;

fn detached(project: &Project) -> Value {
    project.ringwall(["status", "--json"]).run().code(0).json()["detached"][0].clone()
}

#[test]
fn a_task_outlives_its_terminals_is_shown_at_another_size_and_lands_at_its_end() {
    let project = project("");
    let attach = |size| Terminal::of_size(&project, size, &["attach"]);
    let task = "echo begun; until [ -e /tmp/go ]; do sleep 0.1; done
        git commit --quiet --allow-empty --message Task; echo finished
        printf 'More? '; read -r answer; echo \"$answer at $(stty size)\"; read -r _; exit 7";
    let run = ["run", "--detach", "--branch", "work", "--", "sh", "-ec", task];
    let mut start = Terminal::of_size(&project, (24, 80), &run);
    assert_eq!(start.ends(), Some(0));
    start.hang_up();
    let first = attach((24, 80));
    first.shows("begun");
    first.hang_up();

    assert_eq!(detached(&project)["state"], "running");
    project.ringwall(["connect", "--", "touch", "/tmp/go"]).ok();
    wait_until("the question", || detached(&project)["state"] == "waiting");
    project.ringwall(["status"]).run().says("waits for input");

    let mut second = attach((40, 132));
    wait_until("the screen", || second.screen().contains("begun\nfinished\nMore?\n"));
    second.types("no\r");
    second.shows("no at 40 132");
    second.types("\x1c");
    assert_eq!(second.ends(), Some(0));

    let mut third = attach((10, 40));
    third.shows("no at 40 132");
    third.types("\r");
    assert_eq!(third.ends(), Some(7));
    third.shows("Landed 1 commit on work.");
    assert_eq!(project.git(["log", "-1", "--format=%s", "work"]), "Task");
    assert!(detached(&project).is_null() && project.engine_is_clear());
}

#[test]
fn commits_land_with_nobody_attached_and_a_failed_start_is_told_at_once() {
    let project = project("");
    let task = "git commit --quiet --allow-empty --message Task; printf '\\033[1mlast words'";
    let id =
        project.ringwall(["run", "--detach", "--branch", "work", "--", "sh", "-ec", task]).ok();
    wait_until("the end", || detached(&project)["state"] == "ended");
    assert_eq!(project.git(["log", "-1", "--format=%s", "work"]), "Task");
    project
        .ringwall(["attach", id.trim()])
        .run()
        .code(0)
        .says("last words")
        .says("Landed")
        .never_says("\x1b");
    project.ringwall(["attach"]).run().code(125);

    project.set_policy("sandbox.setup = 'echo broken; false'");
    project.ringwall(["run", "--detach", "--", "true"]).run().code(125).says("broken");
    assert!(detached(&project).is_null());
}
