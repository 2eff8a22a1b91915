//! This module defines a run's id.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

/// A run's id is written as in `r12`, so that it is never mistaken for a unit's number.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde_with::SerializeDisplay,
    serde_with::DeserializeFromStr,
)]
pub struct RunId(pub(super) i64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl FromStr for RunId {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<RunId> {
        let number = text.trim().strip_prefix(['r', 'R']).and_then(|rest| rest.parse::<u32>().ok());
        Ok(RunId(number.context("a run is written as in r12")?.into()))
    }
}
