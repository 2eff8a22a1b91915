//! The branch that work starts from, and is meant to be merged into.

use std::sync::OnceLock;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::{Branch, Commit, Repository};

use super::instructions;
use crate::pipeline::Tips;
use crate::unit::{RECORD, UnitId, UnitLocation, UnitRecord, UnitStatus};

/// The upstream is the default branch, or the forge's reference branch once work is known to go
/// there. No agent can write either, so prompts, skills and rules are read from it.
pub struct Upstream {
    pub default_branch: Branch,
    pub(super) repository: Repository,
    /// The git reference that stands in for the default branch, if one does.
    stand_in: OnceLock<String>,
}

impl Upstream {
    pub(super) fn of(repository: &Repository) -> Result<Upstream> {
        Ok(Upstream {
            default_branch: repository.default_branch()?,
            repository: repository.clone(),
            stand_in: OnceLock::new(),
        })
    }

    /// Makes `reference` stand in for the default branch. Only the first call counts.
    pub fn follow(&self, reference: String) {
        self.stand_in.get_or_init(|| reference);
    }

    pub fn tip(&self) -> Result<Commit> {
        let branch = &self.default_branch;
        let reference = self.stand_in.get().cloned().unwrap_or_else(|| branch.reference());
        self.repository.resolve(&reference)?.with_context(|| {
            Failure::usage(format!("{branch} has no commit yet")).hint("make a first commit")
        })
    }

    /// Returns the commit at which `head` left the history of `other`.
    pub fn fork(&self, head: &Commit, other: &Commit) -> Result<Commit> {
        let fork = self.repository.merge_base(head, other)?;
        fork.with_context(|| format!("the work shares no history with {}", self.default_branch))
    }

    /// Returns the commit at which `head` left the upstream.
    pub fn base_of(&self, head: &Commit) -> Result<Commit> {
        self.fork(head, &self.tip()?)
    }

    /// Returns a commit like `head`, in which the settings and instructions for agents are as they
    /// were when `head` left the upstream. An author thus cannot instruct its reviewer.
    pub fn for_reading(&self, head: &Commit) -> Result<Commit> {
        let tips = Tips { base: self.base_of(head)?, head: head.clone() };
        instructions::for_review(&self.repository, &tips)
    }

    /// Says whether the unit is merged, which it is once its record here says "implemented".
    pub fn has_merged(&self, id: &UnitId) -> Result<bool> {
        is_implemented_at(&self.repository, &self.place()?, id)
    }

    pub(in crate::pipeline) fn files(&self) -> Result<FileTree> {
        Ok(FileTree::Commit(self.repository.clone(), self.tip()?))
    }

    pub(super) fn read(&self, path: &str) -> Result<Option<String>> {
        self.place()?.read(&self.repository, path)
    }

    fn place(&self) -> Result<UnitLocation> {
        Ok(UnitLocation::Branch(self.default_branch.clone(), self.tip()?))
    }
}

/// Says whether the unit's record at `place` says "implemented".
pub(in crate::pipeline) fn is_implemented_at(
    repository: &Repository,
    place: &UnitLocation,
    id: &UnitId,
) -> Result<bool> {
    let record = place.read(repository, &id.file(RECORD))?;
    let record = record.and_then(|text| UnitRecord::parse(&text).ok());
    Ok(record.is_some_and(|record| record.status() == UnitStatus::Implemented))
}
