//! A [`Terminal`] runs `ringwall` in a pseudo-terminal that controls it, as a person's shell would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

use crate::{Project, wait_for, wait_until};

/// The reader looks this often whether the terminal has been closed.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Terminal {
    /// Once this is dropped, the kernel hangs the terminal up.
    keyboard: Option<Arc<File>>,
    device: OwnedFd,
    output: Arc<Mutex<Vec<u8>>>,
    modes_before: String,
    child: Child,
}

impl Terminal {
    /// Runs `ringwall` with the words of `line`, at 24 rows and 80 columns.
    pub fn start(project: &Project, line: &str) -> Terminal {
        Terminal::of_size(project, (24, 80), &Vec::from_iter(line.split(' ')))
    }

    pub fn of_size(project: &Project, (rows, columns): (u16, u16), arguments: &[&str]) -> Terminal {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty());
        let device = device.unwrap();
        resize(&device, rows, columns);
        let modes_before = modes(&device);

        let program = project.program("setsid").arg("--ctty").arg(project.installed());
        let program = program.env("TERM", "xterm-256color").env("COLORTERM", "truecolor");
        let end = || device.try_clone().unwrap();
        let mut command = program.args(arguments).into_command();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();

        let (keyboard, output) = (Arc::new(File::from(master)), Arc::new(Mutex::new(Vec::new())));
        let (master, shown) = (Arc::downgrade(&keyboard), output.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Some(master) = master.upgrade() {
                if poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&PAUSE)) == Ok(1) {
                    let Ok(length @ 1..) = (&*master).read(&mut buffer) else { return };
                    shown.lock().unwrap().extend(&buffer[..length]);
                }
            }
        });
        Terminal { keyboard: Some(keyboard), device, output, modes_before, child }
    }

    pub fn types(&mut self, keys: &str) {
        self.keyboard.as_deref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Gives all that has been written to the terminal.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    /// Gives the text that a terminal of the present size would show after that.
    pub fn screen(&self) -> String {
        let size = rustix::termios::tcgetwinsize(&self.device).unwrap();
        let mut terminal = avt::Terminal::new(size.ws_col.into(), size.ws_row.into()).unwrap();
        terminal.feed(&*self.output());
        terminal.screen().visible_rows().map(|row| format!("{}\n", row.text().trim_end())).collect()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        wait_until(text, || self.output().contains(text));
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        resize(&self.device, rows, columns);
    }

    pub fn has_other_modes(&self) -> bool {
        modes(&self.device) != self.modes_before
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes the terminal, as when its window is killed, and waits for its program to end.
    #[track_caller]
    pub fn hang_up(mut self) {
        self.keyboard = None;
        wait_for("the end", || self.child.try_wait().unwrap());
    }

    /// Gives the exit code, and checks that the terminal is as it was.
    #[track_caller]
    pub fn ends(&mut self) -> Option<i32> {
        let status = wait_for("the end", || self.child.try_wait().unwrap());
        assert_eq!(modes(&self.device), self.modes_before);
        status.code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if thread::panicking() {
            eprintln!("--- the terminal showed:\n{}", self.output());
        }
    }
}

fn resize(device: &OwnedFd, ws_row: u16, ws_col: u16) {
    tcsetwinsize(device, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

fn modes(device: &OwnedFd) -> String {
    format!("{:?}", tcgetattr(device).unwrap())
}
