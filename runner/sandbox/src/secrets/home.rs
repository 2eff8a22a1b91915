//! This module lets the runner read and write files in an agent's home safely. The agent can put a
//! link or a pipe at any path there, at any moment, so each part of a path is opened by itself and
//! no link is followed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::user::User;
use rustix::fs::{
    AtFlags, Mode, OFlags, mkdirat, openat, readlinkat, renameat, statat, symlinkat, unlinkat,
};

use super::store::LoginCopy;

/// Logins are a few kilobytes of JSON.
pub(super) const MAX_LOGIN_BYTES: u64 = 256 << 10;

const SAFE_OPEN: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub struct AgentHome {
    pub(super) path: PathBuf,
    top: OwnedFd,
    user: User,
}

impl AgentHome {
    pub fn open(path: &Path, user: User) -> Result<AgentHome> {
        user.make_folder(path)?;
        let top = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(AgentHome { path: path.into(), top: top.into(), user })
    }

    /// Says whether anything is at `path`.
    pub fn has(&self, path: &str) -> bool {
        let found = self.folder_of(path, |_, _| Ok(()));
        found.is_ok_and(|(folder, name)| statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok())
    }

    /// Says whether anything is at `path` that was not lent.
    pub(super) fn has_own(&self, path: &str) -> bool {
        self.has(path) && !self.has(&mark_of(path))
    }

    /// Reads the regular file at `path`, if there is one that is no larger than a login may be.
    pub(super) fn read(&self, path: &str) -> Option<LoginCopy> {
        self.read_at_most(path, MAX_LOGIN_BYTES)
    }

    /// Reads the regular file at `path`, if there is one of at most `limit` bytes.
    pub(super) fn read_at_most(&self, path: &str, limit: u64) -> Option<LoginCopy> {
        let (folder, name) = self.folder_of(path, |_, _| Ok(())).ok()?;
        let file = File::from(openat(folder, name, SAFE_OPEN, Mode::empty()).ok()?);
        let metadata =
            file.metadata().ok().filter(|found| found.is_file() && found.len() <= limit)?;
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).ok()?;
        Some(LoginCopy::new(bytes, &metadata))
    }

    /// Does the same, and gives only the contents.
    pub fn contents(&self, path: &str, limit: u64) -> Option<Vec<u8>> {
        self.read_at_most(path, limit).map(|file| file.bytes)
    }

    /// Replaces whatever file or link is at `path`, whole or not at all.
    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write_with_mode(path, bytes, Mode::RUSR | Mode::WUSR)
    }

    /// Does the same with a file that may be run.
    pub fn write_program(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write_with_mode(path, bytes, Mode::RWXU)
    }

    fn write_with_mode(&self, path: &str, bytes: &[u8], mode: Mode) -> Result<()> {
        let write = || -> io::Result<()> {
            let (folder, name) = self.made_folder_of(path)?;
            let draft = format!("{name}.ringwall-{}", std::process::id());
            let _ = unlinkat(&folder, &draft, AtFlags::empty());
            let flags = SAFE_OPEN | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            let file = openat(&folder, &draft, flags, mode)?;
            self.own(&file)?;
            File::from(file).write_all(bytes)?;
            Ok(renameat(&folder, &draft, &folder, name)?)
        };
        write().with_context(|| {
            format!(
                "cannot write {}; is a link or a folder in the way?",
                self.path.join(path).display()
            )
        })
    }

    /// Makes a link at `path`. It is an error if anything else is there.
    pub fn link(&self, path: &str, target: &str) -> Result<()> {
        let link = || -> io::Result<()> {
            let (folder, name) = self.made_folder_of(path)?;
            let is_there = || {
                readlinkat(&folder, name, [])
                    .is_ok_and(|existing| existing.as_bytes() == target.as_bytes())
            };
            Ok(symlinkat(target, &folder, name)
                .or_else(|error| if is_there() { Ok(()) } else { Err(error) })?)
        };
        link().with_context(|| format!("cannot make {}", self.path.join(path).display()))
    }

    /// Writes a file that belongs to one sandbox, with a mark beside it for [`Self::take_back`].
    pub(super) fn lend(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write(&mark_of(path), b"")?;
        self.write(path, bytes)
    }

    /// Removes a file that was lent. One that the user made in the sandbox stays.
    pub(super) fn take_back(&self, path: &str) -> Result<()> {
        let mark = mark_of(path);
        if self.has(&mark) {
            if self.has(path) {
                self.remove(path)?;
            }
            self.remove(&mark)?;
        }
        Ok(())
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        let (folder, name) = self.folder_of(path, |_, _| Ok(()))?;
        unlinkat(folder, name, AtFlags::empty())
            .with_context(|| format!("cannot remove {}", self.path.join(path).display()))
    }

    fn made_folder_of<'p>(&self, path: &'p str) -> io::Result<(OwnedFd, &'p str)> {
        self.folder_of(path, |parent, name| {
            if mkdirat(parent, name, Mode::RWXU).is_ok() {
                self.own(&open_folder(parent, name)?)?;
            }
            Ok(())
        })
    }

    /// Opens the folder that `path` is in, and returns it with the file's name. `prepare` is called
    /// before each step down.
    fn folder_of<'p>(
        &self,
        path: &'p str,
        prepare: impl Fn(&OwnedFd, &str) -> io::Result<()>,
    ) -> io::Result<(OwnedFd, &'p str)> {
        let mut steps = path.split('/');
        let name = steps.next_back().unwrap_or(path);
        let mut folder = self.top.try_clone()?;
        for step in steps {
            prepare(&folder, step)?;
            folder = open_folder(&folder, step)?;
        }
        Ok((folder, name))
    }

    fn own(&self, file: &OwnedFd) -> io::Result<()> {
        if rustix::process::geteuid().is_root() {
            fchown(file, Some(self.user.uid()), Some(self.user.gid()))?;
        }
        Ok(())
    }
}

fn mark_of(path: &str) -> String {
    format!("{path}.lent")
}

fn open_folder(parent: &OwnedFd, name: &str) -> io::Result<OwnedFd> {
    Ok(openat(parent, name, SAFE_OPEN | OFlags::DIRECTORY, Mode::empty())?)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_that_an_agent_left_is_followed() {
        let top = tempfile::tempdir().unwrap();
        let inside = top.path().join("home");
        let private = top.path().join("private");
        let home = AgentHome::open(&inside, User::current()).unwrap();
        fs::write(&private, "mine").unwrap();
        symlink(&private, inside.join("file")).unwrap();
        symlink(top.path(), inside.join("folder")).unwrap();

        assert!(home.read("file").is_none() && home.read("folder/private").is_none());
        assert!(home.write("folder/private", b"new").is_err());
        assert!(home.remove("folder/private").is_err());
        assert!(home.link("folder/new", "/x").is_err() && home.link("file", "/x").is_err());
        home.link("own/link", "/x").and(home.link("own/link", "/x")).unwrap();
        for path in ["file", "a/b/file"] {
            home.write(path, b"new").unwrap();
            assert_eq!(home.read(path).unwrap().bytes, b"new");
        }
        assert_eq!(fs::read(&private).unwrap(), b"mine");
    }
}
