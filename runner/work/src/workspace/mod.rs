//! This module keeps the clones that agents work in, and brings their commits back.
//!
//! Git runs in a clone on this machine only while the clone is being made. From then on the clone
//! is untrusted: it is read in a container with no network, and deleted without following a link.
//!
//! ```text
//! workspaces/KEY/   locked by whoever uses it
//!   clone/          what the agent has at /workspace
//!   clone.json      `CloneRecord`. It is written before the clone appears, and deleted after it
//!   settings/       the user's git settings, for whoever reads the clone
//!   reading         locked while commits are being brought back
//!   setup.json      says for which inputs the clone is set up
//! scratch/KEY/      the same, for a clone that holds no work
//! ```

#[cfg(test)]
mod accidents;
mod ancestry;
mod bundle;
mod folder;
mod git_settings;
mod holder;
mod kept;
mod land;
mod leftover;
mod lfs;
mod make;
mod merge_command;
mod parked;
mod prepare;
mod reader;
mod reading;
mod receive;
mod record;
mod scratch;
mod sensitive;
mod set_aside;
mod start;
mod survey;
mod trash;

use std::fs::{self, File};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository, shell_word};
use ringwall_base::project::Project;
use ringwall_sandbox::blame_full_disk;
use ringwall_sandbox::engine::Engine;

pub use self::bundle::Unsound;
pub use self::folder::WorkspaceFolder;
pub use self::kept::KeptClone;
pub use self::land::{Landing, land, land_after};
pub use self::leftover::Leftover;
pub use self::parked::{Parked, parked};
pub use self::prepare::describe_setup_files;
pub use self::reader::CloneReaders;
pub use self::receive::Received;
pub use self::record::CloneRecord;
pub use self::scratch::sweep;
pub use self::sensitive::{HARNESS_SETTINGS, is_under};
pub use self::start::PriorCommits;
pub use self::trash::{discard_folder, discard_later};

/// Every container that mounts a workspace has this label. Its value is [`WorkspaceFolder::label`].
pub const LABEL: &str = "ringwall.workspace";

/// This folder of the checkout holds a folder of reviews for each unit, and is never committed.
pub const REVIEWS: &str = ".reviews";

/// A sandbox has a unit's reviews at this path. A clone's `.reviews` is a link to it.
pub const REVIEWS_MOUNT: &str = "/reviews";

/// This key of a branch's git settings names the reference branch that it will be merged into. The
/// branch's clones have that commit as their default branch.
pub const BASE_SETTING: &str = "ringwallBase";

const WORKSPACES: &str = "workspaces";

/// This is the exclusive right to a workspace, whether or not it has a clone yet. The right ends
/// with this value or with the process, so a crash leaves no lock.
#[derive(Debug)]
pub struct Workspace {
    folder: WorkspaceFolder,
    _lock: File,
}

impl Workspace {
    /// Takes the workspace of a branch, or fails if another run has it.
    pub fn of_branch(project: &Project, branch: &Branch) -> Result<Workspace> {
        WorkspaceFolder::named(project, branch.as_str()).take()?.with_context(|| {
            Failure::no(format!("{branch} is in use by another run")).hint(format!(
                "`ringwall connect {0}` joins its sandbox, and `ringwall stop {0}` ends it",
                shell_word(branch.as_str())
            ))
        })
    }

    /// Takes the workspace called `name`. Put a space in the name, so that it cannot be a branch's.
    pub fn named(project: &Project, name: &str) -> Result<Workspace> {
        WorkspaceFolder::named(project, name).take()?.with_context(|| {
            Failure::no(format!("another command is using the clone of {name}"))
                .hint("wait for it to end; `ringwall status` shows what runs")
        })
    }

    /// Returns the folder, which offers all that needs no exclusive right to the workspace.
    pub fn folder(&self) -> &WorkspaceFolder {
        &self.folder
    }

    /// Removes every container that still has this workspace mounted, such as one whose runner was
    /// killed. It fails unless the engine confirms that none is left.
    pub async fn vacate(&self, engine: &dyn Engine) -> Result<()> {
        let unsure = || {
            Failure::system("the engine cannot say whether the last sandbox here has stopped")
                .hint("nothing was started, landed or deleted; try again when the engine answers")
        };
        engine.remove_labelled(LABEL, &self.folder.label()).await.with_context(unsure)
    }

    /// Makes the clone, with `branch` checked out at `commit`. The workspace must have no clone
    /// yet.
    pub fn make(&self, repository: &Repository, branch: &Branch, commit: &Commit) -> Result<()> {
        if self.folder.has_clone() {
            bail!("{} already has a clone", self.folder.root.display());
        }
        self.empty()?;
        // The git of a killed runner may still be writing, so no two attempts share a path.
        let making = tempfile::Builder::new().prefix("making-").tempdir_in(&self.folder.root)?;
        let clone = making.path().join("clone");
        let repositories = make::clone(repository, &clone, branch, commit)
            .with_context(|| format!("cannot clone {branch}"))
            .map_err(|error| blame_full_disk(error, self.folder.project.state().path()))?;
        self.folder.write_record(&CloneRecord::new(branch, commit, repositories))?;
        Ok(fs::rename(clone, self.folder.path())?)
    }

    /// Deletes the clone, with whatever is in it. The workspace stays taken.
    pub async fn discard(&self, engine: &dyn Engine) -> Result<()> {
        self.vacate(engine).await?;
        let _reading = self.folder.lock_reading().await?;
        self.empty()
    }

    fn empty(&self) -> Result<()> {
        // This fails if a newer Ringwall made the clone, since only that one can tell what is in
        // it.
        self.folder.record_state()?;
        // The clone goes first and in one step, so that no part of one is ever resumed.
        discard_later(&self.folder.project, &self.folder.path())?;
        for entry in fs::read_dir(&self.folder.root)? {
            discard_later(&self.folder.project, &entry?.path())?;
        }
        Ok(())
    }

    /// Moves this workspace to `project`, which must not have one of the same name.
    pub fn move_to(&self, project: &Project) -> Result<()> {
        let _choosing = project.state().lock(WORKSPACES)?;
        let moved = fs::rename(
            &self.folder.root,
            project.state().folder(WORKSPACES)?.join(self.folder.key()),
        );
        moved.with_context(|| format!("cannot move {}", self.folder.root.display()))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Ok(_choosing) = self.folder.project.state().lock(WORKSPACES) {
            // This fails, as it should, unless the folder is empty.
            let _ = fs::remove_dir(&self.folder.root);
        }
    }
}
