//! This module names the runner's exit codes.

/// An `Exit` is the code that the process ends with. Scripts may rely on the named codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Exit = Exit(0);
    /// The answer is no: a target is denied, a proof or the work failed, or an audit log was
    /// altered.
    pub const NO: Exit = Exit(1);
    /// The command was used wrongly, or the policy is bad.
    pub const USAGE: Exit = Exit(2);
    /// A person must decide.
    pub const DECIDE: Exit = Exit(3);
    /// The engine, a forge or the disk failed.
    pub const SYSTEM: Exit = Exit(4);
    /// Ringwall itself failed, in a command that otherwise passes on another program's code.
    pub const SANDBOX: Exit = Exit(125);
    /// A shell reports this code for a process that SIGKILL ended.
    pub const KILLED: Exit = Exit(137);

    /// Returns the code that a shell reports for a process that this signal ended.
    pub fn by_signal(number: u8) -> Exit {
        Exit(128 + number)
    }
}
