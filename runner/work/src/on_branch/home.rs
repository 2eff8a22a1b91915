//! This module makes a branch's own home and transcript folder, which last from one sandbox to the
//! next.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::user::User;
use ringwall_sandbox::engine::{Access, Share};

/// This folder and the next are in the project's state folder. Each has a folder for every
/// workspace's key.
pub const HOMES: &str = "homes";
pub const TRANSCRIPTS: &str = "transcripts";

const LOGS_MOUNT: &str = "/logs";

/// Each harness is paired with the place in a home where it writes its transcripts.
const LINKS: [(&str, &str); 3] =
    [("claude", ".claude/projects"), ("codex", ".codex/sessions"), ("gemini", ".gemini/tmp")];

/// OpenCode keeps transcripts in one database, beside its login, unless this variable names another
/// place.
pub(super) const OPENCODE_DATABASE: (&str, &str) = ("OPENCODE_DB", "/logs/opencode.db");

pub(super) struct BranchHome {
    pub(super) path: PathBuf,
    pub(super) transcripts: PathBuf,
}

impl BranchHome {
    pub(super) fn of(project: &Project, key: &str) -> Result<BranchHome> {
        let state = project.state();
        Ok(BranchHome {
            path: state.folder(HOMES)?.join(key),
            transcripts: state.folder(TRANSCRIPTS)?.join(key),
        })
    }

    /// Makes what is missing, and says whether the home is new. An agent can write both folders, so
    /// each is filled only once, under a temporary name.
    pub(super) fn make(&self, user: User) -> Result<bool> {
        make_filled(&self.transcripts, user, |folder| {
            LINKS.iter().try_for_each(|(harness, _)| user.make_folder(&folder.join(harness)))
        })?;
        make_filled(&self.path, user, |home| {
            for (harness, place) in LINKS {
                let link = home.join(place);
                user.make_folder(link.parent().unwrap_or(home))?;
                symlink(Path::new(LOGS_MOUNT).join(harness), &link)?;
            }
            Ok(())
        })
    }

    pub(super) fn logs_mount(&self) -> Share {
        Share::new(&self.transcripts, LOGS_MOUNT, Access::Write)
    }
}

fn make_filled(path: &Path, user: User, fill: impl Fn(&Path) -> Result<()>) -> Result<bool> {
    if path.exists() {
        return Ok(false);
    }
    let new = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
    fill(new.path())?;
    user.own(new.path())?;
    fs::rename(new.keep(), path)?;
    Ok(true)
}
