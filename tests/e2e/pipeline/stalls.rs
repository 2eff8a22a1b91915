//! A git call that blocks holds up only the step or the run that made it.

use std::fs;

use ringwall_lab::{Project, wait_until};

use super::{add_units, changed, ringwall, set_agent};

const AGENT: &str = "case $RINGWALL_ROLE in tester) put tests/answer 42 ;; *) put answer 42 ;; esac
    end";

/// Runs `ringwall` with one worker thread, and holds its first git call that has `arguments`. The
/// call goes on only after Ringwall has said `progress`, so a Ringwall that stalls never ends.
fn hold_git_until(project: &Project, line: &str, arguments: &str, progress: &str) {
    let wrapper = project.scratch("wrapper/git");
    let script = format!(
        r#"#!/bin/sh
        here=$(dirname "$0")
        case "$*" in *'{arguments}'*)
            if mkdir "$here/was-called" 2>/dev/null; then
                mkdir "$here/held"
                while [ -d "$here/held" ]; do sleep 0.1; done
            fi ;;
        esac
        PATH=${{PATH#*:}} exec git "$@""#
    );
    project.write(&wrapper, script);
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", project.scratch("wrapper").display());
    let command = ringwall(project, line).env("PATH", path).env("TOKIO_WORKER_THREADS", "1");
    let mut running = command.start();

    let held = project.scratch("wrapper/held");
    wait_until("the git call to be held", || held.exists());
    running.wait_for(progress);
    fs::remove_dir(held).unwrap();
    running.finish().code(0);
}

#[test]
fn a_step_that_waits_for_git_does_not_stall_the_step_beside_it() {
    let project = Project::new();
    set_agent(&project, "pipeline.steps = ['implement', 'test']", AGENT);
    add_units(&project, &["answer"]);

    // This call fills the clone of whichever step gets there first.
    hold_git_until(&project, "work 1", "read-tree --reset", ": passed.");

    let branch = super::receipt(&project, "r1")["branch"].clone();
    let files = changed(&project, super::text(&branch));
    assert_eq!(files.trim(), "answer changes/0001-answer/record.md tests/answer");
}

#[test]
fn a_run_that_waits_for_git_does_not_stall_the_run_beside_it() {
    let project = Project::new();
    set_agent(&project, "pipeline.steps = ['implement']", AGENT);
    add_units(&project, &["one", "two"]);

    // The first run makes this call before its first step.
    let pin = "update-ref refs/ringwall/runs/r1";
    hold_git_until(&project, "work 1 2 --parallel 2", pin, "r2 0002-two  done.");
}
