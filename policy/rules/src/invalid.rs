//! This module defines the error for a value that cannot be used.

/// This error says what is wrong with a value, and how to put it right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct Invalid {
    pub cause: String,
    /// The fix gives the corrected form, or says what to do.
    pub fix: String,
}

impl Invalid {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}
