//! This module describes to people the clones that hold more than what landed.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::git::{Branch, Repository, shell_word};
use ringwall_base::project::Project;
use serde::Serialize;

use super::record::RecordState;
use super::{CloneRecord, WorkspaceFolder};

/// This is what people are told about a clone.
#[derive(Clone, Serialize)]
pub struct KeptClone {
    /// This is the clone's branch. If the clone's record is damaged, it may be the folder's name.
    pub branch: String,
    pub path: PathBuf,
    /// This is `run` or `work`, for the `ringwall` command that resumes the clone.
    pub resume: &'static str,
    /// This is the whole command that resumes the clone, if any command can.
    pub command: Option<String>,
    /// These are the reasons why the clone was kept, as of when it was last read.
    pub holds: Vec<String>,
    pub damaged: bool,
    /// This is the run whose step had the clone, such as `r12`.
    #[serde(skip)]
    pub run: Option<String>,
    #[serde(skip)]
    pub is_set_aside: bool,
    #[serde(skip)]
    pub folder: WorkspaceFolder,
}

impl KeptClone {
    /// Returns every clone of the project, whether or not a run is using it.
    pub fn all(project: &Project) -> Result<Vec<KeptClone>> {
        WorkspaceFolder::all(project)?
            .iter()
            .filter_map(|folder| folder.kept().transpose())
            .collect()
    }

    /// Returns the project's clones that no run is using.
    pub fn idle(project: &Project) -> Result<Vec<KeptClone>> {
        let mut idle = Vec::new();
        for kept in KeptClone::all(project)? {
            if !kept.folder.is_taken()? {
                idle.push(kept);
            }
        }
        Ok(idle)
    }

    /// Returns the branch, if this is that branch's own clone and not a step's.
    pub fn own_branch(&self) -> Option<Branch> {
        self.branch.parse().ok().filter(|branch| self.folder.is_of(branch))
    }

    /// Returns the names by which a person may refer to the clone. No other clone has the first.
    pub fn names(&self) -> Vec<String> {
        let branch = self.branch.clone();
        let key = self.folder.key().to_owned();
        if self.own_branch().is_some() { vec![branch, key] } else { vec![key, branch] }
    }

    /// Says how a person can resume or delete the clone.
    pub fn advice(&self) -> String {
        let delete =
            format!("`ringwall clean {} --force` deletes it", shell_word(&self.names()[0]));
        match &self.command {
            Some(command) => format!("`{command}` resumes the clone, and {delete}"),
            None => format!("copy what you need from the clone; then {delete}"),
        }
    }
}

/// An agent chose parts of this text, so whoever shows it must escape it.
impl fmt::Display for KeptClone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A clone is kept in {}", self.path.display())?;
        let damage = self.damaged.then_some("its record is damaged");
        for reason in self.holds.iter().map(String::as_str).chain(damage) {
            write!(f, "\n  {reason}")?;
        }
        write!(f, "\n  {}.", self.advice())
    }
}

impl WorkspaceFolder {
    /// Describes the clone, if there is one.
    pub fn kept(&self) -> Result<Option<KeptClone>> {
        Ok(match self.record_state()? {
            RecordState::NoClone => None,
            RecordState::Whole(record) => Some(self.describe(Some(*record))),
            RecordState::Damaged => Some(self.describe(None)),
        })
    }

    pub(super) fn advice_on_damage(&self) -> String {
        self.describe(None).advice()
    }

    pub(super) fn describe(&self, record: Option<CloneRecord>) -> KeptClone {
        let branch =
            record.as_ref().map(|record| record.branch.clone()).or_else(|| self.guess_branch());
        let own = branch.as_ref().filter(|branch| self.is_of(branch));
        let set_aside = record.as_ref().and_then(|record| record.set_aside.as_ref());
        // A step's workspace is named after its run, and a draft's after its unit.
        let name = set_aside.map_or(self.key(), |earlier| &earlier.key);
        let parts: Vec<_> = name.split('-').collect();
        let is_run = |word: &&str| {
            word.strip_prefix('r').is_some_and(|number| number.parse::<u64>().is_ok())
        };
        let run = Some(parts[0]).filter(is_run).filter(|_| own.is_none() || set_aside.is_some());
        let command = match (own, run, &parts[..]) {
            (Some(branch), ..) => Some(format!("run --branch {}", shell_word(branch.as_str()))),
            (_, Some(run), [_, "reopened", step, _]) => Some(format!("reopen {run} {step}")),
            (_, Some(run), _) => Some(format!("work {run}")),
            _ => parts[0].parse::<u32>().ok().map(|unit| format!("agent specifier {unit}")),
        };
        KeptClone {
            path: self.path(),
            resume: if own.is_some() { "run" } else { "work" },
            command: command.map(|arguments| format!("ringwall {arguments}")),
            branch: branch.map_or(self.key().to_owned(), |branch| branch.to_string()),
            damaged: record.is_none(),
            run: run.map(str::to_owned),
            is_set_aside: set_aside.is_some(),
            holds: record.map(|record| record.holds).unwrap_or_default(),
            folder: self.clone(),
        }
    }

    /// Finds the branch that this workspace belongs to, as far as its key shows that.
    fn guess_branch(&self) -> Option<Branch> {
        let branches = Repository::around(self.project.root()).and_then(|found| found.branches());
        let branches = branches.into_iter().flatten().map(|(branch, _)| branch);
        branches.chain(self.readable_name().parse()).find(|branch| self.is_of(branch))
    }
}
