//! These tests leave a sandbox, and come back to it.

use ringwall_lab::{Program, Project, Terminal, wait_until};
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

/// A tmux server of the project's user. It shares no code with the runner's idea of a terminal.
struct Tmux<'a>(&'a Project);

impl Tmux<'_> {
    fn command(&self, arguments: &[&str]) -> Program {
        let tmux = self.0.program("tmux").env("SHELL", "/bin/sh").arg("-uS");
        tmux.arg(self.0.scratch("tmux")).args(arguments)
    }

    fn open(&self, name: &str, command: &str) {
        self.command(&["new-session", "-d", "-x", "40", "-y", "10", "-s", name, command]).ok();
    }

    /// Gives the history and the screen with their colours, and then the cursor and the modes.
    fn shown(&self, name: &str) -> String {
        let state = "#{cursor_x} #{cursor_y} #{cursor_flag} #{alternate_on} #{keypad_cursor_flag} \
            #{scroll_region_upper} #{scroll_region_lower}";
        let shown = ["capture-pane", "-epS-", "-t", name, ";", "display", "-p", "-t", name, state];
        self.command(&shown).ok().trim_start().to_owned()
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.command(&["kill-server"]).run();
    }
}

#[test]
fn tmux_shows_the_same_after_attaching_as_if_it_had_run_the_command() {
    let project = project("");
    let script = r"seq 20; printf '\033[1;31mred\033[m \033[38;5;200;48;2;1;2;3m界界\033[m\n'
        printf '─%.0s' $(seq 40); printf '\n> typed\033[3D'; read -r _
        printf '\033[?1049h\033[?1h\033[?25l\033[3;8r\033[5;9H\033[7;94mmenu\033[m'; read -r _";
    project.write("draw", script);
    project.ringwall(["run", "--detach", "--quiet", "--", "sh", "draw"]).ok();
    let tmux = Tmux(&project);
    tmux.open("direct", "sh draw");
    let attach = format!("{} attach", project.installed().display());
    let shows_the_same = |name: &str, last: &str| {
        let mut before = (String::new(), String::new());
        wait_until(&format!("{last} in the {name} terminal"), || {
            let shown = (tmux.shown("direct"), tmux.shown(name));
            if shown != before {
                eprintln!("Run directly:\n{}Attached:\n{}", shown.0, shown.1);
                before = shown;
            }
            before.0.contains(last) && before.0 == before.1
        });
    };
    let press_enter = |name| tmux.command(&["send-keys", "-t", name, "Enter"]).ok();

    wait_until("the question", || detached(&project)["state"] == "waiting");
    tmux.open("first", &attach);
    shows_the_same("first", "typed");
    press_enter("direct");
    press_enter("first");
    shows_the_same("first", "menu");
    tmux.open("second", &attach);
    shows_the_same("second", "menu");
    press_enter("second");
    wait_until("the end", || detached(&project).is_null());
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
