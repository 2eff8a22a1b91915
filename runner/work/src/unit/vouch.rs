//! `approved` is only a word in a file, and a checkout can bring anyone's files.

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::sha256;

use super::{RECORD, SPEC, Unit, UnitLocation};

impl Unit {
    /// Notes in git's settings, which no commit can change, that the user approved this text.
    pub fn vouch(&self, repository: &Repository) -> Result<()> {
        let _one_at_a_time = repository.lock()?;
        repository.git(["config", &self.vouch_setting(), &self.digest(repository)?]).run()
    }

    /// Whether it was approved or written here, or is as the default branch has it.
    pub fn is_vouched(&self, repository: &Repository) -> Result<bool> {
        let is_adopted = super::adopt::branches(repository)?.iter().any(|it| it.1 == self.id);
        if is_adopted
            || repository.setting(&self.vouch_setting())? == Some(self.digest(repository)?)
        {
            return Ok(true);
        }
        if self.place != UnitLocation::Checkout {
            return Ok(false);
        }
        // What is not committed is the user's own, so only HEAD can be someone else's.
        let (head, default) = (repository.head()?, repository.tip(&repository.default_branch()?)?);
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
