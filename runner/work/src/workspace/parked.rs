//! This module keeps commits that could not land. They wait on `sandbox/BRANCH`, whose reflog says
//! why.

use std::fmt;

use anyhow::{Result, bail};
use ringwall_base::git::{Branch, Commit, Repository};
use serde::Serialize;

use super::holder::BranchHolder;
use super::{merge_command, start};

const FOLDER: &str = "sandbox";
const REASON_PREFIX: &str = "ringwall: ";

/// In a reflog's entry, this text separates the reason from the commit that the work starts after.
const START_MARK: &str = " | after ";

/// The search for a free name ends here, since nobody lets this many sets of commits wait for one
/// branch.
const MOST_NAMES: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Parked {
    /// The commits are meant for this branch.
    pub branch: Branch,
    /// The commits wait on this branch: `sandbox/BRANCH`, or a numbered name when that one is
    /// taken.
    pub waiting_on: Branch,
    pub tip: Commit,
    pub commits: u64,
    pub reason: String,
    /// This shell command takes the commits.
    pub command: String,
}

/// This is a branch whose name has the form that Ringwall gives to branches on which commits wait.
pub(super) struct WaitingBranch {
    pub(super) name: Branch,
    pub(super) tip: Commit,
    /// The commits are meant for this branch.
    pub(super) branch: Branch,
    /// This is the newest commit that is not the work's own, if the reflog notes it.
    pub(super) start: Option<Commit>,
    /// This says why the commits wait. It is absent unless Ringwall was the last to move this
    /// branch.
    reason: Option<String>,
}

/// Returns all commits that wait, except those that the user has since merged.
pub fn parked(repository: &Repository) -> Result<Vec<Parked>> {
    let mut all = Vec::new();
    for waiting in list(repository, None)? {
        // The user may have made a branch with such a name for a purpose of their own.
        if waiting.reason.is_some() || repository.tip(&waiting.branch)?.is_some() {
            all.extend(Some(waiting.describe(repository)?).filter(|parked| parked.commits > 0));
        }
    }
    Ok(all)
}

/// Returns the waiting branches of `branch` that are as Ringwall left them. Ringwall changes no
/// other.
pub(super) fn own(repository: &Repository, branch: &Branch) -> Result<Vec<WaitingBranch>> {
    let mut all = list(repository, Some(branch))?;
    all.retain(|waiting| waiting.reason.is_some());
    Ok(all)
}

fn list(repository: &Repository, only_for: Option<&Branch>) -> Result<Vec<WaitingBranch>> {
    let branches = repository.branches()?;
    let mut all = Vec::new();
    for (name, tip) in &branches {
        let Some((folder, rest)) = name.as_str().split_once('/') else { continue };
        let is_branch = branches.iter().any(|(branch, _)| branch.as_str() == rest)
            || only_for.is_some_and(|branch| branch.as_str() == rest);
        let Ok(branch) = (if is_branch { rest } else { unnumbered(rest) }).parse() else {
            continue;
        };
        if unnumbered(folder) != FOLDER || only_for.is_some_and(|wanted| *wanted != branch) {
            continue;
        }
        // Commits that the user took, and has since dropped or rewritten, do not wait again.
        if start::has_lost(repository, &branch, tip)? {
            continue;
        }
        let log = ["log", "--walk-reflogs", "-1", "--no-show-signature", "--format=%gs"];
        let logged = repository.git(log).args([&name.reference(), "--"]).text()?;
        // `cut` and `land` are no reasons to wait. Ringwall writes them when a branch of such a
        // name is itself worked on.
        let note = logged.strip_prefix(REASON_PREFIX);
        let note =
            note.filter(|note| !["cut", "land"].contains(&note.split(':').next().unwrap_or("")));
        let marked = note.and_then(|note| note.rsplit_once(START_MARK));
        let start = marked.and_then(|(_, id)| id.parse::<Commit>().ok());
        all.push(WaitingBranch {
            name: name.clone(),
            tip: tip.clone(),
            branch,
            start: start.map_or(Ok(None), |start| repository.resolve(start.as_str()))?,
            reason: marked.map(|(reason, _)| reason).or(note).map(str::to_owned),
        });
    }
    Ok(all)
}

fn unnumbered(name: &str) -> &str {
    let numbered = name.rsplit_once('+').filter(|(_, number)| number.parse::<u32>().is_ok());
    numbered.map_or(name, |(name, _)| name)
}

/// Puts `tip` on the first waiting branch where that overwrites nothing.
pub(super) fn park(
    repository: &Repository,
    branch: &Branch,
    (start, tip): (Option<&Commit>, &Commit),
    reason: &str,
) -> Result<Parked> {
    let note = format!("{REASON_PREFIX}{reason}{START_MARK}{}", start.map_or("-", Commit::as_str));
    let merged = repository.tip(branch)?;
    let mut names = Vec::new();
    for earlier in own(repository, branch)? {
        let is_spare = repository.contains(tip, &earlier.tip)?
            || merged
                .as_ref()
                .map_or(Ok(false), |merged| repository.contains(merged, &earlier.tip))?;
        if earlier.tip == *tip
            || is_spare
                && matches!(BranchHolder::of(repository, &earlier.name)?, BranchHolder::Nobody)
        {
            names.push((earlier.name.to_string(), earlier.tip.to_string()));
        }
    }
    names.sort_by_key(|(_, old)| old != tip.as_str());
    // A branch called `sandbox` rules out every name below it, so the folder is numbered too.
    let numbered = (2..MOST_NAMES).flat_map(|number| {
        [format!("{FOLDER}/{branch}+{number}"), format!("{FOLDER}+{number}/{branch}")]
    });
    let new = [format!("{FOLDER}/{branch}")].into_iter().chain(numbered);
    let mut refusal = String::new();
    for (name, old) in names.into_iter().chain(new.map(|name| (name, String::new()))) {
        let name = Branch::try_from(name)?;
        // Git refuses a new name that is taken, or that another branch is in the way of.
        let update = repository.git(["update-ref", "--no-deref", "--create-reflog", "-m", &note]);
        let ran = update.args([&name.reference(), tip.as_str(), &old]).attempt()?;
        if ran.code == Some(0) {
            let branch = branch.clone();
            let tip = tip.clone();
            let start = start.cloned();
            return WaitingBranch { name, tip, branch, start, reason: Some(reason.to_owned()) }
                .describe(repository);
        }
        refusal = ran.message;
    }
    bail!("cannot make a branch for the commits of {branch} to wait on: {refusal}")
}

impl WaitingBranch {
    pub(super) fn describe(self, repository: &Repository) -> Result<Parked> {
        let (command, commits) = merge_command::of(repository, &self)?;
        let reason = self.reason.unwrap_or_else(|| {
            "of something that their reflog does not say: read them first, since they may build on \
             commits that you dropped"
                .to_owned()
        });
        let WaitingBranch { branch, name: waiting_on, tip, .. } = self;
        Ok(Parked { branch, waiting_on, tip, commits, reason, command })
    }
}

impl fmt::Display for Parked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parked { commits, waiting_on, reason, command, .. } = self;
        let subject = if *commits == 1 { "commit waits" } else { "commits wait" };
        write!(f, "{commits} {subject} on {waiting_on}, because {reason}.\n  To merge: {command}")
    }
}
