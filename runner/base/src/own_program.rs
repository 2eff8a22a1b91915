//! Starts this program again, with the options that hold for all that one command starts.

use std::io;
use std::process::Command;
use std::sync::OnceLock;

static PASSED_ON: OnceLock<Vec<String>> = OnceLock::new();

/// Has each later [`command`] start with these arguments. Only the first call counts.
pub fn pass_on(arguments: Vec<String>) {
    PASSED_ON.get_or_init(|| arguments);
}

pub fn command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(PASSED_ON.get().into_iter().flatten());
    Ok(command)
}
