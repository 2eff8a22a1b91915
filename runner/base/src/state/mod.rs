//! This module stores what Ringwall keeps between commands, under the XDG folders. An agent's own
//! home is the only part that its sandbox mounts.
//!
//! ```text
//! $XDG_STATE_HOME/ringwall/
//!   version                    the version of this layout, which is 1 without the file
//!   images/ID/                 init and account files, read out of that image
//!   used-images/KEY/NAME       says when that project last used that image
//!   transfers/VOLUME/          what has been copied to that volume of an engine, and is not back yet
//!   portals/PORT               locked while a portal listens there
//!   projects/KEY/
//!     root                       the project's path
//!     accepted/ringwall.toml   the accepted policy
//!     sandboxes/ID/            one sandbox's policy and log: see `SandboxFolder`
//!     in-place/                the home, node_modules and similar folders of runs in place
//!     ledgers/                 what those were when they were last copied to an engine's volume
//! ```

mod files;
mod folders;
mod held_lock;
mod sandbox;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::files::{
    ASIDE, make_private_folder, read_if_present, read_record, read_stored, set_aside, write_once,
    write_output, write_whole, write_with_mode,
};
pub use self::folders::{cache_home, config_home, state_home, version_path};
pub use self::held_lock::{HeldLock, lock_if_free};
pub use self::sandbox::{COMPOSE, COMPOSE_SETUP, SandboxFolder, random_id};
use crate::policy_file::POLICY_FILE;

const ROOT_FILE: &str = "root";

/// This folder of a project's has what lasts from one sandbox in place to the next.
pub const IN_PLACE: &str = "in-place";
/// The sandboxes' own build folders are in this folder of [`IN_PLACE`].
pub const BUILT: &str = "built";

/// This is one project's part of the state folder. Its folder is not made until something is
/// written.
#[derive(Clone, Debug)]
pub struct ProjectState {
    path: PathBuf,
}

impl ProjectState {
    pub fn of(project_key: &str) -> Result<ProjectState> {
        Ok(ProjectState { path: state_home()?.join("projects").join(project_key) })
    }

    pub fn all() -> Result<Vec<ProjectState>> {
        Self::all_in(&state_home()?)
    }

    /// Lists the state of each project under the state folder `home`.
    pub fn all_in(home: &Path) -> Result<Vec<ProjectState>> {
        let path = home.join("projects");
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {}", path.display()))?,
        };
        entries.map(|entry| Ok(ProjectState { path: entry?.path() })).collect()
    }

    /// Returns the project's top folder, if it has been noted. It cannot be worked out from the
    /// project's key.
    pub fn root(&self) -> Option<PathBuf> {
        Some(OsString::from_vec(fs::read(self.path.join(ROOT_FILE)).ok()?).into())
    }

    pub fn note_root(&self, root: &Path) -> Result<()> {
        if self.root().as_deref() == Some(root) {
            return Ok(());
        }
        make_private_folder(&self.path)?;
        write_whole(&self.path.join(ROOT_FILE), root.as_os_str().as_bytes())
    }

    #[cfg(any(test, feature = "samples"))]
    pub fn at(path: &Path) -> ProjectState {
        ProjectState { path: path.to_owned() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a subfolder that the machine's other users cannot enter, and returns its path.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.path.join(name);
        make_private_folder(&path)?;
        Ok(path)
    }

    /// Returns the path of the accepted policy, which may not exist.
    pub fn accepted_path(&self) -> PathBuf {
        self.path.join("accepted").join(POLICY_FILE)
    }

    /// Takes the lock called `name`, waiting until no other process holds it. Dropping the returned
    /// file frees the lock.
    pub fn lock(&self, name: &str) -> Result<File> {
        let path = self.folder("locks")?.join(name);
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        lock.with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Takes the lock called `name`, unless it is held.
    pub fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let path = self.folder("locks")?.join(name);
        let lock = File::create(&path).and_then(lock_if_free);
        lock.with_context(|| format!("cannot lock {}", path.display()))
    }
}
