//! A unit of work is a folder `changes/NNNN-name/` with a record, and perhaps a spec and a plan.
//!
//! A unit begins in the checkout. Once it has a branch, the copy on that branch is the one that
//! counts, until the unit is finished and merged.

mod adopt;
mod blockers;
mod create;
mod find;
mod kind;
mod name;
mod record;
mod vouch;

use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::ui;
use ringwall_base::{small_file, state};

pub use self::adopt::{Adopted, SOURCE};
pub use self::blockers::blocker_names;
pub use self::create::{NewUnit, create};
pub use self::find::{ListedUnit, find, list};
pub use self::kind::{UnitKind, UnitStatus};
pub use self::name::{UnitId, Variant};
pub use self::record::{LogAuthor, UnitRecord};
use crate::workspace::{self, Landing};

pub const FOLDER: &str = "changes";
pub const RECORD: &str = "record.md";
pub const SPEC: &str = "spec.md";
pub const PLAN: &str = "plan.md";

/// A year of daily log entries fills a tenth of this limit.
const FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Unit {
    pub id: UnitId,
    pub record: UnitRecord,
    /// This is the unit's branch, which may not exist yet.
    pub branch: Branch,
    pub place: UnitLocation,
}

/// A location says where a unit was read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnitLocation {
    Checkout,
    /// The unit was read from the tip of a branch that is not checked out here.
    Branch(Branch, Commit),
}

/// Returns the commit at which `commit` left the history of `trusted`, if only the prose of units
/// has changed since.
pub fn fork_with_same_code(
    repository: &Repository,
    commit: &Commit,
    trusted: &Commit,
) -> Result<Option<Commit>> {
    let Some(fork) = repository.merge_base(commit, trusted)? else { return Ok(None) };
    let is_prose =
        |path: &Path| path.starts_with(FOLDER) && path.extension().is_some_and(|end| end == "md");
    Ok(repository
        .changes(&fork, commit)?
        .iter()
        .all(|change| is_prose(&change.path))
        .then_some(fork))
}

impl Unit {
    /// Reads one of the unit's files, such as [`SPEC`], from the place where its record was read.
    pub fn read(&self, repository: &Repository, name: &str) -> Result<Option<String>> {
        self.place.read(repository, &self.id.file(name))
    }

    /// Writes the record back to where it was read: to the checkout, or to the unit's branch as a
    /// commit with `subject`.
    pub fn save(&self, repository: &Repository, subject: &str) -> Result<()> {
        let path = self.id.file(RECORD);
        let UnitLocation::Branch(branch, tip) = &self.place else {
            let path = repository.top().join(path);
            state::write_whole(&path, self.record.text())?;
            return repository.give_to_owner(&path);
        };
        let commit = repository.commit_files(tip, &[(path, self.record.text())], subject)?;
        match workspace::land(repository, branch, &commit, &[])? {
            waiting @ Landing::Parked(_) => bail!(Failure::decide(waiting)),
            Landing::Nothing | Landing::Landed { .. } => Ok(()),
        }
    }

    /// Returns the tip of the unit's branch, and first makes the branch if it does not exist. A new
    /// branch starts from the default branch, unless only the checkout has the unit. It gets the
    /// unit's files as the checkout has them.
    pub fn cut(&self, repository: &Repository) -> Result<Commit> {
        let _one_at_a_time = repository.lock()?;
        if let Some(tip) = repository.tip(&self.branch)? {
            return Ok(tip);
        }
        let start = match &self.place {
            UnitLocation::Branch(_, tip) => tip.clone(),
            UnitLocation::Checkout => self.with_files(repository, self.start(repository)?)?,
        };
        repository.create_branch(&self.branch, &start)?;
        ui::note(format_args!("Cut {} at {}.", self.branch, start.short()));
        Ok(start)
    }

    fn start(&self, repository: &Repository) -> Result<Commit> {
        if let Some(pushed) = repository.resolve(&format!("refs/remotes/origin/{}", self.branch))? {
            return Ok(pushed);
        }
        let head = repository.head()?;
        let default = repository.tip(&repository.default_branch()?)?.unwrap_or(head.clone());
        let has_unit = |commit| repository.object(commit, &self.id.file(RECORD));
        let only_here = has_unit(&head)?.is_some() && has_unit(&default)?.is_none();
        Ok(if only_here { head } else { default })
    }

    /// Returns `start`, or a new commit on top of it if the checkout has uncommitted changes to
    /// this unit.
    fn with_files(&self, repository: &Repository, start: Commit) -> Result<Commit> {
        if self.uncommitted(repository)?.is_empty() {
            return Ok(start);
        }
        let scratch = repository.scratch()?;
        let git = |args: &[&str]| {
            let git = repository.git(args).env("GIT_LITERAL_PATHSPECS", "1");
            git.env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git(&["read-tree", start.as_str()]).run()?;
        git(&["add", "--all", "--", &self.id.path()]).run()?;
        let tree = git(&["write-tree"]).text()?;
        let commit = repository.commit_tree(&tree, &[&start], &format!("Add {}", self.id))?;
        ui::note(format_args!(
            "{} is not committed here, so the branch gets a copy. That copy counts from now on.",
            self.id.path()
        ));
        Ok(commit)
    }

    /// Lists the unit's files that the checkout has changed or added, and not committed.
    pub fn uncommitted(&self, repository: &Repository) -> Result<Vec<String>> {
        let status = repository.git(["status", "--porcelain", "-z", "-uall", "--no-renames", "--"]);
        let status = status.env("GIT_LITERAL_PATHSPECS", "1").env("GIT_OPTIONAL_LOCKS", "0");
        let listed = status.arg(self.id.path()).text()?;
        Ok(listed.split('\0').filter_map(|line| line.get(3..)).map(str::to_owned).collect())
    }
}

impl UnitLocation {
    /// Reads a text file at this location. `path` is relative to the top of the repository.
    pub fn read(&self, repository: &Repository, path: &str) -> Result<Option<String>> {
        let unreadable = || Failure::usage(format!("cannot read {path}"));
        let bytes = match self {
            UnitLocation::Branch(_, commit) => {
                let Some(object) = repository.object(commit, path)? else { return Ok(None) };
                let size = repository.git(["cat-file", "-s", &object]).text()?.parse()?;
                small_file::check_size(size, FILE_BYTES).with_context(unreadable)?;
                repository.git(["cat-file", "blob", &object]).bytes()?
            }
            UnitLocation::Checkout => {
                let file = repository.top().join(path);
                match file.canonicalize() {
                    Err(_) => return Ok(None),
                    // A landed commit may have turned the file into a link to one of the user's
                    // other files.
                    Ok(real) if real != file => bail!(Failure::usage(format!("{path} is a link"))),
                    Ok(_) => small_file::read(&file, FILE_BYTES).with_context(unreadable)?,
                }
            }
        };
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.map(Some).with_context(|| {
            Failure::usage(format!("{path} is not UTF-8 text")).hint("save it as UTF-8")
        })
    }
}
