//! This module defines the error for a policy file that cannot be used.

use ringwall_rules::Invalid;

/// This error says what is wrong with a policy file, where, and how to put it right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {invalid}")]
pub struct Error {
    /// Lines are counted from 1.
    pub line: usize,
    pub invalid: Invalid,
}
