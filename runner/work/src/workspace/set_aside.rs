//! This module moves a clone that holds work out of the way of the next clone.

use std::fs;

use anyhow::{Context, Result};
use ringwall_base::git::{Branch, Repository};
use ringwall_base::project::Project;

use super::origin::SetAside;
use super::{Checkout, Kept, Origin, Workspace};

impl Workspace {
    /// Moves the clone to a workspace of `project` in which nothing will overwrite it: that of a
    /// new variant of its branch. `holds` gives the reasons to keep it. No container may have the
    /// clone mounted.
    pub fn set_aside(
        &self,
        project: &Project,
        repository: &Repository,
        variant: &str,
        holds: Option<Vec<String>>,
    ) -> Result<Kept> {
        let origin = self.origin()?.context("there is no clone to set aside")?;
        let mut number = 0;
        let (branch, place) = loop {
            number += 1;
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let branch = Branch::try_from(format!("{}--{variant}{suffix}", origin.branch))?;
            if repository.tip(&branch)?.is_none()
                && let Some(place) = Checkout::named(project, branch.as_str()).take()?
                && !place.has_clone()
            {
                break (branch, place);
            }
        };
        let earlier =
            SetAside { branch: origin.inner_branch().clone(), key: self.key().to_owned() };
        let holds = holds.unwrap_or_else(|| origin.holds.clone());
        // Earlier steps' commits have not landed either, so they too must pass a landing's checks.
        let landed = repository
            .tip(&origin.branch)?
            .map_or_else(|| repository.resolve("HEAD"), |tip| Ok(Some(tip)))?;
        let base = match landed.zip(repository.resolve(origin.base.as_str())?) {
            Some((landed, base)) => repository.merge_base(&landed, &base)?.unwrap_or(base),
            None => origin.base.clone(),
        };
        let origin = Origin { branch, base, holds, set_aside: Some(earlier), ..origin };
        place.write_record(&origin)?;
        fs::rename(self.path(), place.path())?;
        Ok(place.describe(Some(origin)))
    }
}
