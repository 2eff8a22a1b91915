//! This module parses what the reader says about one repository of a clone, and works out what
//! would be lost with the clone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::excerpt::listed;
use ringwall_base::git::{Commit, Repository};

use super::make::Made;

/// A message names this many leftovers, which is enough to see what kind of work the clone holds.
const NAMED_LEFTOVERS: usize = 20;

/// A leftover is something that a clone holds and the user's repository does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leftover {
    /// This file differs from its commit, or is new and not ignored.
    Uncommitted(PathBuf),
    /// This is a tag, a stash, or a branch or detached HEAD with commits of its own.
    Reference { repository: PathBuf, name: String },
    /// This is a linked worktree, or a repository that the clone did not start with.
    Repository(PathBuf),
    /// This path holds the state of a rebase or a merge that was not finished.
    Unfinished(PathBuf),
    /// The reader could not read something, and gave this message.
    Unread(String),
    /// A step made commits on the clone's own branch, and the run did not take them.
    Untaken,
}

/// This lists what one repository of a clone holds. Paths are relative to the top of the clone.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) references: BTreeMap<String, Commit>,
    /// These tracked files differ from HEAD. Each has a mark, which stands for its mode and
    /// content.
    pub(super) changed: BTreeMap<String, String>,
    /// These files are new and not ignored. A new folder stands for all in it, and ends in `/`.
    pub(super) untracked: BTreeSet<String>,
    /// This lists the untracked files one by one, if the survey asked for that.
    pub(super) files: Vec<String>,
    pub(super) nested: Vec<PathBuf>,
    staged: BTreeSet<String>,
    others: Vec<Leftover>,
}

/// A changed file has this mark if the reader did not hash it.
pub(super) const UNKNOWN_MARK: &str = "unknown";

impl Survey {
    /// Reads the survey of the repository at `path`. A line that is not understood counts as work.
    pub(super) fn parse(text: &str, path: &Path) -> Survey {
        let whole = |inner: &str| path.join(inner).to_string_lossy().into_owned();
        let mut survey = Survey::default();
        for line in text.split_terminator('\n') {
            let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
            let (first, last) = rest.split_once(' ').unwrap_or((rest, ""));
            match (kind, first.parse::<Commit>()) {
                ("ref", Ok(id)) => drop(survey.references.insert(last.to_owned(), id)),
                ("detached", Ok(id)) => {
                    survey.references.insert(format!("the detached commit {}", id.short()), id);
                }
                ("changed", _) => drop(survey.changed.insert(whole(last), first.to_owned())),
                ("untracked", _) => drop(survey.untracked.insert(whole(rest))),
                ("staged", _) => drop(survey.staged.insert(whole(rest))),
                ("file", _) => survey.files.push(whole(rest)),
                ("nested", _) => survey.nested.push(path.join(rest)),
                ("repositories", _) => survey.others.push(Leftover::Repository(path.join(rest))),
                ("unfinished", _) => survey.others.push(Leftover::Unfinished(path.join(rest))),
                _ => survey.others.push(Leftover::Unread(rest.to_owned())),
            }
        }
        survey
    }

    /// Says whether the reader failed to read anything.
    pub(super) fn is_partial(&self) -> bool {
        self.others.iter().any(|other| matches!(other, Leftover::Unread(_)))
    }

    /// Returns all that the user's `repository` lacks, given that it has the history of `kept`.
    pub(super) fn leftovers(
        self,
        repository: &Repository,
        made: &Made,
        kept: &[Commit],
    ) -> Result<Vec<Leftover>> {
        let within = within(repository, self.references.values(), kept)?;
        let is_kept = |name: &str, id: &Commit| match made.tags.get(name) {
            Some(given) => given == id.as_str(),
            None => !name.starts_with("refs/tags/") && within.contains(id),
        };
        let references = self.references.into_iter().filter(|(name, id)| !is_kept(name, id));
        let references =
            references.map(|(name, _)| Leftover::Reference { repository: made.path.clone(), name });
        let files: BTreeSet<_> = self.changed.into_keys().chain(self.staged).collect();
        let files = files.union(&self.untracked).map(|path| Leftover::Uncommitted(path.into()));
        Ok(references.chain(files).chain(self.others).collect())
    }
}

/// Returns those of `commits` that the repository has. A commit may have been pruned, or never
/// sent.
pub(super) fn existing<'a>(
    repository: &Repository,
    commits: impl IntoIterator<Item = &'a Commit>,
) -> Result<Vec<Commit>> {
    let asked: String = commits.into_iter().map(|commit| format!("{commit}\n")).collect();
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
    let range = within.iter().map(|commit| format!("{commit}\n"));
    let range: String = range.chain(tips.iter().map(|tip| format!("^{tip}\n"))).collect();
    for beyond in repository.git(["rev-list", "--stdin"]).input(range).text()?.lines() {
        within.remove(&beyond.parse()?);
    }
    Ok(within)
}

impl Leftover {
    /// Describes the first of `leftovers`, and then says how many more there are.
    pub fn named(leftovers: &[Leftover]) -> Vec<String> {
        listed(leftovers.iter().map(ToString::to_string), NAMED_LEFTOVERS)
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Leftover::Uncommitted(path) => write!(f, "{} is not committed", path.display()),
            Leftover::Reference { repository, name } if repository.as_os_str().is_empty() => {
                write!(f, "{name} is only there")
            }
            Leftover::Reference { repository, name } => {
                write!(f, "{name} of {} is only there", repository.display())
            }
            Leftover::Repository(path) => write!(f, "{} may hold more work", path.display()),
            Leftover::Unfinished(path) => write!(f, "{} is not finished", path.display()),
            Leftover::Unread(message) => write!(f, "not all could be read: {message}"),
            Leftover::Untaken => f.write_str("its commits were not taken"),
        }
    }
}
