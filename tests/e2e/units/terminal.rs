use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread;

use ringwall_lab::{Project, wait_for, wait_until};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

use super::{assert_tidy, git, project};

/// A `Terminal` runs `ringwall` in a pseudo-terminal that controls it, as a person's shell would.
struct Terminal {
    keyboard: File,
    device: OwnedFd,
    screen: Arc<Mutex<String>>,
    modes_before: String,
    child: Child,
}

impl Terminal {
    fn start(project: &Project, line: &str) -> Terminal {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty());
        let device = device.unwrap();
        resize(&device, 24, 80);
        let modes_before = modes(&device);

        let program = project.program("setsid").arg("--ctty").arg(project.installed());
        let program = program.env("TERM", "xterm-256color").env("COLORTERM", "truecolor");
        let end = || device.try_clone().unwrap();
        let mut command = program.args(line.split(' ')).into_command();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();

        let (keyboard, screen) = (File::from(master), Arc::new(Mutex::new(String::new())));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&buffer[..length]));
            }
        });
        Terminal { keyboard, device, screen, modes_before, child }
    }

    fn types(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        wait_until(text, || self.screen.lock().unwrap().contains(text));
    }

    /// Gives the exit code, and checks that the terminal is as it was.
    #[track_caller]
    fn ends(&mut self) -> Option<i32> {
        let status = wait_for("the end", || self.child.try_wait().unwrap());
        assert_eq!(modes(&self.device), self.modes_before);
        status.code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if thread::panicking() {
            eprintln!("--- the terminal showed:\n{}", self.screen.lock().unwrap());
        }
    }
}

fn resize(device: &OwnedFd, ws_row: u16, ws_col: u16) {
    tcsetwinsize(device, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

fn modes(device: &OwnedFd) -> String {
    format!("{:?}", tcgetattr(device).unwrap())
}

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
    assert_ne!(modes(&first.device), first.modes_before);
    first.types("printf '\\033[31m%s %s\\a' $TERM $COLORTERM\r");
    first.shows("\x1b[31mxterm-256color truecolor\x07");
    first.types(&await_size(24, 80));
    first.shows("size-24");
    first.types(&await_size(50, 132));
    first.shows("awaiting-50");
    resize(&first.device, 50, 132);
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
    resize(&second.device, 33, 99);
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
    wait_until("raw mode", || modes(&terminal.device) != terminal.modes_before);
    kill_process(Pid::from_child(&terminal.child), Signal::TERM).unwrap();
    assert!(terminal.ends().is_some_and(|code| code != 0));
    assert!(git(&project, "branch --show-current").starts_with("work-"));
    assert_tidy(&project);
}
