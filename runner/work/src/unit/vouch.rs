//! This module records which specs the user really approved. The status `approved` is only a word
//! in a file, and a checkout can contain anyone's files.

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::sha256;

use super::{RECORD, SPEC, Unit, UnitLocation};

impl Unit {
    /// Notes that the user approved this text. The note is in git's settings, which no commit can
    /// change.
    pub fn vouch(&self, repository: &Repository) -> Result<()> {
        let _one_at_a_time = repository.lock()?;
        repository.git(["config", &self.vouch_setting(), &self.digest(repository)?]).run()
    }

    /// Returns whether the unit was approved or written on this machine, or is the same as on the
    /// default branch.
    pub fn is_vouched(&self, repository: &Repository) -> Result<bool> {
        let is_adopted = super::adopt::branches(repository)?.iter().any(|(_, id)| *id == self.id);
        if is_adopted
            || repository.setting(&self.vouch_setting())? == Some(self.digest(repository)?)
        {
            return Ok(true);
        }
        if self.place != UnitLocation::Checkout {
            return Ok(false);
        }
        // Uncommitted changes are the user's own, so only what HEAD has can be someone else's.
        let head = repository.head()?;
        let default = repository.tip(&repository.default_branch()?)?;
        for path in [RECORD, SPEC].map(|name| self.id.file(name)) {
            let trusted = default.as_ref().map(|tip| repository.object(tip, &path)).transpose()?;
            if repository.object(&head, &path)? != trusted.flatten() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn vouch_setting(&self) -> String {
        format!("ringwall.{}.approved", self.id)
    }

    fn digest(&self, repository: &Repository) -> Result<String> {
        let text = self.read(repository, SPEC)?.unwrap_or_else(|| self.record.text().to_owned());
        Ok(sha256::hex(text))
    }
}
