//! This module moves a clone that holds work out of the way of the next clone.

use std::fs;

use anyhow::{Context, Result};
use ringwall_base::git::{Branch, Repository};
use ringwall_base::project::Project;

use super::record::SetAside;
use super::{CloneRecord, KeptClone, Workspace, WorkspaceFolder};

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
    ) -> Result<KeptClone> {
        let record = self.folder.clone_record()?.context("there is no clone to set aside")?;
        let mut number = 0;
        let (branch, destination) = loop {
            number += 1;
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let branch = Branch::try_from(format!("{}--{variant}{suffix}", record.branch))?;
            if repository.tip(&branch)?.is_none()
                && let Some(destination) =
                    WorkspaceFolder::named(project, branch.as_str()).take()?
                && !destination.folder.has_clone()
            {
                break (branch, destination);
            }
        };
        let earlier =
            SetAside { branch: record.inner_branch().clone(), key: self.folder.key().to_owned() };
        let holds = holds.unwrap_or_else(|| record.holds.clone());
        // Earlier steps' commits have not landed either, so they too must pass a landing's checks.
        let landed = repository
            .tip(&record.branch)?
            .map_or_else(|| repository.resolve("HEAD"), |tip| Ok(Some(tip)))?;
        let base = match landed.zip(repository.resolve(record.base.as_str())?) {
            Some((landed, base)) => repository.merge_base(&landed, &base)?.unwrap_or(base),
            None => record.base.clone(),
        };
        let record = CloneRecord { branch, base, holds, set_aside: Some(earlier), ..record };
        destination.folder.write_record(&record)?;
        fs::rename(self.folder.path(), destination.folder.path())?;
        Ok(destination.folder.describe(Some(record)))
    }
}
