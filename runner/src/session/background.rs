//! This module moves a session's runner to the background.
//!
//! The runner shares the user's terminal until its sandbox is proven, so that it asks its questions and
//! reports a failed start as any runner does.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::ui;
use rustix::process::{Pid, Signal, kill_process};

use crate::terminal;

/// Runs this command line again as the session's runner, and returns once that has left the terminal.
pub async fn start_in_background() -> Result<Exit> {
    let mut interrupts = Interrupts::catch()?;
    let mut runner = Command::new(std::env::current_exe()?);
    runner.arg("--in-background").args(std::env::args_os().skip(1)).stdout(Stdio::piped());
    let mut runner = runner.spawn().context("cannot start the background process")?;
    let said = BufReader::new(runner.stdout.take().context("no pipe from the background process")?);
    let mut first_line = tokio::task::spawn_blocking(|| said.lines().next().transpose());
    let sandbox = loop {
        tokio::select! {
            line = &mut first_line => break line??,
            // The terminal sends its own signals to both processes.
            interrupt = interrupts.next() => if interrupt.name == "SIGTERM" {
                let _ = kill_process(Pid::from_child(&runner), Signal::TERM);
            },
        }
    };
    let Some(sandbox) = sandbox else {
        return Ok(runner.wait()?.code().map_or(Exit::SANDBOX, |code| Exit(code as u8)));
    };
    ui::note(format_args!(
        "It runs in the background. `ringwall attach {sandbox}` shows it, and `ringwall stop {sandbox}` \
         ends it."
    ));
    terminal::print(sandbox).map(|()| Exit::SUCCESS)
}

/// Leaves the terminal, and tells the waiting command the sandbox's id. Notes go to `log` from now on.
pub(super) fn leave_terminal(sandbox: &str, log: &Path) -> Result<()> {
    let log = File::create(log)?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stderr(log)?;
    // The waiting command may have been killed, which is no reason to end the sandbox.
    let _ = terminal::print(sandbox);
    Ok(rustix::stdio::dup2_stdout(nothing)?)
}
