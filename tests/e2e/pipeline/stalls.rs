//! A git or SQLite call that blocks holds up only the step or the run that made it.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use ringwall_lab::{Project, wait_for, wait_until};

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
    let project = Project::on_stand_in();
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
    let project = Project::on_stand_in();
    set_agent(&project, "pipeline.steps = ['implement']", AGENT);
    add_units(&project, &["one", "two"]);

    // The first run makes this call before its first step.
    let pin = "update-ref refs/ringwall/runs/r1";
    hold_git_until(&project, "work 1 2 --parallel 2", pin, "r2 0002-two  done.");
}

/// The runner itself carries a `host:` service, so a request for it shows that the runner goes on.
#[test]
fn a_step_that_waits_for_sqlite_does_not_stall_the_sandbox_beside_it() {
    let project = Project::new();
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    service.set_nonblocking(true).unwrap();
    let port = service.local_addr().unwrap().port();
    let policy = format!(
        "pipeline.steps = ['implement']
        service = [{{ name = 'test', port = 80, to = 'host:{port}' }}]"
    );
    let agent = "curl -sS http://test/$name
        [ $name = one ] || curl -sS http://test/again
        put answer 42; end";
    set_agent(&project, &policy, agent);
    add_units(&project, &["one", "two"]);
    let work = ringwall(&project, "work 1 2 --parallel 2").env("TOKIO_WORKER_THREADS", "1").start();
    let next_request = || {
        let (mut stream, _) = wait_for("an agent's request", || service.accept().ok());
        let mut head = [0; 4096];
        let length = stream.read(&mut head).unwrap();
        (String::from_utf8_lossy(&head[..length]).into_owned(), stream)
    };
    let answer = |mut stream: TcpStream| write!(stream, "HTTP/1.0 200 OK\r\n\r\n").unwrap();
    let mut waiting = [next_request(), next_request()];
    waiting.sort_by_key(|(head, _)| head.starts_with("GET /two"));
    let [(_, of_one), (_, of_two)] = waiting;

    let log = project.home.join(".local/state/ringwall/runs/events.db");
    let log = rusqlite::Connection::open(log).unwrap();
    log.execute_batch("BEGIN IMMEDIATE").unwrap();
    answer(of_one);
    // SQLite waits for a lock by sleeping, and the kernel names what each thread waits in.
    wait_until("the first step to wait for the log", || {
        let threads = fs::read_dir(format!("/proc/{}/task", work.id())).unwrap().flatten();
        let mut waits = threads.flat_map(|thread| fs::read_to_string(thread.path().join("wchan")));
        waits.any(|wait| wait.contains("nanosleep"))
    });
    answer(of_two);
    let (head, again) = next_request();
    assert!(head.starts_with("GET /again"), "{head}");

    drop(log);
    answer(again);
    work.finish().code(0);
}
