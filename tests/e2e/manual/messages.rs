//! These tests check what Ringwall says to someone who is new to it.

use std::fs;

use ringwall_lab::{Program, Project, binary, repository};

use super::reader::shell;

fn is_in_a_program(words: &str) -> bool {
    let programs = ["ringwall", "ringwall-proxy", "ringwall-init"].map(binary);
    Program::new("grep").args(["-qF", "-e", words]).args(programs).run().code == 0
}

#[test]
fn each_message_that_troubleshooting_explains_is_in_one_of_the_programs() {
    let page = fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    let tables = page.split("\n\n").filter(|table| table.starts_with("| Ringwall says |"));
    let rows = tables.flat_map(|table| table.lines().skip(2));
    let messages = rows.map(|row| row.split('`').nth(1).unwrap());
    let pieces: Vec<_> = messages.flat_map(|message| message.split('…')).map(str::trim).collect();
    let lost: Vec<_> = pieces.iter().filter(|piece| !is_in_a_program(piece)).collect();
    assert!(!pieces.is_empty() && lost.is_empty(), "{lost:#?}");
    assert!(!is_in_a_program("the sandbox ran out of patience"));
}

#[test]
fn the_usual_first_mistakes_get_their_remedy() {
    let project = Project::new();
    let run = |line| shell(&project, line).run();
    run("ringwall run claude").code(125).says("no unit").says("`ringwall run -- claude`");
    run("ringwall run 7").code(125).says("no unit").never_says("taken for a unit");

    run("ringwall unit new Search; ringwall unit approve 1").code(0).says("has only headings");
    let written = "ringwall unit new Sort; echo 'By date.' >> changes/0002-sort/spec.md";
    run(written).code(0);
    run("ringwall unit approve 2").code(0).never_says("has only headings");

    // The warning comes before the start, which then finds no engine.
    project.set_policy("network.presets = ['claude']");
    let claude = || shell(&project, "DOCKER_HOST=unix://$PWD/none.sock ringwall run -- claude");
    claude().run().code(125).says("Run `ringwall login claude`");
    claude().env("ANTHROPIC_API_KEY", "made-up").run().code(125).never_says("ringwall login");
}

#[test]
fn programs_report_refusals_as_troubleshooting_says() {
    let project = Project::new();
    project.hosts.https(&["a.test"]);
    let policy =
        "network.allow = ['a.test']\nnetwork.rule = [{ host = 'down.test', optional = true }]";
    project.set_policy(policy);
    let tried = [
        ("curl -sS https://b.test/", "Could not resolve host"),
        ("curl -sS https://a.test:8443/", "tlsv1 alert access denied"),
        ("curl -sS https://down.test/", "tlsv1 alert internal error"),
        ("curl -sS http://a.test/", "Ringwall refused"),
        ("ssh a.test", "Connection reset"),
        ("touch /usr/file", "Read-only file system"),
        ("apt-get install --no-download make", "are you root?"),
    ];
    let script: Vec<_> =
        tried.iter().map(|attempt| format!("{} 2>&1 || true", attempt.0)).collect();
    let said = project.sandbox(&script.join("; echo ----; ")).ok();
    let page = fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    for ((command, words), said) in tried.iter().zip(said.split("----")) {
        assert!(
            said.contains(words) && page.contains(&format!("\"{words}\"")),
            "{command}: {said}"
        );
    }
}
