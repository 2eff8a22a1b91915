//! The runner's record of a clone, and what becomes of a clone whose record is damaged.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::ui;
use ringwall_base::{state, version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::make::{self, Made};
use super::prepare::SetupFiles;
use super::{Checkout, Workspace};

const FILE: &str = "clone.json";
const VERSION: u32 = 1;

/// What the runner knows of a clone. No agent can write it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub(super) version: u32,
    /// The branch that its commits land on.
    pub branch: Branch,
    /// The commit that the clone began at.
    pub base: Commit,
    /// The clone's tip when it last landed or was parked.
    pub delivered: Option<Commit>,
    /// A tip whose landing was begun and not seen to end, until the branch is seen to have it.
    #[serde(default)]
    pub(super) in_doubt: Option<Commit>,
    /// The clone's own repository, and then those of its submodules.
    pub(super) repositories: Vec<Made>,
    /// What kept it when it was last read, in words. Nothing is decided by this.
    #[serde(default)]
    pub(super) holds: Vec<String>,
    #[serde(default)]
    pub(super) setup: SetupFiles,
    #[serde(default)]
    pub(super) set_aside: Option<SetAside>,
}

/// Where a clone was before it got a branch of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SetAside {
    /// The name that its branch still has inside the clone.
    pub(super) branch: Branch,
    /// The key of the workspace that it had.
    pub(super) key: String,
}

/// What a workspace has.
pub(super) enum Record {
    NoClone,
    Whole(Box<Origin>),
    /// There is a clone, and its record is missing or makes no sense.
    Damaged,
}

impl Origin {
    pub(super) fn new(branch: &Branch, base: &Commit, repositories: Vec<Made>) -> Origin {
        Origin {
            version: VERSION,
            branch: branch.clone(),
            base: base.clone(),
            delivered: None,
            in_doubt: None,
            repositories,
            holds: Vec::new(),
            setup: SetupFiles::default(),
            set_aside: None,
        }
    }

    /// The newest commit of the clone that the user has had.
    pub fn last_given(&self) -> &Commit {
        self.delivered.as_ref().unwrap_or(&self.base)
    }

    pub(super) fn inner_branch(&self) -> &Branch {
        self.set_aside.as_ref().map_or(&self.branch, |earlier| &earlier.branch)
    }

    /// A clone that was set aside gets its branch only when a person turns to it.
    pub fn cut_branch_if_set_aside(&self, repository: &Repository) -> Result<()> {
        let is_due = self.set_aside.is_some()
            && self.delivered.is_none()
            && repository.tip(&self.branch)?.is_none()
            && repository.resolve(self.base.as_str())?.is_some();
        if is_due { repository.create_branch(&self.branch, &self.base) } else { Ok(()) }
    }
}

impl Checkout {
    /// Where the clone came from, if there is one. It is an error if its record is damaged.
    pub fn origin(&self) -> Result<Option<Origin>> {
        match self.record()? {
            Record::NoClone => Ok(None),
            Record::Whole(origin) => Ok(Some(*origin)),
            Record::Damaged => bail!(
                Failure::system(format!("{} is damaged or missing", self.beside(FILE).display()))
                    .hint(format!("the clone's files are whole, in {}", self.path().display()))
                    .hint(self.advice_on_damage())
            ),
        }
    }

    /// It is an error if a newer Ringwall wrote the record.
    pub(super) fn record(&self) -> Result<Record> {
        let path = self.beside(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        version::check(path.display(), json["version"].as_u64().unwrap_or(0), VERSION)?;
        Ok(match serde_json::from_value(json) {
            _ if !self.has_clone() => Record::NoClone,
            Ok(origin) => Record::Whole(origin),
            Err(_) => Record::Damaged,
        })
    }

    pub(super) fn write_origin(&self, origin: &Origin) -> Result<()> {
        state::write_whole(&self.beside(FILE), serde_json::to_vec_pretty(origin)?)
    }
}

impl Workspace {
    /// Writes a damaged record anew, as if the clone had been made of `branch` at `base`. Whatever
    /// else the clone holds then counts as work.
    pub fn recover(&self, repository: &Repository, branch: &Branch, base: &Commit) -> Result<()> {
        if matches!(self.record()?, Record::Damaged) {
            let branches = make::branches(repository, branch, base)?;
            let made = Made::of(repository, base, &branches, Default::default())?;
            self.write_origin(&Origin::new(branch, base, vec![made]))?;
            ui::warn(format_args!("the record of a clone of {branch} was damaged, and is rebuilt"));
        }
        Ok(())
    }
}
