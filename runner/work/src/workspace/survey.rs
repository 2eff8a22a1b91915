//! This module parses what the reader says about one repository of a clone, and works out what
//! would be lost with the clone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};

use super::Leftover;
use super::ancestry::within;
use super::make::ClonedRepository;

/// This lists what one repository of a clone holds. Paths are relative to the top of the clone.
#[derive(Default)]
pub(super) struct CloneSurvey {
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

impl CloneSurvey {
    /// Reads the survey of the repository at `path`. A line that is not understood counts as work.
    pub(super) fn parse(text: &str, path: &Path) -> CloneSurvey {
        let whole = |inner: &str| path.join(inner).to_string_lossy().into_owned();
        let mut survey = CloneSurvey::default();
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
        cloned: &ClonedRepository,
        kept: &[Commit],
    ) -> Result<Vec<Leftover>> {
        let within = within(repository, self.references.values(), kept)?;
        let is_kept = |name: &str, id: &Commit| match cloned.tags.get(name) {
            Some(given) => given == id.as_str(),
            None => !name.starts_with("refs/tags/") && within.contains(id),
        };
        let references = self.references.into_iter().filter(|(name, id)| !is_kept(name, id));
        let references = references
            .map(|(name, _)| Leftover::Reference { repository: cloned.path.clone(), name });
        let files: BTreeSet<_> = self.changed.into_keys().chain(self.staged).collect();
        let files = files.union(&self.untracked).map(|path| Leftover::Uncommitted(path.into()));
        Ok(references.chain(files).chain(self.others).collect())
    }
}
