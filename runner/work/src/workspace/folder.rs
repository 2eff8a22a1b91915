//! This module names a workspace's folder in the project's state, and locks it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::git::Branch;
use ringwall_base::project::Project;
use ringwall_base::{sha256, state};
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::engine::{Access, Labels, Share};

use super::{LABEL, WORKSPACES, Workspace};

/// A key keeps enough of a name to know the folder by, within the 255 bytes of a file's name.
const KEY_NAME_CHARS: usize = 60;

/// This is a workspace's folder in the project's state. Anyone may look at it, even while another
/// process holds the [`Workspace`].
#[derive(Clone, Debug)]
pub struct WorkspaceFolder {
    pub(super) project: Project,
    key: String,
    pub(super) root: PathBuf,
}

impl WorkspaceFolder {
    pub fn named(project: &Project, name: &str) -> WorkspaceFolder {
        let plain =
            |character: char| if character.is_ascii_alphanumeric() { character } else { '-' };
        let readable: String = name.chars().take(KEY_NAME_CHARS).map(plain).collect();
        let hash = sha256::short(name, 12);
        Self::keyed(project, format!("{readable}-{hash}"))
    }

    pub fn keyed(project: &Project, key: String) -> WorkspaceFolder {
        Self::inside(project, WORKSPACES, key)
    }

    pub(super) fn inside(project: &Project, parent: &str, key: String) -> WorkspaceFolder {
        let root = project.state().path().join(parent).join(&key);
        WorkspaceFolder { project: project.clone(), key, root }
    }

    /// Returns the folder of every workspace of the project.
    pub fn all(project: &Project) -> Result<Vec<WorkspaceFolder>> {
        Self::all_inside(project, WORKSPACES)
    }

    pub(super) fn all_inside(project: &Project, parent: &str) -> Result<Vec<WorkspaceFolder>> {
        let Ok(entries) = fs::read_dir(project.state().path().join(parent)) else {
            return Ok(Vec::new());
        };
        let keys = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        keys.sort();
        Ok(keys.into_iter().map(|key| Self::inside(project, parent, key)).collect())
    }

    /// Takes the exclusive right to this workspace, unless another run has it.
    pub fn take(&self) -> Result<Option<Workspace>> {
        let _choosing = self.project.state().lock(WORKSPACES)?;
        state::make_private_folder(&self.root)?;
        Ok(self.try_lock()?.map(|lock| Workspace { folder: self.clone(), _lock: lock }))
    }

    /// Says whether a run has taken this workspace.
    pub fn is_taken(&self) -> Result<bool> {
        let _choosing = self.project.state().lock(WORKSPACES)?;
        Ok(self.root.exists() && self.try_lock()?.is_none())
    }

    fn try_lock(&self) -> Result<Option<File>> {
        state::lock_if_free(File::open(&self.root)?).context("cannot lock a workspace")
    }

    pub(super) async fn lock_reading(&self) -> Result<File> {
        let file = File::create(self.root.join("reading"))?;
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
        self.root.exists()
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
        self.root.join("clone")
    }

    /// Returns a path beside the clone, such as that of a home. What is there is deleted with the
    /// clone.
    pub fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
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
