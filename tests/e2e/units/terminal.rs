use ringwall_lab::{Terminal, wait_until};
use rustix::process::Signal;

use super::{assert_tidy, git, project};

/// Gives a command that prints `awaiting-ROWS`, and then `size-ROWS` once the terminal has that
/// size. The command itself, which the terminal echoes, has neither text.
///
/// Resize only while this command runs. At each prompt, bash reads the size and writes it back,
/// which undoes a resize that comes in between.
fn await_size(rows: u16, columns: u16) -> String {
    format!(
        "echo awaiting-$(({rows})); \
         for _ in $(seq 900); do [ \"$(stty size)\" = '{rows} {columns}' ] && \
         echo size-$(({rows})) && break; sleep 0.1; done\r"
    )
}

#[test]
fn a_shell_has_colours_the_bell_resizes_and_ctrl_c_and_the_terminal_is_restored() {
    let project = project("");
    let mut first = Terminal::start(&project, "run --branch work");
    first.shows("$ ");
    assert!(first.has_other_modes());
    first.types("printf '\\033[31m%s %s\\a' $TERM $COLORTERM\r");
    first.shows("\x1b[31mxterm-256color truecolor\x07");
    first.types(&await_size(24, 80));
    first.shows("size-24");
    first.types(&await_size(50, 132));
    first.shows("awaiting-50");
    first.resize(50, 132);
    first.shows("size-50");
    first.types("sh -c 'echo wait-$((1)); exec sleep 600'\r");
    first.shows("wait-1");
    first.types("\x03");
    first.shows("^C");
    first.types("echo code-$?\r");
    first.shows("code-130");

    let mut second = Terminal::start(&project, "connect");
    second.shows("$ ");
    second.types(&await_size(33, 99));
    second.shows("awaiting-33");
    second.resize(33, 99);
    second.shows("size-33");
    second.types("git commit --quiet --allow-empty --message Typed; exit 4\r");
    assert_eq!(second.ends(), Some(4));

    first.types("exit 5\r");
    assert_eq!(first.ends(), Some(5));
    first.shows("Landed 1 commit on work.\r\n");
    assert_tidy(&project);
}

#[test]
fn in_place_on_the_default_branch_a_new_one_is_offered_and_a_signal_restores_the_terminal() {
    let project = project("");
    let mut terminal = Terminal::start(&project, "run --in-place -- cat");
    terminal.shows("You are on main.");
    terminal.types("y\r");
    wait_until("raw mode", || terminal.has_other_modes());
    terminal.signal(Signal::TERM);
    assert!(terminal.ends().is_some_and(|code| code != 0));
    assert!(git(&project, "branch --show-current").starts_with("work-"));
    assert_tidy(&project);
}
