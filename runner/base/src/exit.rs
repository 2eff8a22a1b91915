//! Exit codes.

/// What the process ends with. The named codes are a public contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Exit = Exit(0);
    /// Denied, proof failed, work failed, log altered.
    pub const NO: Exit = Exit(1);
    /// Bad usage or a bad policy.
    pub const USAGE: Exit = Exit(2);
    /// A person must decide.
    pub const DECIDE: Exit = Exit(3);
    /// The engine, a forge or the disk failed.
    pub const SYSTEM: Exit = Exit(4);
    /// Any failure of a command that otherwise passes on another program's code.
    pub const SANDBOX: Exit = Exit(125);
    /// What a shell reports for a process that SIGKILL ended.
    pub const KILLED: Exit = Exit(137);

    /// What a shell reports for a process that this signal ended.
    pub fn by_signal(number: u8) -> Exit {
        Exit(128 + number)
    }
}
