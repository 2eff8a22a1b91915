//! This module describes damaged files, and sums them up as a check.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::error;
use ringwall_base::state::SandboxFolder;
use ringwall_base::version::{Damaged, REPAIR};

use super::DoctorCheck;

/// This is one stored file that cannot be used.
pub(super) struct Damage {
    error: anyhow::Error,
    pub(super) remedy: Remedy,
}

pub(super) enum Remedy {
    /// `--repair` sets this file aside, since Ringwall can do without it.
    SetAside(PathBuf),
    /// `--repair` writes what is still known of this sandbox.
    RewriteRecord(SandboxFolder),
    /// Only a person can mend the file, and the text says how.
    ByHand(String),
}

impl Damage {
    /// Returns the damage that `read` shows, if it failed. The error's own hints replace `remedy`,
    /// unless the file is damaged and `--repair` can mend it.
    pub(super) fn of<T>(read: Result<T>, remedy: Remedy) -> Option<Damage> {
        let error = read.err()?;
        let remedy = match (error::hints(&error), remedy) {
            (_, remedy @ (Remedy::SetAside(_) | Remedy::RewriteRecord(_)))
                if error.is::<Damaged>() =>
            {
                remedy
            }
            ([], remedy @ Remedy::ByHand(_)) => remedy,
            ([], _) => Remedy::ByHand("give yourself the right to read that file".into()),
            (hints, _) => Remedy::ByHand(hints.join("; ")),
        };
        Some(Damage { error, remedy })
    }

    fn fix(&self) -> String {
        match (&self.remedy, error::hints(&self.error)) {
            (Remedy::ByHand(fix), _) => fix.clone(),
            (_, []) => REPAIR.to_owned(),
            (_, hints) => hints.join("; "),
        }
    }
}

/// Makes one check of all the damage that was found. With none, it passes and says `otherwise`.
pub(super) fn check(
    id: &'static str,
    found: Result<Vec<Damage>>,
    on_damage: fn(&'static str, String, String) -> DoctorCheck,
    otherwise: &str,
) -> DoctorCheck {
    let found = match found {
        Ok(found) if found.is_empty() => return DoctorCheck::pass(id, otherwise),
        Ok(found) => found,
        Err(error) => {
            return DoctorCheck::of_error(id, &error, "give yourself the right to read it");
        }
    };
    let details: Vec<_> = found.iter().map(|damage| format!("{:#}", damage.error)).collect();
    let mut seen = HashSet::new();
    let fixes: Vec<_> =
        found.iter().map(Damage::fix).filter(|fix| seen.insert(fix.clone())).collect();
    on_damage(id, details.join("\n"), fixes.join("; "))
}
