//! This module shows notes, questions and live progress on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use ringwall_base::text::escape;
use ringwall_base::ui::{LiveLine, Ui};

use super::RawMode;
use super::notices::{Notice, divert};

/// A live line's spinner turns at this interval.
const TICK: Duration = Duration::from_millis(200);

static LIVE_LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub struct Stderr;

impl Ui for Stderr {
    /// Prints a note. Its line ends are kept, and other control characters are escaped.
    fn note(&self, text: &str) {
        if divert(Notice { text: text.to_owned(), lasts: true }) {
            return;
        }
        // A terminal in raw mode does not return to the margin by itself.
        let end = if RawMode::is_on() { "\r\n" } else { "\n" };
        let lines: String = text.split('\n').map(|line| escape(line) + end).collect();
        // If stderr is gone, there is nowhere left to report the error.
        let _ = LIVE_LINES.suspend(|| io::stderr().write_all(lines.as_bytes()));
    }

    fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    fn ask(&self, question: &str) -> Result<bool> {
        // Earlier input is dropped, because it is no answer to this question. A program that just
        // had the terminal may have caused it.
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
        write!(io::stderr(), "{} [y/N] ", escape(question))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    fn live_line(&self, title: &str) -> Option<Box<dyn LiveLine>> {
        if LIVE_LINES.is_hidden() {
            return None;
        }
        let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}");
        let spinner = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
        let spinner = LIVE_LINES.add(spinner.with_prefix(escape(title)));
        spinner.enable_steady_tick(TICK);
        Some(Box::new(Spinner(spinner)))
    }
}

struct Spinner(ProgressBar);

impl LiveLine for Spinner {
    fn show(&self, activity: &str) {
        self.0.set_message(escape(activity));
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        LIVE_LINES.remove(&self.0);
    }
}
