//! This module turns what the user typed into a branch to work on.

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::ui;

use crate::unit::{self, Unit, UnitId, Variant};
use crate::workspace::Kept;

/// This is a branch to work on, which may not exist yet.
pub struct Target {
    pub branch: Branch,
    /// For a variant, this is the branch that it starts from. Otherwise it is `branch` itself.
    main_line: Branch,
    unit: Option<Unit>,
}

impl Target {
    pub fn of_unit(repository: &Repository, words: &str) -> Result<Target> {
        let unit = unit::find(repository, words)?;
        if unit.record.status().is_frozen() {
            ui::warn(format_args!("{} is {}", unit.id, unit.record.status()));
        }
        Ok(Target { branch: unit.branch.clone(), main_line: unit.branch.clone(), unit: Some(unit) })
    }

    pub fn of_branch(repository: &Repository, branch: Branch) -> Target {
        let unit =
            unit::find(repository, branch.as_str()).ok().filter(|unit| unit.branch == branch);
        Target { main_line: branch.clone(), branch, unit }
    }

    pub fn variant(self, variant: Option<&Variant>) -> Result<Target> {
        let branch = variant.map_or(Ok(self.branch), |variant| variant.of(&self.main_line))?;
        Ok(Target { branch, ..self })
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

/// Returns the one of `candidates` that `query` names: by its branch, or else as a unit. With no
/// query there must be just one candidate. Messages call a candidate a `noun`, and `names` gives
/// its branch and its id.
pub fn choose<T>(
    mut candidates: Vec<T>,
    words: Option<&str>,
    noun: &str,
    names: impl Fn(&T) -> Vec<String>,
) -> Result<T> {
    let shown = |all: &[T]| {
        all.iter().filter_map(|one| names(one).into_iter().next()).collect::<Vec<_>>().join(", ")
    };
    let all = shown(&candidates);
    if let Some(words) = words {
        let exact = |one: &T| names(one).iter().any(|name| name == words);
        let unit = |one: &T| names(one).iter().any(|name| is_of_unit(name, words));
        let any_exact = candidates.iter().any(exact);
        candidates.retain(|one| if any_exact { exact(one) } else { unit(one) });
    }
    if candidates.len() > 1 {
        let message = format!("there is more than one {noun}: {}", shown(&candidates));
        anyhow::bail!(Failure::usage(message).hint("name the one that you mean"));
    }
    candidates.pop().with_context(|| match words {
        Some(words) if !all.is_empty() => {
            Failure::usage(format!("there is no {noun} for {words:?}, only for {all}"))
        }
        _ => Failure::usage(format!("this project has no {noun}")),
    })
}

/// Returns the clone that `query` names. A clone that was set aside has its unit's name too, so
/// that name chooses it only when no other clone matches.
pub fn choose_clone(clones: Vec<Kept>, words: Option<&str>) -> Result<Kept> {
    let is_named = |kept: &Kept| words.is_some_and(|words| kept.branch == words);
    let is_meant =
        |kept: &&Kept| words.is_none_or(|words| is_named(kept) || is_of_unit(&kept.branch, words));
    let has_usual = clones.iter().filter(is_meant).any(|kept| !kept.is_set_aside);
    let clones =
        clones.into_iter().filter(|kept| !has_usual || !kept.is_set_aside || is_named(kept));
    choose(clones.collect(), words, "clone", Kept::names)
}

fn is_of_unit(branch: &str, words: &str) -> bool {
    UnitId::of_branch(branch).is_some_and(|(id, _)| id.answers_to(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_chooses_one_candidate_or_lists_those_that_it_could_mean() {
        let chosen = |words| {
            let all = vec!["task-0001-a", "task-0001-a--b", "task-0002-c", "fix"];
            choose(all, words, "clone", |name| vec![name.to_string()]).map_err(|e| e.to_string())
        };
        assert_eq!(chosen(Some("2")), Ok("task-0002-c"));
        assert_eq!(chosen(Some("task-0001-a")), Ok("task-0001-a"));
        assert!(chosen(Some("1")).unwrap_err().ends_with(": task-0001-a, task-0001-a--b"));
        assert!(chosen(Some("fi")).unwrap_err().starts_with("there is no clone"));
        assert!(chosen(None).unwrap_err().starts_with("there is more than one"));
    }
}
