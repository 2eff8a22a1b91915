//! The versions of stored formats. What a newer Ringwall wrote is refused, and left as it is.
//! That is never taken for damage, which a repair would set aside.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Failure;
use crate::ui;

/// What to do about damage that needs no person.
pub const REPAIR: &str = "run `ringwall doctor --repair`";

/// The stored file of this name is not as any Ringwall wrote it.
#[derive(Debug, thiserror::Error)]
#[error("{0} is damaged")]
pub struct Damaged(pub String);

impl Damaged {
    /// The error for a file that `doctor` can repair, in which `cause` was found.
    pub fn repairable(cause: anyhow::Error, name: impl Display) -> anyhow::Error {
        let failure = Failure::system(cause.root_cause()).hint(REPAIR);
        anyhow::Error::new(failure).context(Damaged(name.to_string()))
    }

    /// Adds that hint to `error`, if it is of damage.
    pub fn with_repair(error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<Damaged>().map(|Damaged(name)| name.clone()) {
            Some(name) => Damaged::repairable(error, name),
            None => error,
        }
    }
}

/// Tells of damage that a command goes on without, and only once: the portal reads again and again.
pub fn warn_of_damage(damage: impl Display) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if TOLD.lock().is_ok_and(|mut told| told.insert(damage.to_string())) {
        ui::warn(format_args!("{damage}; {REPAIR}"));
    }
}

/// Fails if `found`, the version of what `name` stands for, is above the one that is `known`.
pub fn check(name: impl Display, found: u64, known: u32) -> Result<()> {
    if found > known.into() {
        let message =
            format!("{name} is from a newer Ringwall: it has version {found}, not {known}");
        bail!(Failure::usage(message).hint("upgrade Ringwall"));
    }
    Ok(())
}

/// Reads a JSON object with a `version`. That is read first, since all else may differ with it.
pub fn read_json<T: DeserializeOwned>(name: impl Display, text: &str, known: u32) -> Result<T> {
    let damaged = || Damaged(name.to_string());
    let object: Value = serde_json::from_str(text).with_context(damaged)?;
    let found = object["version"].as_u64().context("it has no version");
    check(&name, found.with_context(damaged)?, known)?;
    serde_json::from_value(object).with_context(damaged)
}
