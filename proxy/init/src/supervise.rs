//! Does the duties of a container's first process: it passes on signals, and reaps orphans.
//!
//! At this point init is as confined as the command, holds no socket, and reads nothing that the
//! command can write.

use std::io;
use std::process::Command;

use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpgrp, kill_process, kill_process_group, wait,
};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use crate::command;
use crate::sys::Signals;

/// Runs the command to its end, and gives its exit code.
pub(crate) fn run(command: Command) -> anyhow::Result<u8> {
    run_and(command, || Ok(()))
}

/// Does the same, and calls `once_started` as soon as the command has started.
pub(crate) fn run_and(
    mut command: Command,
    once_started: fn() -> anyhow::Result<()>,
) -> anyhow::Result<u8> {
    let signals = Signals::hold();
    let on_terminal = tcgetpgrp(io::stdin()) == Ok(getpgrp());
    signals.start_as_job(&mut command, on_terminal);
    let child = match command.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => return Ok(command::not_started(&command, &error)),
    };
    once_started()?;
    loop {
        match signals.next()? {
            libc::SIGCHLD => {
                for (_, status) in changed_children().filter(|(pid, _)| *pid == child) {
                    match exit_code(status) {
                        Some(code) => return Ok(code),
                        None if on_terminal => resume(child),
                        None => {}
                    }
                }
            }
            other => forward(other, child),
        }
    }
}

/// Reaps orphans until the container is stopped.
pub(crate) fn idle() -> anyhow::Result<u8> {
    let signals = Signals::hold();
    loop {
        match signals.next()? {
            libc::SIGTERM | libc::SIGINT => return Ok(0),
            _ => changed_children().for_each(drop),
        }
    }
}

fn changed_children() -> impl Iterator<Item = (Pid, WaitStatus)> {
    std::iter::from_fn(|| wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok().flatten())
}

fn exit_code(status: WaitStatus) -> Option<u8> {
    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))?;
    u8::try_from(code).ok()
}

/// Resumes a command that Ctrl-Z has stopped. There is no shell above it in which a person could
/// type `fg`.
fn resume(child: Pid) {
    // These calls fail only if the command has just ended, and then a SIGCHLD is on its way.
    let _ = tcsetpgrp(io::stdin(), child);
    let _ = kill_process_group(child, Signal::CONT);
}

fn forward(signal: i32, child: Pid) {
    // A failure means that the command has just ended.
    let _ = match Signal::from_named_raw(signal) {
        // A terminal sends these to the whole job, and shell scripts count on that.
        Some(signal @ (Signal::INT | Signal::QUIT)) => kill_process_group(child, signal),
        Some(signal) => kill_process(child, signal),
        None => Ok(()),
    };
}
