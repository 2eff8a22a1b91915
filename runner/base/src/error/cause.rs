//! This module lists the causes for which a run can fail. They are a stored format: add to them,
//! and never change a meaning.

use serde::{Deserialize, Serialize};

/// A cause is the stable code by which failed runs are grouped.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// The project's `setup` failed before any work was done.
    Setup,
    /// The project's `setup` did not end in time.
    SetupTime,
    /// The policy, the baseline or a setting does not let a step start.
    Policy,
    /// A secret has no value, or cannot be used.
    Secret,
    /// A copy of a service ended or never listened.
    Service,
    /// A sandbox failed its proof.
    Proof,
    Memory,
    Processes,
    /// A part of a sandbox was ended from outside.
    Killed,
    Image,
    Engine,
    Forge,
    /// A disk is full.
    Disk,
    /// The machine failed in some other way, as when a git command fails.
    System,
    Login,
    RateLimit,
    /// The model's provider answered with an error of its own.
    Provider,
    Harness,
    NoOutcome,
    /// The agent said that it could not do the work.
    GaveUp,
    Scope,
    Uncommitted,
    /// The agent's commits fail `git fsck` or exceed a limit, or its clone cannot be read.
    Unsound,
    NoChange,
    Time,
    Silence,
    Output,
    Cost,
    /// Gates or reviews still refuse the work, and no round is left.
    Rounds,
    /// The reference branch fails `validate`.
    Validate,
    #[serde(other)]
    Other,
}
