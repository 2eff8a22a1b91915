//! This module controls the user's terminal while a process in a container uses it.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{SignalKind, signal};

/// The lines of one paste come closer together than this, even over ssh.
const SOON: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Waits a moment, and returns whether stdin has input or has ended. It reads nothing.
pub fn input_comes_soon() -> io::Result<bool> {
    let stdin = io::stdin();
    let mut awaited = [PollFd::new(&stdin, PollFlags::IN)];
    Ok(rustix::io::retry_on_intr(|| poll(&mut awaited, Some(&SOON)))? > 0)
}

/// Gives the columns and rows of `terminal`, if it is one.
pub fn size_of(terminal: impl AsFd) -> Option<(u16, u16)> {
    termios::tcgetwinsize(terminal).ok().map(|size| (size.ws_col, size.ws_row))
}

/// Calls `resize` with the terminal's columns and rows, now and whenever they change.
pub(super) async fn follow_size<F: Future<Output = Result<()>>>(
    resize: impl Fn((u16, u16)) -> F,
) -> Result<Infallible> {
    let mut changes = signal(SignalKind::window_change())?;
    loop {
        if let Some(size) = size_of(io::stdout()) {
            // Resizing fails once the process has ended, which the caller learns by itself.
            let _ = resize(size).await;
        }
        changes.recv().await;
    }
}

/// Raw mode hands every key, including Ctrl-C, to the sandbox. Dropping this value restores the
/// terminal.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> Result<RawMode> {
        let saved = termios::tcgetattr(io::stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(RawMode(saved))
    }

    pub(super) fn is_on() -> bool {
        let adds_returns =
            |modes: Termios| modes.output_modes.contains(termios::OutputModes::OPOST);
        termios::tcgetattr(io::stderr()).is_ok_and(|modes| !adds_returns(modes))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // Flushing drops unread input: answers that the terminal gave to the sandbox's queries
        // must not reach the user's shell as typing.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}
