//! This module shows what a build is doing: with a spinner on a terminal, and otherwise with a line
//! now and then.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ringwall_base::ui::{self, LiveLine};

/// This many lines of a failed build's output are enough to hold a package manager's complaint.
const KEPT_LINES: usize = 25;

/// With no terminal, a build prints a line this often, so that CI does not end it for silence.
const HEARTBEAT: Duration = Duration::from_secs(20);

pub(super) struct BuildProgress {
    line: Option<Box<dyn LiveLine>>,
    started: Instant,
    last_heartbeat: Duration,
    last_lines: VecDeque<String>,
}

impl BuildProgress {
    pub(super) fn start(doing: &str) -> BuildProgress {
        ui::note(doing);
        BuildProgress {
            line: ui::live_line(""),
            started: Instant::now(),
            last_heartbeat: Duration::ZERO,
            last_lines: VecDeque::new(),
        }
    }

    pub(super) fn output(&mut self, text: &str) {
        for line in text.split(['\n', '\r']).map(printable).filter(|line| !line.is_empty()) {
            if let Some(live_line) = &self.line {
                live_line.show(&line);
            } else if self.started.elapsed() > self.last_heartbeat + HEARTBEAT {
                self.last_heartbeat = self.started.elapsed();
                ui::note(format_args!("  {} s: {line}", self.last_heartbeat.as_secs()));
            }
            if self.last_lines.len() == KEPT_LINES {
                self.last_lines.pop_front();
            }
            self.last_lines.push_back(line);
        }
    }

    /// Passes `result` on, with the end of the output if it is a failure.
    pub(super) fn finish<T>(self, result: anyhow::Result<T>) -> anyhow::Result<T> {
        drop(self.line);
        if let Err(error) = &result {
            let output: String = self.last_lines.iter().map(|line| format!("\n  {line}")).collect();
            anyhow::bail!("{}{output}", printable(&format!("{error:#}")));
        }
        ui::note(format_args!("  done in {:.1} s", self.started.elapsed().as_secs_f64()));
        result
    }
}

/// Returns `line` without terminal controls, and without the login of any URL in it.
fn printable(line: &str) -> String {
    let line = console::strip_ansi_codes(line).replace(char::is_control, " ");
    line.split_whitespace().map(without_login).collect::<Vec<_>>().join(" ")
}

/// Returns `word` without the `user:password@` of the URL in it.
pub(super) fn without_login(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.into() };
    let authority = rest.split('/').next().unwrap_or(rest);
    let host = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_output_shows_neither_logins_nor_terminal_controls() {
        assert_eq!(
            printable("\x1b[91mGET 'https://me:p@ss@mirror.test/@scope/a' failed\x07\x1b[0m"),
            "GET 'https://mirror.test/@scope/a' failed"
        );
    }
}
