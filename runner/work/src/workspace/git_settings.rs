//! This module copies the user's git settings for the git commands that make and read a clone. They
//! must agree with the sandbox's about line ends and ignored files, or a new clone would seem to
//! hold work.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use ringwall_base::git::{ConfigText, GitSettings, Repository};
use ringwall_base::state::write_whole;

/// Writes the settings in `folder`, for a git that has that folder as its `XDG_CONFIG_HOME`.
pub(super) fn write(repository: &Repository, folder: &Path) -> Result<()> {
    let settings = GitSettings::of(repository.top())?;
    let inner = folder.join("git");
    fs::create_dir_all(&inner)?;
    for folder in [folder, &inner] {
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    let mut config = ConfigText::default();
    settings.pairs().into_iter().for_each(|(key, value)| config.set(key, value));
    write_whole(&inner.join("config"), config.as_str())?;
    write_whole(&inner.join("ignore"), settings.ignore())?;
    write_whole(&inner.join("attributes"), settings.attributes())
}
