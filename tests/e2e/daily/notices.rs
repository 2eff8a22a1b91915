//! These tests check that the user hears of a refusal or a held connection while the command runs.

use ringwall_lab::Terminal;

use super::project;

#[test]
fn a_refusal_is_a_line_under_plain_output_and_changes_no_drawn_screen() {
    let project = project("");
    let script = r"curl -s https://plain.test/; read -r _
        printf '\033[?1049h\033[H\033[2Jtop\033[3;5Hmiddle'; curl -s https://drawn.test/; read -r _";
    let mut terminal = Terminal::of_size(
        &project,
        (5, 60),
        &["run", "--branch", "work", "--", "sh", "-c", script],
    );
    terminal
        .shows("\nringwall: refused plain.test; to open it, run `ringwall allow plain.test`\r\n");
    terminal.types("\r");
    terminal.shows("\x1b]2;ringwall: refused drawn.test");
    assert_eq!(terminal.screen(), "top\n\n    middle\n\n\n");
    terminal.types("\r");
    assert_eq!(terminal.ends(), Some(0));
}

#[test]
fn a_connection_that_is_held_while_nobody_is_attached_is_told_to_whoever_attaches() {
    let project = project("network = { mode = 'ask', ask_timeout = '20m' }");
    project.ringwall(["run", "--detach", "--", "curl", "-s", "https://held.test/"]).ok();
    let mut terminal = Terminal::start(&project, "attach");
    terminal.shows("held.test");
    terminal.shows("waits for your answer");
    project.ringwall(["stop"]).ok();
    assert!(terminal.ends().is_some_and(|code| code != 0));
}
