//! Builds the command that the sandbox was started for.

use std::ffi::OsString;
use std::process::Command;
use std::{env, io};

use crate::environment::{self, find_program};
use crate::proof::Proven;
use crate::{git_login, render, trust};

/// Builds the command, which is a shell if `command_line` is empty.
pub(crate) fn build(command_line: &[OsString], proven: &Proven) -> Command {
    let mut environment = env::vars_os().collect();
    let serves_plain_exec = environment::restore_replaced(&mut environment);
    let mut environment = environment::for_command(environment, proven.settings());
    let added = match &proven.settings().roots[..] {
        // The container's own variables name the lists, so those must be there all the same.
        [] if serves_plain_exec => trust::add_roots(&[], &mut environment.clone()),
        [] => Ok(()),
        roots => trust::add_roots(roots, &mut environment),
    };
    // A failure here is not fatal, or an agent that fills /tmp could keep its owner from entering.
    if let Err(error) = added {
        render::note(&format!(
            "the sandbox's roots are not trusted: cannot write to /tmp: {error}"
        ));
    }
    if !proven.settings().secrets.is_empty()
        && let Err(error) = git_login::add_helper(&mut environment)
    {
        render::note(&format!("git will not offer a secret's placeholder: {error}"));
    }
    let mut command = match command_line.first() {
        Some(program) => Command::new(program),
        None => Command::new(find_program("bash", &environment).unwrap_or("sh".into())),
    };
    command.args(command_line.iter().skip(1)).env_clear().envs(environment);
    command
}

/// Says why the command did not start, and gives the exit code that a shell would.
pub(crate) fn not_started(command: &Command, error: &io::Error) -> u8 {
    let (code, message) = why_not_started(command, error);
    render::note(&message);
    code
}

pub(crate) fn why_not_started(command: &Command, error: &io::Error) -> (u8, String) {
    let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    (code, format!("cannot run {}: {error}", command.get_program().display()))
}
