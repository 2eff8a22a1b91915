//! This module keeps `compose.json`, which says how a project's Compose file was last written.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::{self, write_whole};
use ringwall_base::version::Damaged;
use ringwall_sandbox::Options;
use ringwall_sandbox::compose_files::place;
use serde::{Deserialize, Serialize};

const FILE: &str = "compose.json";
const VERSION: u32 = 1;

/// This hint says how to mend a damaged `compose.json`. Only the user knows the options that it
/// held.
pub const REWRITE: &str = "run `ringwall init`, with the options that you gave it before";

/// These settings say how the Compose file was last written, so that it can be written again for
/// another policy.
#[derive(Serialize, Deserialize)]
pub(super) struct ComposeSettings {
    version: u32,
    root: PathBuf,
    pub(super) options: Options,
}

/// Reads the settings in a project's state folder, if it has any.
pub(super) fn read(folder: &Path) -> Result<Option<ComposeSettings>> {
    state::read_record(&folder.join(FILE), VERSION)
}

/// Fails if the settings with which the project's Compose file was written cannot be read.
pub fn check_settings(project: &Project) -> Result<()> {
    read(project.state().path()).map(drop)
}

/// Sets damaged settings aside. Fails on a newer Ringwall's, which must not be overwritten.
pub(super) fn prepare_to_write(project: &Project) -> Result<()> {
    match check_settings(project) {
        Err(error) if error.is::<Damaged>() => {
            state::set_aside(&project.state().path().join(FILE)).map(drop)
        }
        checked => checked,
    }
}

pub(super) fn write(project: &Project, options: Options) -> Result<()> {
    let settings = ComposeSettings { version: VERSION, root: project.root().to_owned(), options };
    write_whole(&project.state().path().join(FILE), serde_json::to_vec_pretty(&settings)?)
}

/// Returns whether another project's Compose file already uses this folder's name. Compose names a
/// project after its folder, and Compose 1 has no way to name it in the file. So a name is written
/// only where two projects would otherwise replace each other's containers.
pub(super) fn name_is_shared(project: &Project) -> Result<bool> {
    let name = |root: &Path| root.file_name().map(std::ffi::OsStr::to_ascii_lowercase);
    let Some(all) = project.state().path().parent() else { return Ok(false) };
    for other in std::fs::read_dir(all)? {
        // Another project's unreadable settings must not stop this project.
        let Ok(Some(ComposeSettings { root, .. })) = read(&other?.path()) else { continue };
        // The project that had the name first keeps it.
        if root != project.root() && name(&root) == name(project.root()) && place::is_unnamed(&root)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
