//! This module locates Ringwall's XDG folders, and checks the version of the state folder.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::read_stored;
use crate::error::Failure;
use crate::version::{self, Damaged};

/// This version covers the state folder's layout, and everything in it that has no version of its
/// own.
const VERSION: u32 = 1;

/// Returns this user's state folder, and fails if a newer Ringwall laid it out.
pub fn state_home() -> Result<PathBuf> {
    let home = unchecked_state_home()?;
    let path = version_path()?;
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
