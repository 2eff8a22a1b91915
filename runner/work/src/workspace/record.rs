//! This module reads and writes the runner's record of a clone, and rebuilds one that is damaged.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::ui;
use ringwall_base::{state, version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::make::{self, ClonedRepository};
use super::prepare::SetupFiles;
use super::{Workspace, WorkspaceFolder};

const FILE: &str = "clone.json";
const VERSION: u32 = 1;

/// This is what the runner knows about a clone. No agent can write it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CloneRecord {
    pub(super) version: u32,
    /// The clone's commits land on this branch.
    pub branch: Branch,
    /// The clone began at this commit.
    pub base: Commit,
    /// This was the clone's tip when its commits last landed or were put on a waiting branch.
    pub delivered: Option<Commit>,
    /// A landing of this tip began and was not seen to end. The field is cleared once the branch is
    /// seen to have the tip.
    #[serde(default)]
    pub(super) in_doubt: Option<Commit>,
    /// The clone's own repository comes first, and then those of its submodules.
    pub(super) repositories: Vec<ClonedRepository>,
    /// These texts say why the clone was kept when it was last read. They are only shown, and
    /// decide nothing.
    #[serde(default)]
    pub(super) holds: Vec<String>,
    #[serde(default)]
    pub(super) setup: SetupFiles,
    #[serde(default)]
    pub(super) set_aside: Option<SetAside>,
    /// A person's sandbox was given a remote of this name, whose branches are no work of the clone's.
    #[serde(default)]
    pub(super) remote: Option<String>,
}

/// This says where a clone was before it was set aside on a branch of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SetAside {
    /// The branch still has this name inside the clone.
    pub(super) branch: Branch,
    /// This is the key of the workspace that the clone was in.
    pub(super) key: String,
}

/// This says whether a workspace has a clone, and whether the clone's record can be read.
pub(super) enum RecordState {
    NoClone,
    Whole(Box<CloneRecord>),
    /// There is a clone, and its record is missing or makes no sense.
    Damaged,
}

impl CloneRecord {
    pub(super) fn new(
        branch: &Branch,
        base: &Commit,
        repositories: Vec<ClonedRepository>,
    ) -> CloneRecord {
        CloneRecord {
            version: VERSION,
            branch: branch.clone(),
            base: base.clone(),
            delivered: None,
            in_doubt: None,
            repositories,
            holds: Vec::new(),
            setup: SetupFiles::default(),
            set_aside: None,
            remote: None,
        }
    }

    /// Returns the newest commit of the clone that the user has had.
    pub fn last_given(&self) -> &Commit {
        self.delivered.as_ref().unwrap_or(&self.base)
    }

    pub(super) fn inner_branch(&self) -> &Branch {
        self.set_aside.as_ref().map_or(&self.branch, |earlier| &earlier.branch)
    }

    /// Creates the branch of a clone that was set aside. Such a clone gets its branch only when a
    /// person resumes or lands it.
    pub fn cut_branch_if_set_aside(&self, repository: &Repository) -> Result<()> {
        let is_due = self.set_aside.is_some()
            && self.delivered.is_none()
            && repository.tip(&self.branch)?.is_none()
            && repository.resolve(self.base.as_str())?.is_some();
        if is_due { repository.create_branch(&self.branch, &self.base) } else { Ok(()) }
    }
}

impl WorkspaceFolder {
    /// Returns the clone's record, if there is a clone. It fails if the record is damaged.
    pub fn clone_record(&self) -> Result<Option<CloneRecord>> {
        match self.record_state()? {
            RecordState::NoClone => Ok(None),
            RecordState::Whole(record) => Ok(Some(*record)),
            RecordState::Damaged => bail!(
                Failure::system(format!("{} is damaged or missing", self.beside(FILE).display()))
                    .hint(format!("the clone's files are whole, in {}", self.path().display()))
                    .hint(self.advice_on_damage())
            ),
        }
    }

    /// Reads the record, and fails if a newer Ringwall wrote it.
    pub(super) fn record_state(&self) -> Result<RecordState> {
        let path = self.beside(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        version::check(path.display(), json["version"].as_u64().unwrap_or(0), VERSION)?;
        Ok(match serde_json::from_value(json) {
            _ if !self.has_clone() => RecordState::NoClone,
            Ok(record) => RecordState::Whole(record),
            Err(_) => RecordState::Damaged,
        })
    }

    pub(super) fn write_record(&self, record: &CloneRecord) -> Result<()> {
        state::write_whole(&self.beside(FILE), serde_json::to_vec_pretty(record)?)
    }
}

impl Workspace {
    /// Writes a damaged record anew, as if the clone had been made of `branch` at `base`. Whatever
    /// else the clone holds then counts as work.
    pub fn recover(&self, repository: &Repository, branch: &Branch, base: &Commit) -> Result<()> {
        if matches!(self.folder.record_state()?, RecordState::Damaged) {
            let branches = make::branches(repository, branch, base)?;
            let cloned = ClonedRepository::of(repository, base, &branches, Default::default())?;
            self.folder.write_record(&CloneRecord::new(branch, base, vec![cloned]))?;
            ui::warn(format_args!("the record of a clone of {branch} was damaged, and is rebuilt"));
        }
        Ok(())
    }
}
