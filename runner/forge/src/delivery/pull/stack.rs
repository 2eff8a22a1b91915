//! A unit is stacked if it started from the branch of a blocker that is not merged yet.

use anyhow::Result;
use ringwall_base::git::Commit;
use ringwall_work::pipeline::{ProjectContext, commits};
use ringwall_work::unit::{self, Unit, UnitId};

use crate::forge::{Forge, Pull};

/// The units that one job builds on.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) forge: &'a Forge,
    pub(super) after: &'a [UnitId],
}

impl Stack<'_> {
    /// Returns the blockers that the reference branch does not have yet.
    pub(super) fn unmerged_blockers(self) -> Result<Vec<Unit>> {
        let mut units = Vec::new();
        for id in self.after {
            if !self.context.upstream.has_merged(id)? {
                units.push(unit::find(&self.context.repository, &id.to_string())?);
            }
        }
        Ok(units)
    }

    /// Returns the branch that the pull request should be aimed at. That is the branch which the
    /// unit is stacked on, or else the reference branch. A base that a person chose is kept.
    pub(super) fn base_for(self, pull: Option<&Pull>) -> Result<String> {
        // No pull request can be aimed at a branch of the fork that it comes from.
        let below = self.unmerged_blockers()?.pop().filter(|_| !self.forge.pushes_to_fork());
        let wanted = below.map_or(self.forge.base.clone(), |unit| unit.branch);
        let Some(pull) = pull.filter(|pull| pull.base != wanted.as_str()) else {
            return Ok(wanted.to_string());
        };
        let below = unit::find(&self.context.repository, &pull.base).ok();
        let was_stacked = below
            .is_some_and(|unit| unit.branch.as_str() == pull.base && self.after.contains(&unit.id));
        Ok(if was_stacked { wanted.to_string() } else { pull.base.clone() })
    }

    /// Says whether the work's `base` has changes that the reference branch, at `reference_tip`,
    /// lacks. A stacked unit is reviewed from its blocker's tip, so whatever was later taken out of
    /// the blocker would come back with this unit, unreviewed.
    pub(super) fn has_stray_base(self, base: &Commit, reference_tip: &Commit) -> Result<bool> {
        let repository = &self.context.repository;
        if self.after.is_empty() || repository.contains(reference_tip, base)? {
            return Ok(false);
        }
        let (tree, is_clean) = commits::merged_tree(repository, base, reference_tip)?;
        Ok(!is_clean || !commits::changed(repository, reference_tip, &tree)?.is_empty())
    }
}
