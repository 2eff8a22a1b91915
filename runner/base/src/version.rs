//! This module checks the versions of stored formats. A file that a newer Ringwall wrote is refused
//! and left as it is. It is never treated as damaged, because a repair would then set it aside.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Failure;
use crate::ui;

/// This is the hint for damage that can be repaired without a person's judgement.
pub const REPAIR: &str = "run `ringwall doctor --repair`";

/// This error means that the named file is not in a form that any Ringwall wrote.
#[derive(Debug, thiserror::Error)]
#[error("{0} is damaged")]
pub struct Damaged(pub String);

impl Damaged {
    /// Returns the error for a damaged file that `doctor` can repair. `cause` says what is wrong
    /// with the file.
    pub fn repairable(cause: anyhow::Error, name: impl Display) -> anyhow::Error {
        let failure = Failure::system(cause.root_cause()).hint(REPAIR);
        anyhow::Error::new(failure).context(Damaged(name.to_string()))
    }

    /// Adds the hint about `doctor --repair` to `error`, if the error is about a damaged file.
    pub fn with_repair(error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<Damaged>().map(|Damaged(name)| name.clone()) {
            Some(name) => Damaged::repairable(error, name),
            None => error,
        }
    }
}

/// Warns of damage that a command can work without. Each warning is shown only once, because the
/// portal reads the same files repeatedly.
pub fn warn_of_damage(damage: impl Display) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if TOLD.lock().is_ok_and(|mut told| told.insert(damage.to_string())) {
        ui::warn(format_args!("{damage}; {REPAIR}"));
    }
}

/// Fails if the file `name` has a version, `found`, that is above the highest `known` one.
pub fn check(name: impl Display, found: u64, known: u32) -> Result<()> {
    if found > known.into() {
        let message =
            format!("{name} is from a newer Ringwall: it has version {found}, not {known}");
        bail!(Failure::usage(message).hint("upgrade Ringwall"));
    }
    Ok(())
}

/// Parses a JSON object that has a `version`. The version is checked first, since every other field
/// may depend on it.
pub fn read_json<T: DeserializeOwned>(name: impl Display, text: &str, known: u32) -> Result<T> {
    let damaged = || Damaged(name.to_string());
    let object: Value = serde_json::from_str(text).with_context(damaged)?;
    let found = object["version"].as_u64().context("it has no version");
    check(&name, found.with_context(damaged)?, known)?;
    serde_json::from_value(object).with_context(damaged)
}
