//! This module owns the user's terminal. Data goes to stdout, and everything else to stderr.

mod alerts;
mod attend;
mod modes;
mod notices;
pub mod paste;
mod raw;
mod relay;
mod stderr;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use ringwall_base::error::{Exit, exit_of, render};
use ringwall_base::text::escape_json;
use ringwall_base::ui;
use serde::Serialize;

pub use self::attend::{attend, attend_quietly, terminal_env};
pub use self::modes::Modes;
pub use self::notices::{Diverted, alert};
pub use self::raw::{RawMode, input_comes_soon, size_of};
pub use self::relay::{relay, stdio};
pub use self::stderr::Stderr;

/// The program that read stdout has gone, as `head` does. This error is not printed.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct ReaderLeft(#[source] pub io::Error);

/// Writes data and a line end to stdout, as it is. Pass untrusted parts through `text::escape`.
pub fn print(data: impl Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{data}").map_err(stdout_error)
}

/// Writes `value` to stdout as indented JSON.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(escape_json(&serde_json::to_string_pretty(value)?))
}

pub fn stdout_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ReaderLeft(error).into(),
        _ => anyhow::Error::new(error).context("cannot write to stdout"),
    }
}

/// Shows `error` on stderr and returns its exit code.
pub fn report(error: &anyhow::Error) -> Exit {
    if error.is::<ReaderLeft>() {
        return Exit::by_signal(rustix::process::Signal::PIPE.as_raw() as u8);
    }
    ui::note(render(error));
    exit_of(error)
}

/// Works like [`report`], for a command that passes on another program's exit code. Such a command
/// uses 125 for its own errors, unless a signal ended it.
pub fn report_own(error: &anyhow::Error) -> Exit {
    let exit = report(error);
    if exit.0 > Exit::by_signal(0).0 { exit } else { Exit::SANDBOX }
}
