//! This module stores what Ringwall keeps between commands, under the XDG folders. An agent's own
//! home is the only part that its sandbox mounts.
//!
//! ```text
//! $XDG_STATE_HOME/ringwall/
//!   version                    of this layout. Without the file, it is 1
//!   images/ID/                 init and account files, read out of that image
//!   portals/PORT               locked while a portal listens there
//!   projects/KEY/
//!     root                       the project's path
//!     accepted/ringwall.toml   the accepted snapshot
//!     sandboxes/ID/            one sandbox's policy and log: see `SandboxFolder`
//!     in-place/                the home, node_modules and the like of runs on the checkout
//! ```

mod sandbox;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

pub use self::sandbox::{COMPOSE, SandboxFolder, random_id};
use crate::error::Failure;
use crate::policy_file::POLICY_FILE;
use crate::small_file;
use crate::version::{self, Damaged};

const ROOT_FILE: &str = "root";

/// A damaged file that was set aside has this in its name.
pub const ASIDE: &str = ".damaged-";

/// This limit is twice the largest policy. No other text that is read whole comes near it.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// This version covers the state folder's layout, and everything in it that has no version of its
/// own.
const VERSION: u32 = 1;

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
}

/// Returns this user's state folder, and fails if a newer Ringwall laid it out.
pub fn state_home() -> Result<PathBuf> {
    let (home, path) = (unchecked_state_home()?, version_path()?);
    // If the folder cannot be entered, the caller that then uses it gives the better error.
    if path.exists() {
        let found = read_stored(&path)?.unwrap_or_default().trim().parse::<u64>();
        let found = found.map_err(|error| Damaged::repairable(error.into(), path.display()))?;
        version::check(home.display(), found, VERSION)?;
    }
    Ok(home)
}

/// Returns the path of the file that holds the version of the state folder's layout.
pub fn version_path() -> Result<PathBuf> {
    Ok(unchecked_state_home()?.join("version"))
}

fn unchecked_state_home() -> Result<PathBuf> {
    xdg("XDG_STATE_HOME", ".local/state")
}

/// Returns the folder of the user settings.
pub fn config_home() -> Result<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

/// Returns the folder for files that Ringwall can make again.
pub fn cache_home() -> Result<PathBuf> {
    xdg("XDG_CACHE_HOME", ".cache")
}

fn xdg(variable: &str, under_home: &str) -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = set.or_else(|| Some(std::env::home_dir()?.join(under_home))).with_context(|| {
        Failure::usage("cannot find your home folder").hint(format!("set HOME or {variable}"))
    })?;
    Ok(base.join("ringwall"))
}

/// Makes a folder and any missing parents, so that only the caller can enter them.
pub fn make_private_folder(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot make {}", path.display()))
}

/// Replaces a file completely or not at all. An existing file keeps its mode, and a new one can be
/// read by anyone who can enter its folder.
pub fn write_whole(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(
        path,
        contents,
        fs::metadata(path).map_or(0o644, |old| old.permissions().mode()),
    )
}

/// Replaces a file completely or not at all, and gives it `mode` whatever mode it had before.
pub fn write_with_mode(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(contents.as_ref())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file that the user named.
pub fn write_output(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    // Replacing a device or a pipe, such as /dev/stdout, would not write to it.
    if path.starts_with("/dev") || path.exists() && !path.is_file() {
        return fs::write(path, contents)
            .with_context(|| format!("cannot write {}", path.display()));
    }
    write_whole(&std::path::absolute(path)?, contents)
}

/// Renames a damaged file, so that it is kept but no longer read, and returns its new path.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let mut aside = path.as_os_str().to_owned();
    aside.push(format!("{ASIDE}{}", random_id()?));
    fs::rename(path, &aside).with_context(|| format!("cannot set {} aside", path.display()))?;
    Ok(aside.into())
}

/// Reads a JSON file whose `version` is at most `known`, or returns `None` if there is no such
/// file.
pub fn read_record<T: DeserializeOwned>(path: &Path, known: u32) -> Result<Option<T>> {
    read_stored(path)?.map(|text| version::read_json(path.display(), &text, known)).transpose()
}

/// Reads a file that Ringwall wrote, or returns `None` if there is no such file. Bytes that are not
/// UTF-8 are no error here, so that the file's parser refuses them as it refuses any other damage.
pub fn read_stored(path: &Path) -> Result<Option<String>> {
    Ok(bytes_if_present(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Reads a text file, or returns `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    let text = bytes_if_present(path)?.map(String::from_utf8).transpose();
    text.with_context(|| format!("cannot read {}", path.display()))
}

fn bytes_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match small_file::read(path, MAX_TEXT_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
