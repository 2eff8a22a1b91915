//! This module turns what the user typed into a branch to work on.

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::ui;

use crate::unit::{self, Unit, UnitId, Variant};

/// This is a branch to work on, which may not exist yet.
pub struct BranchTarget {
    pub branch: Branch,
    /// For a variant, this is the branch that it starts from. Otherwise it is `branch` itself.
    main_line: Branch,
    unit: Option<Unit>,
}

impl BranchTarget {
    pub fn of_unit(repository: &Repository, query: &str) -> Result<BranchTarget> {
        let unit = unit::find(repository, query)?;
        if unit.record.status().is_frozen() {
            ui::warn(format_args!("{} is {}", unit.id, unit.record.status()));
        }
        Ok(BranchTarget {
            branch: unit.branch.clone(),
            main_line: unit.branch.clone(),
            unit: Some(unit),
        })
    }

    pub fn of_branch(repository: &Repository, branch: Branch) -> BranchTarget {
        let unit =
            unit::find(repository, branch.as_str()).ok().filter(|unit| unit.branch == branch);
        BranchTarget { main_line: branch.clone(), branch, unit }
    }

    pub fn variant(self, variant: Option<&Variant>) -> Result<BranchTarget> {
        let branch = variant.map_or(Ok(self.branch), |variant| variant.of(&self.main_line))?;
        Ok(BranchTarget { branch, ..self })
    }

    pub(super) fn unit(&self) -> Option<UnitId> {
        let named = || UnitId::of_branch(self.branch.as_str()).map(|(id, _)| id);
        self.unit.as_ref().map(|unit| unit.id.clone()).or_else(named)
    }

    /// Returns the branch's tip, and creates the branch if need be. A new branch starts at
    /// `origin`'s branch of that name, at the branch that it is a variant of, or else at the commit
    /// that is checked out.
    pub(super) fn cut(&self, repository: &Repository) -> Result<Commit> {
        if let Some(tip) = repository.tip(&self.branch)? {
            return Ok(tip);
        }
        let pushed = |branch| repository.resolve(&format!("refs/remotes/origin/{branch}"));
        let start = match (pushed(&self.branch)?, &self.unit) {
            (Some(start), _) => start,
            (None, Some(unit)) => unit.cut(repository)?,
            (None, None) => (repository.tip(&self.main_line)?.or(pushed(&self.main_line)?))
                .map_or_else(|| repository.head(), Ok)?,
        };
        if repository.tip(&self.branch)?.is_none() {
            repository.create_branch(&self.branch, &start)?;
            ui::note(format_args!("Cut {} at {}.", self.branch, start.short()));
        }
        Ok(start)
    }
}
