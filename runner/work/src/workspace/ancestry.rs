//! This module asks git which commits a repository has, and which are in the history of others.

use std::collections::BTreeSet;

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};

/// Returns those of `commits` that the repository has. A commit may have been pruned, or never
/// sent.
pub(super) fn existing<'a>(
    repository: &Repository,
    commits: impl IntoIterator<Item = &'a Commit>,
) -> Result<Vec<Commit>> {
    let asked: String = commits.into_iter().map(|commit| format!("{commit}\n")).collect();
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let check = repository.git(["cat-file", "--batch-check=%(objecttype) %(objectname)"]);
    let found = check.input(asked).text()?;
    Ok(found.lines().filter_map(|line| line.strip_prefix("commit ")?.parse().ok()).collect())
}

/// Returns those of `commits` that are in the history of `tips`.
pub(super) fn within<'a>(
    repository: &Repository,
    commits: impl IntoIterator<Item = &'a Commit>,
    tips: &[Commit],
) -> Result<BTreeSet<Commit>> {
    let mut within = BTreeSet::from_iter(existing(repository, commits)?);
    if within.iter().all(|commit| tips.contains(commit)) {
        return Ok(within);
    }
    let range = within.iter().map(|commit| format!("{commit}\n"));
    let range: String = range.chain(tips.iter().map(|tip| format!("^{tip}\n"))).collect();
    for beyond in repository.git(["rev-list", "--stdin"]).input(range).text()?.lines() {
        within.remove(&beyond.parse()?);
    }
    Ok(within)
}
