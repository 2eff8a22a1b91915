//! This module defines a unit's kind and its status.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum UnitKind {
    Feature,
    Bug,
    Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum UnitStatus {
    Draft,
    Approved,
    InProgress,
    Implemented,
    Cancelled,
}

impl UnitKind {
    pub(super) const ALL: [UnitKind; 3] = [UnitKind::Feature, UnitKind::Bug, UnitKind::Task];

    pub(super) fn branch_prefix(self) -> &'static str {
        match self {
            UnitKind::Feature => "feature-",
            UnitKind::Bug => "bugfix-",
            UnitKind::Task => "task-",
        }
    }
}

impl UnitStatus {
    /// Returns whether the unit is finished, so that its spec and plan no longer change.
    pub fn is_frozen(self) -> bool {
        matches!(self, UnitStatus::Implemented | UnitStatus::Cancelled)
    }
}

impl fmt::Display for UnitKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for UnitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
