//! This module finds where the work's own commits start. The user has had all the earlier commits,
//! and may have dropped some.

use std::collections::BTreeSet;

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, Repository};

use super::ancestry::within;
use super::parked::WaitingBranch;

/// Only this much of a reflog is read. A run of some hours sees far fewer changes to one branch.
const REFLOG_ENTRIES: &str = "--max-count=1000";

/// These are the commits of a piece of work that the user has had before, or may have had.
#[derive(Default)]
pub struct PriorCommits {
    /// The branch was at this commit when the work began.
    pub base: Option<Commit>,
    /// This was the work's tip when it last landed or was put on a waiting branch.
    pub delivered: Option<Commit>,
    /// A runner was killed while it landed this tip, and the branch lacks it.
    pub in_doubt: Option<Commit>,
}

/// Finds the newest commit in the history of `tip` that the user has had, not counting those that
/// still wait. `old` is the tip of `branch`.
pub(super) fn find(
    repository: &Repository,
    (branch, old): (&Branch, Option<&Commit>),
    waiting: &[WaitingBranch],
    prior: &PriorCommits,
    tip: &Commit,
) -> Result<Option<Commit>> {
    let shared = |other: Option<&Commit>| {
        // Git may have pruned a commit that the user dropped.
        let other = other.map_or(Ok(None), |other| repository.resolve(other.as_str()))?;
        other.map_or(Ok(None), |other| repository.merge_base(tip, &other))
    };
    let mut start = shared(prior.delivered.as_ref())?;
    // The user has not dropped commits that still wait, so they still count as the work's own.
    for earlier in waiting {
        if let Some(commit) = &start
            && repository.contains(&earlier.tip, commit)?
            && !earlier.start.as_ref().map_or(Ok(false), |own| repository.contains(own, commit))?
        {
            start = shared(earlier.start.as_ref())?;
        }
    }
    let in_reflog = old.map_or(Ok(None), |old| newest_in_reflog(repository, branch, old, tip))?;
    for later in [shared(prior.base.as_ref())?, shared(old)?, in_reflog].into_iter().flatten() {
        if start.as_ref().map_or(Ok(true), |start| repository.contains(&later, start))? {
            start = Some(later);
        }
    }
    Ok(start)
}

/// Finds the newest commit on the way to `tip` that the branch once had and has lost. Ringwall may
/// have no note of it: the user merged it, or a runner was killed just after it landed.
fn newest_in_reflog(
    repository: &Repository,
    branch: &Branch,
    old: &Commit,
    tip: &Commit,
) -> Result<Option<Commit>> {
    let mut range = format!("{tip}\n^{old}\n");
    // An agent may merge the default branch, whatever this branch once had of it.
    if let Some(default) = repository.default_branch().ok().filter(|default| default != branch) {
        range.extend(repository.tip(&default)?.map(|default| format!("^{default}\n")));
    }
    let list =
        |range: &str| repository.git(["rev-list", "--first-parent", "--stdin"]).input(range).text();
    let lacking = list(&range)?;
    range.extend(reflog(repository, branch)?.iter().map(|earlier| format!("^{earlier}\n")));
    let never_had = list(&range)?;
    let never_had = BTreeSet::from_iter(never_had.lines());
    Ok(lacking.lines().find(|commit| !never_had.contains(commit)).map(str::parse).transpose()?)
}

/// Finds a commit that the user had and dropped, and that the agent has rewritten too. No history
/// links it to `tip`, which may still hold a copy of it.
pub(super) fn dropped_by_both<'a>(
    repository: &Repository,
    prior: &'a PriorCommits,
    waiting: &[WaitingBranch],
    (old, tip): (&Commit, &Commit),
) -> Result<Option<&'a Commit>> {
    let waiting = waiting.iter().map(|earlier| &earlier.tip);
    let tips: Vec<_> = [old, tip].into_iter().chain(waiting).cloned().collect();
    for (commit, tips) in [(&prior.base, &tips[..2]), (&prior.delivered, &tips[..])] {
        if commit.is_some() && within(repository, commit, tips)?.is_empty() {
            return Ok(commit.as_ref());
        }
    }
    Ok(None)
}

/// Says whether `branch` once had `commit`, and no longer has it.
pub(super) fn has_lost(repository: &Repository, branch: &Branch, commit: &Commit) -> Result<bool> {
    let Some(now) = repository.tip(branch)? else { return Ok(false) };
    Ok(!repository.contains(&now, commit)?
        && !within(repository, [commit], &reflog(repository, branch)?)?.is_empty())
}

fn reflog(repository: &Repository, branch: &Branch) -> Result<Vec<Commit>> {
    let list = repository.git(["rev-list", "--walk-reflogs", REFLOG_ENTRIES]);
    Ok(list.args([&branch.reference(), "--"]).text()?.lines().flat_map(str::parse).collect())
}
