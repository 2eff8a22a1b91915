//! Limits the files that a process may use, with Landlock.

use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, LandlockStatus, RestrictionStatus, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use crate::error::Error;

/// This is the newest set of rights that Ringwall is tested with. An older kernel enforces the
/// rights that it knows.
const RIGHTS: ABI = ABI::V9;

/// Lists the files and folders that stay usable. A path that does not exist grants nothing.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// These paths may be read, listed and run.
    pub read: Vec<PathBuf>,
    /// These paths may be used in every way, which includes device ioctls and connecting to Unix
    /// sockets.
    pub write: Vec<PathBuf>,
}

/// Says whether [`Files::enforce`] took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a kernel without Landlock restricts nothing"]
pub enum Landlock {
    /// Landlock is in force, with the rights of this version of the kernel's interface.
    Enforced { abi: u8 },
    /// The kernel lacks Landlock, or the engine's seccomp profile hides it.
    Unavailable,
}

impl Files {
    /// Denies every other path. From Linux 6.12 it also denies signals to, and the abstract Unix
    /// sockets of, processes that do not descend from this one.
    pub fn enforce(&self) -> Result<Landlock, Error> {
        let status = self.restrict().map_err(Error::Landlock)?;
        Ok(match (status.ruleset, status.landlock) {
            (
                RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced,
                LandlockStatus::Available { effective_abi, .. },
            ) => Landlock::Enforced { abi: effective_abi as u8 },
            _ => Landlock::Unavailable,
        })
    }

    fn restrict(&self) -> Result<RestrictionStatus, RulesetError> {
        Ruleset::default()
            .handle_access(AccessFs::from_all(RIGHTS))?
            .scope(Scope::from_all(RIGHTS))?
            .create()?
            .add_rules(path_beneath_rules(&self.read, AccessFs::from_read(RIGHTS)))?
            .add_rules(path_beneath_rules(&self.write, AccessFs::from_all(RIGHTS)))?
            .restrict_self()
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::PermissionDenied;
    use std::{fs, thread};

    use super::*;

    #[test]
    fn only_the_granted_folders_can_be_used() {
        let top = tempfile::tempdir().unwrap();
        let [read, write, other] = ["read", "write", "other"].map(|name| {
            let folder = top.path().join(name);
            fs::create_dir_all(folder.join("inner")).unwrap();
            fs::write(folder.join("file"), name).unwrap();
            folder
        });
        let files = Files {
            read: vec![read.clone(), top.path().join("missing")],
            write: vec![write.clone()],
        };
        let confined = thread::spawn(move || {
            assert!(matches!(files.enforce().unwrap(), Landlock::Enforced { .. }));
            assert_eq!(fs::read(read.join("file")).unwrap(), b"read");
            assert_eq!(fs::write(read.join("file"), "").unwrap_err().kind(), PermissionDenied);
            assert_eq!(fs::read(other.join("file")).unwrap_err().kind(), PermissionDenied);
            fs::rename(write.join("file"), write.join("inner/moved")).unwrap();
            fs::hard_link(write.join("inner/moved"), write.join("linked")).unwrap();
            fs::hard_link(read.join("file"), write.join("taken")).unwrap_err();
        });
        confined.join().unwrap();
    }
}
