//! These tests run the runner on a real engine.

mod compose_reading;
mod in_place;
mod policy;
mod run;
mod services;

use ringwall_lab::{Project, Running};

/// A `Shell` stays open in a sandbox while a test changes things around it.
pub(crate) struct Shell {
    running: Running,
    asked: usize,
}

impl Shell {
    pub(crate) fn start(project: &Project) -> Shell {
        let running = project.ringwall(["run", "-q", "--", "sh"]).interactive().start();
        let mut shell = Shell { running, asked: 0 };
        shell.ask("true");
        shell
    }

    /// Runs one line, and gives all that it printed.
    #[track_caller]
    pub(crate) fn ask(&mut self, line: &str) -> String {
        self.begin(line);
        self.answer()
    }

    fn begin(&mut self, line: &str) {
        self.asked += 1;
        self.running.send(&format!("echo '<{0}'; {{ {line}; }} 2>&1; echo '{0}>'\n", self.asked));
    }

    #[track_caller]
    fn answer(&mut self) -> String {
        let (start, end) = (format!("<{}\n", self.asked), format!("{}>\n", self.asked));
        self.running.wait_for(&end);
        let printed = self.running.stdout();
        printed.split_once(&start).unwrap().1.split_once(&end).unwrap().0.trim().to_owned()
    }

    fn reaches(&mut self, host: &str) -> bool {
        self.ask(&format!("curl -sS https://{host}/")) == format!("hello from {host}")
    }

    pub(crate) fn end(mut self) {
        self.running.send("exit 0\n");
        self.running.finish().code(0);
    }
}
