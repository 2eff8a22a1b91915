//! This module notes that a workspace and a home which outlast their sandbox are set up.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::state::{read_stored, write_whole};
use ringwall_base::user::User;
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Plan, WORKSPACE};
use serde::{Deserialize, Serialize};

/// This link in a home names the key for which the home was set up. A home and a workspace can be
/// deleted apart. An agent can write the link, and so decides only whether its own home is set up.
const ON_HOME: &str = ".ringwall-setup";

#[derive(Default, Serialize, Deserialize)]
struct Noted {
    /// The workspace had this key after setup, and `home_key` before it.
    key: String,
    home_key: String,
    sandbox: String,
    /// These are the writable mounts in the workspace. In place, a `node_modules` that setup makes
    /// is hidden by an empty one from the next start on.
    mounts: Vec<String>,
    /// Setup made these at the top of the workspace, where `git clean` may delete them.
    made: BTreeSet<String>,
}

pub(super) struct Stamp<'a> {
    path: PathBuf,
    top: &'a Path,
    plan: &'a Plan,
    noted: Noted,
    /// The top of the workspace had these names before setup.
    found: BTreeSet<String>,
}

impl<'a> Stamp<'a> {
    /// Reads the stamp at `path`, for the workspace at `top`. A damaged one vouches for nothing.
    pub(super) fn at(path: PathBuf, top: &'a Path, plan: &'a Plan) -> Result<Stamp<'a>> {
        let noted = read_stored(&path)?.and_then(|text| serde_json::from_str(&text).ok());
        Ok(Stamp { path, top, plan, noted: noted.unwrap_or_default(), found: names(top)? })
    }

    /// Returns the sandbox that set this place up for `key`, if one did.
    pub(super) fn vouches_for(&self, key: &str) -> Option<String> {
        let noted = &self.noted;
        let holds = noted.key == key
            && noted.mounts == self.mounts()
            && noted.made.is_subset(&self.found)
            && is_on_home(&self.plan.home, &noted.home_key);
        holds.then(|| noted.sandbox.clone())
    }

    /// Call this before setup changes anything, so that one which fails leaves no stamp.
    pub(super) fn remove(&self) -> Result<()> {
        if self.path.exists() { Ok(fs::remove_file(&self.path)?) } else { Ok(()) }
    }

    pub(super) fn write(self, home_key: &str, key: &str, sandbox: &str, user: User) -> Result<()> {
        let link = self.plan.home.join(ON_HOME);
        // In place, another sandbox may be writing this home, so no folder is ever deleted here. If
        // one is in the way, there is no stamp.
        let _ = fs::remove_file(&link);
        if symlink(home_key, &link).is_err() {
            return Ok(());
        }
        user.own(&link)?;
        let mut made = names(self.top)?;
        made.retain(|name| !self.found.contains(name) || self.noted.made.contains(name));
        let noted = Noted {
            key: key.to_owned(),
            home_key: home_key.to_owned(),
            sandbox: sandbox.to_owned(),
            mounts: self.mounts(),
            made,
        };
        // The folder is gone if `clean` ran meanwhile, and then no stamp is wanted.
        if self.path.parent().is_some_and(Path::exists) {
            write_whole(&self.path, serde_json::to_vec(&noted)?)?;
        }
        Ok(())
    }

    fn mounts(&self) -> Vec<String> {
        let writable = self.plan.shares.iter().filter(|share| share.access == Access::Write);
        let targets = writable.map(|share| share.target.clone());
        let mut inside: Vec<_> =
            targets.filter(|at| Path::new(at).starts_with(WORKSPACE)).collect();
        inside.sort();
        inside
    }
}

/// Says whether `home` has been set up for `key`.
pub(super) fn is_on_home(home: &Path, key: &str) -> bool {
    fs::read_link(home.join(ON_HOME)).is_ok_and(|noted| noted == Path::new(key))
}

fn names(folder: &Path) -> Result<BTreeSet<String>> {
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    fs::read_dir(folder)?.map(|entry| Ok(name(entry?))).collect()
}
