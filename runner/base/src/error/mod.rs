//! This module defines errors that carry their exit code, their cause and hints for the user.

mod cause;

use std::fmt::Display;
use std::io;

pub use self::cause::Cause;
pub use crate::exit::Exit;
use crate::interrupts::Interrupt;

/// A failure is an error with an exit code and hints on what to do. Any other error exits with
/// [`Exit::SYSTEM`].
///
/// Return one with `bail!(Failure::usage("…").hint("…"))`, or put it on top of another error with
/// `.context(Failure::…)`. If it can end a run, name its cause with [`Failure::because`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    cause: Option<Cause>,
    message: String,
    hints: Vec<String>,
}

impl Failure {
    pub fn no(message: impl Display) -> Self {
        Self::new(Exit::NO, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::USAGE, message).because(Cause::Policy)
    }

    pub fn decide(message: impl Display) -> Self {
        Self::new(Exit::DECIDE, message)
    }

    pub fn system(message: impl Display) -> Self {
        Self::new(Exit::SYSTEM, message)
    }

    pub fn interrupted(interrupt: Interrupt) -> Self {
        Self::new(interrupt.exit, format!("stopped by {}", interrupt.name))
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hints.push(hint.to_string());
        self
    }

    /// Sets the cause that is stored if this failure ends a run.
    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        Failure { cause: Some(cause), ..self }
    }

    /// Copies the messages, exit code, cause and hints of `error` into a value that can be cloned.
    pub fn of(error: &anyhow::Error) -> Self {
        let failure = Self::new(exit_of(error), format!("{error:#}")).because(cause_of(error));
        hints(error).iter().fold(failure, Failure::hint)
    }

    fn new(exit: Exit, message: impl Display) -> Self {
        Failure { exit, cause: None, message: message.to_string(), hints: Vec::new() }
    }
}

pub fn exit_of(error: &anyhow::Error) -> Exit {
    error.downcast_ref::<Failure>().map_or(Exit::SYSTEM, |failure| failure.exit)
}

/// Returns the cause that `error` was given. An error without one counts as a full disk if it shows
/// that, and otherwise as a fault of the machine.
pub fn cause_of(error: &anyhow::Error) -> Cause {
    let given = error.downcast_ref::<Failure>().and_then(|failure| failure.cause);
    given.unwrap_or(if error.chain().any(is_disk_full) { Cause::Disk } else { Cause::System })
}

fn is_disk_full(error: &(dyn std::error::Error + 'static)) -> bool {
    let io_kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    let sqlite_code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(io_kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
        || sqlite_code == Some(rusqlite::ErrorCode::DiskFull)
}

/// Returns a function for `map_err` that gives a [`Failure`] a cause that only the caller knows.
/// The message does not change.
pub fn caused_by(cause: Cause) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |mut error| {
        if let Some(failure) = error.downcast_mut::<Failure>() {
            failure.cause = Some(cause);
        }
        error
    }
}

/// Returns the hints that `error` carries, if any.
pub fn hints(error: &anyhow::Error) -> &[String] {
    error.downcast_ref::<Failure>().map_or(&[], |failure| &failure.hints)
}

/// Formats `error` for the user, with its message, each underlying error and each hint on a line of
/// its own.
pub fn render(error: &anyhow::Error) -> String {
    let mut text = format!("error: {error}");
    for cause in error.chain().skip(1).map(ToString::to_string) {
        // Many libraries repeat the underlying error in their own message.
        if !text.contains(&cause) {
            text.push_str(&format!("\n  cause: {cause}"));
        }
    }
    for hint in hints(error) {
        text.push_str(&format!("\n  hint: {hint}"));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_keeps_its_code_and_hint_under_more_context() {
        let error = anyhow::anyhow!("no such file")
            .context(Failure::usage("cannot read it").hint("make it"))
            .context("cannot start");
        assert_eq!(
            render(&error),
            "error: cannot start\n  cause: cannot read it\n  cause: no such file\n  hint: make it"
        );
        assert_eq!(exit_of(&error), Exit::USAGE);
        assert_eq!(exit_of(&anyhow::anyhow!("disk full")), Exit::SYSTEM);
    }

    #[test]
    fn a_cause_comes_from_where_the_error_was_made_and_not_from_its_exit_code() {
        let cause = |error: anyhow::Error| cause_of(&error.context("cannot go on"));
        let full = || anyhow::Error::new(std::fs::write("/dev/full", "x").unwrap_err());
        assert_eq!(cause(Failure::no("no").because(Cause::Proof).into()), Cause::Proof);
        assert_eq!(cause(Failure::no("no").into()), Cause::System);
        assert_eq!(cause(full().context(Failure::system("cannot write"))), Cause::Disk);
        assert_eq!(cause(Failure::of(&full()).into()), Cause::Disk);
        assert_eq!(cause(caused_by(Cause::Secret)(Failure::usage("unset").into())), Cause::Secret);
    }
}
