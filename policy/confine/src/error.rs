//! The ways in which confinement can fail.

/// Says why a process could not be confined. A process that gets this error must not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read or drop capabilities: {0}")]
    Capabilities(std::io::Error),
    #[error("cannot change user: {0}")]
    User(std::io::Error),
    #[error("cannot apply Landlock: {0}")]
    Landlock(landlock::RulesetError),
    #[error("cannot apply the seccomp filter: {0}")]
    Seccomp(seccompiler::Error),
}
