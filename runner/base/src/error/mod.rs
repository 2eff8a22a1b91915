//! Errors that know their exit code and their cause.

mod cause;

use std::fmt::Display;
use std::io;

pub use self::cause::Cause;
pub use crate::exit::Exit;
use crate::interrupts::Interrupt;

/// An error with its exit code and what to do about it. Any other error is [`Exit::SYSTEM`].
///
/// Return one with `bail!(Failure::usage("…").hint("…"))`, or put it on top of a cause with
/// `.context(Failure::…)`. Where it can end a run, name its cause with [`Failure::because`].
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

    /// Sets the cause under which a run that this ends is stored.
    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        Failure { cause: Some(cause), ..self }
    }

    /// All that `error` says, in a form that can be copied.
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

/// The cause that `error` was given. Without one, it is a fault of the machine.
pub fn cause_of(error: &anyhow::Error) -> Cause {
    let given = error.downcast_ref::<Failure>().and_then(|failure| failure.cause);
    given.unwrap_or(if error.chain().any(is_lack_of_room) { Cause::Disk } else { Cause::System })
}

fn is_lack_of_room(error: &(dyn std::error::Error + 'static)) -> bool {
    let of_files = error.downcast_ref::<io::Error>().map(io::Error::kind);
    let of_database = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(of_files, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
        || of_database == Some(rusqlite::ErrorCode::DiskFull)
}

/// For `map_err`: gives a [`Failure`] the cause that only the caller knows, and changes no word.
pub fn caused_by(cause: Cause) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |mut error| {
        if let Some(failure) = error.downcast_mut::<Failure>() {
            failure.cause = Some(cause);
        }
        error
    }
}

/// What to do about `error`, as far as it says.
pub fn hints(error: &anyhow::Error) -> &[String] {
    error.downcast_ref::<Failure>().map_or(&[], |failure| &failure.hints)
}

/// The error as it is shown: its message, its causes and its hints, each on a line.
pub fn render(error: &anyhow::Error) -> String {
    let mut text = format!("error: {error}");
    for cause in error.chain().skip(1).map(ToString::to_string) {
        // Many libraries put the cause in their own message too.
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
