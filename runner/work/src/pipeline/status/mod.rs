//! What a person is told about runs, and what they can tell a run.

pub(super) mod describe;
pub(super) mod errors;
pub(super) mod inbox;
pub(super) mod notes;
pub(super) mod receipt;
