//! This module keeps the clones that agents work in, and brings their commits back.
//!
//! Git runs in a clone on this machine only while the clone is being made. From then on the clone
//! is untrusted: it is read in a container with no network, and deleted without following a link.
//!
//! ```text
//! workspaces/KEY/   locked by whoever uses it
//!   clone/          what the agent has at /workspace
//!   clone.json      `Origin`. It is written before the clone appears, and deleted after it
//!   settings/       the user's git settings, for whoever reads the clone
//!   reading         locked while commits are being brought back
//! ```

#[cfg(test)]
mod accidents;
mod ancestry;
mod bundle;
mod git_settings;
mod holder;
mod kept;
mod land;
mod leftover;
mod lfs;
mod make;
mod merge_command;
mod origin;
mod parked;
mod prepare;
mod reader;
mod reading;
mod receive;
mod sensitive;
mod set_aside;
mod start;
mod survey;
mod trash;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository, shell_word};
use ringwall_base::project::Project;
use ringwall_base::{sha256, state};
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::engine::{Access, Engine, Labels, Share};

pub use self::bundle::Unsound;
pub use self::kept::Kept;
pub use self::land::{Landing, land, land_after};
pub use self::leftover::Leftover;
pub use self::origin::Origin;
pub use self::parked::{Parked, parked};
pub use self::prepare::setup_in_words;
pub use self::reader::Readers;
pub use self::receive::Received;
pub use self::sensitive::{HARNESS_SETTINGS, is_under};
pub use self::start::Given;
pub use self::trash::{discard_folder, empty_trash};

/// Every container that mounts a workspace has this label. Its value is [`Checkout::label`].
pub const LABEL: &str = "ringwall.workspace";

/// This folder of the checkout holds a folder of reviews for each unit, and is never committed.
pub const REVIEWS: &str = ".reviews";

/// A sandbox has a unit's reviews at this path. A clone's `.reviews` is a link to it.
pub const REVIEWS_MOUNT: &str = "/reviews";

/// This key of a branch's git settings names the reference branch that it will be merged into. The
/// branch's clones have that commit as their default branch.
pub const BASE_SETTING: &str = "ringwallBase";

const WORKSPACES: &str = "workspaces";

/// A key keeps enough of a name to know the folder by, within the 255 bytes of a file's name.
const KEY_NAME_CHARS: usize = 60;

/// This is the exclusive right to a workspace, whether or not it has a clone yet. The right ends
/// with this value or with the process, so a crash leaves no lock.
#[derive(Debug)]
pub struct Workspace {
    checkout: Checkout,
    _lock: File,
}

/// This is a workspace's folder in the project's state. Anyone may look at it, even while another
/// process holds the [`Workspace`].
#[derive(Clone, Debug)]
pub struct Checkout {
    project: Project,
    key: String,
    folder: PathBuf,
}

impl Workspace {
    /// Takes the workspace of a branch, or fails if another run has it.
    pub fn of_branch(project: &Project, branch: &Branch) -> Result<Workspace> {
        Checkout::named(project, branch.as_str()).take()?.with_context(|| {
            Failure::no(format!("{branch} is in use by another run")).hint(format!(
                "`ringwall connect {0}` joins its sandbox, and `ringwall stop {0}` ends it",
                shell_word(branch.as_str())
            ))
        })
    }

    /// Takes the workspace called `name`. Put a space in the name, so that it cannot be a branch's.
    pub fn named(project: &Project, name: &str) -> Result<Workspace> {
        Checkout::named(project, name).take()?.with_context(|| {
            Failure::no(format!("another command is using the clone of {name}"))
                .hint("wait for it to end; `ringwall status` shows what runs")
        })
    }

    /// Removes every container that still has this workspace mounted, such as one whose runner was
    /// killed. It fails unless the engine confirms that none is left.
    pub async fn vacate(&self, engine: &dyn Engine) -> Result<()> {
        let unsure = || {
            Failure::system("the engine cannot say whether the last sandbox here has stopped")
                .hint("nothing was started, landed or deleted; try again when the engine answers")
        };
        engine.remove_labelled(LABEL, &self.label()).await.with_context(unsure)
    }

    /// Makes the clone, with `branch` checked out at `commit`. The workspace must have no clone
    /// yet.
    pub fn make(&self, repository: &Repository, branch: &Branch, commit: &Commit) -> Result<()> {
        if self.has_clone() {
            bail!("{} already has a clone", self.folder.display());
        }
        self.empty()?;
        // The git of a killed runner may still be writing, so no two attempts share a path.
        let making = tempfile::Builder::new().prefix("making-").tempdir_in(&self.folder)?;
        let clone = making.path().join("clone");
        let repositories = make::clone(repository, &clone, branch, commit)
            .with_context(|| format!("cannot clone {branch}"))?;
        self.write_record(&Origin::new(branch, commit, repositories))?;
        Ok(fs::rename(clone, self.path())?)
    }

    /// Deletes the clone, with whatever is in it. The workspace stays taken.
    pub async fn discard(&self, engine: &dyn Engine) -> Result<()> {
        self.vacate(engine).await?;
        let _reading = self.lock_reading().await?;
        self.empty()
    }

    fn empty(&self) -> Result<()> {
        // This fails if a newer Ringwall made the clone, since only that one can tell what is in
        // it.
        self.record_state()?;
        // The clone goes first and in one step, so that no part of one is ever resumed.
        discard_folder(&self.project, &self.path())?;
        for entry in fs::read_dir(&self.folder)? {
            discard_folder(&self.project, &entry?.path())?;
        }
        Ok(())
    }

    /// Moves this workspace to `project`, which must not have one of the same name.
    pub fn move_to(&self, project: &Project) -> Result<()> {
        let _choosing = project.state().lock(WORKSPACES)?;
        let moved = fs::rename(&self.folder, project.state().folder(WORKSPACES)?.join(&self.key));
        moved.with_context(|| format!("cannot move {}", self.folder.display()))
    }
}

impl std::ops::Deref for Workspace {
    type Target = Checkout;

    fn deref(&self) -> &Checkout {
        &self.checkout
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Ok(_choosing) = self.project.state().lock(WORKSPACES) {
            // This fails, as it should, unless the folder is empty.
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

impl Checkout {
    pub fn named(project: &Project, name: &str) -> Checkout {
        let plain =
            |character: char| if character.is_ascii_alphanumeric() { character } else { '-' };
        let readable: String = name.chars().take(KEY_NAME_CHARS).map(plain).collect();
        let hash = sha256::short(name, 12);
        Self::keyed(project, format!("{readable}-{hash}"))
    }

    pub fn keyed(project: &Project, key: String) -> Checkout {
        let folder = project.state().path().join(WORKSPACES).join(&key);
        Checkout { project: project.clone(), key, folder }
    }

    /// Returns the folder of every workspace of the project.
    pub fn all(project: &Project) -> Result<Vec<Checkout>> {
        let Ok(entries) = fs::read_dir(project.state().path().join(WORKSPACES)) else {
            return Ok(Vec::new());
        };
        let keys = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        keys.sort();
        Ok(keys.into_iter().map(|key| Self::keyed(project, key)).collect())
    }

    /// Takes the exclusive right to this workspace, unless another run has it.
    pub fn take(&self) -> Result<Option<Workspace>> {
        let _choosing = self.project.state().lock(WORKSPACES)?;
        state::make_private_folder(&self.folder)?;
        Ok(self.try_lock()?.map(|lock| Workspace { checkout: self.clone(), _lock: lock }))
    }

    /// Says whether a run has taken this workspace.
    pub fn is_taken(&self) -> Result<bool> {
        let _choosing = self.project.state().lock(WORKSPACES)?;
        Ok(self.folder.exists() && self.try_lock()?.is_none())
    }

    fn try_lock(&self) -> Result<Option<File>> {
        let folder = File::open(&self.folder)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(folder)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock a workspace"),
        }
    }

    async fn lock_reading(&self) -> Result<File> {
        let file = File::create(self.folder.join("reading"))?;
        Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
    }

    /// Returns the key, which tells this workspace from the project's others and can be a file's
    /// name.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Returns the name that the workspace was given, as far as the key shows it.
    pub fn readable_name(&self) -> &str {
        self.key.rsplit_once('-').map_or(&self.key, |(name, _hash)| name)
    }

    /// Says whether the workspace has a clone or is taken.
    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    pub fn has_clone(&self) -> bool {
        self.path().exists()
    }

    /// Says whether this is the workspace of `branch`, and not that of one step of work on it.
    pub fn is_of(&self, branch: &Branch) -> bool {
        Self::named(&self.project, branch.as_str()).key == self.key
    }

    /// Returns the clone's path on this machine. Run no git there, and open nothing in it.
    pub fn path(&self) -> PathBuf {
        self.folder.join("clone")
    }

    /// Returns a path beside the clone, such as that of a home. What is there is deleted with the
    /// clone.
    pub fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    pub fn share(&self, access: Access) -> Share {
        Share::new(self.path(), WORKSPACE, access)
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.project.key(), self.key)
    }

    /// Returns the labels that a container must carry if it mounts this workspace, so that
    /// [`Workspace::vacate`] finds it.
    pub fn labels(&self) -> Labels {
        Labels::from([(LABEL.to_owned(), self.label())])
    }
}
