//! This module finds the sandbox or the clone that the user means by a name.

use anyhow::{Context, Result};
use ringwall_base::error::Failure;

use crate::unit::UnitId;
use crate::workspace::KeptClone;

/// Returns the one of `candidates` that `query` names: by its branch, or else as a unit. With no
/// query there must be just one candidate. Messages call a candidate a `noun`, and `names` gives
/// its branch and its id.
pub fn choose<T>(
    mut candidates: Vec<T>,
    query: Option<&str>,
    noun: &str,
    names: impl Fn(&T) -> Vec<String>,
) -> Result<T> {
    let shown = |all: &[T]| {
        all.iter()
            .filter_map(|candidate| names(candidate).into_iter().next())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let all = shown(&candidates);
    if let Some(query) = query {
        let exact = |candidate: &T| names(candidate).iter().any(|name| name == query);
        let unit = |candidate: &T| names(candidate).iter().any(|name| is_of_unit(name, query));
        let any_exact = candidates.iter().any(exact);
        candidates.retain(|candidate| if any_exact { exact(candidate) } else { unit(candidate) });
    }
    if candidates.len() > 1 {
        let message = format!("there is more than one {noun}: {}", shown(&candidates));
        anyhow::bail!(Failure::usage(message).hint("name the one that you mean"));
    }
    candidates.pop().with_context(|| match query {
        Some(query) if !all.is_empty() => {
            Failure::usage(format!("there is no {noun} for {query:?}, only for {all}"))
        }
        _ => Failure::usage(format!("this project has no {noun}")),
    })
}

/// Returns the clone that `query` names. A clone that was set aside has its unit's name too, so
/// that name chooses it only when no other clone matches.
pub fn choose_clone(clones: Vec<KeptClone>, query: Option<&str>) -> Result<KeptClone> {
    let is_named = |kept: &KeptClone| query.is_some_and(|query| kept.branch == query);
    let is_meant = |kept: &&KeptClone| {
        query.is_none_or(|query| is_named(kept) || is_of_unit(&kept.branch, query))
    };
    let has_usual = clones.iter().filter(is_meant).any(|kept| !kept.is_set_aside);
    let clones =
        clones.into_iter().filter(|kept| !has_usual || !kept.is_set_aside || is_named(kept));
    choose(clones.collect(), query, "clone", KeptClone::names)
}

fn is_of_unit(branch: &str, query: &str) -> bool {
    UnitId::of_branch(branch).is_some_and(|(id, _)| id.answers_to(query))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_chooses_one_candidate_or_lists_those_that_it_could_mean() {
        let chosen = |query| {
            let all = vec!["task-0001-a", "task-0001-a--b", "task-0002-c", "fix"];
            choose(all, query, "clone", |name| vec![name.to_string()])
                .map_err(|error| error.to_string())
        };
        assert_eq!(chosen(Some("2")), Ok("task-0002-c"));
        assert_eq!(chosen(Some("task-0001-a")), Ok("task-0001-a"));
        assert!(chosen(Some("1")).unwrap_err().ends_with(": task-0001-a, task-0001-a--b"));
        assert!(chosen(Some("fi")).unwrap_err().starts_with("there is no clone"));
        assert!(chosen(None).unwrap_err().starts_with("there is more than one"));
    }
}
