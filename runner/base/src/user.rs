//! This module chooses the user that a sandbox's processes run as.

use std::os::unix::fs::lchown;
use std::path::Path;
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use rustix::process::{getegid, geteuid};

/// This id is used in place of root's. Images commonly keep it for "nonroot", and machines give it
/// to no user.
const FIXED_ID: u32 = 65532;

/// A user is a uid and a gid, neither of which is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    uid: u32,
    gid: u32,
}

impl User {
    /// This user stands for root, and for whoever starts a committed Compose file.
    pub const FIXED: User = User { uid: FIXED_ID, gid: FIXED_ID };

    /// Returns the caller. If the caller is root, this returns whoever ran sudo, or else a fixed
    /// id.
    pub fn current() -> User {
        let id = |name| env::var(name).ok().and_then(|value| value.parse().ok());
        Self::choose((geteuid().as_raw(), getegid().as_raw()), (id("SUDO_UID"), id("SUDO_GID")))
    }

    fn choose(caller: (u32, u32), sudo: (Option<u32>, Option<u32>)) -> User {
        let (uid, gid) = if caller.0 == 0 { sudo } else { (Some(caller.0), Some(caller.1)) };
        let not_root = |id: Option<u32>| id.filter(|&id| id != 0).unwrap_or(FIXED_ID);
        User { uid: not_root(uid), gid: not_root(gid) }
    }

    pub fn uid(self) -> u32 {
        self.uid
    }

    pub fn gid(self) -> u32 {
        self.gid
    }

    /// Gives this user a file or folder that Ringwall itself made. This does nothing unless the
    /// caller is root.
    pub fn own(self, path: &Path) -> Result<()> {
        if geteuid().is_root() {
            lchown(path, Some(self.uid), Some(self.gid))
                .with_context(|| format!("cannot give {} to uid {}", path.display(), self.uid))?;
        }
        Ok(())
    }

    /// Makes a folder for this user to write in, unless it exists.
    pub fn make_folder(self, path: &Path) -> Result<()> {
        fs::create_dir_all(path).with_context(|| format!("cannot make {}", path.display()))?;
        self.own(path)
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uid, self.gid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandbox_user_is_the_caller_but_never_root() {
        let user = |caller, sudo| User::choose(caller, sudo).to_string();
        assert_eq!(user((501, 20), (Some(7), Some(7))), "501:20");
        assert_eq!(user((1000, 0), (None, None)), "1000:65532");
        assert_eq!(user((0, 0), (Some(1000), Some(100))), "1000:100");
        assert_eq!(user((0, 0), (Some(0), Some(0))), "65532:65532");
        assert_eq!(user((0, 0), (None, None)), "65532:65532");
    }
}
