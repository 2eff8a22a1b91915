//! Reaches the paths below one file or folder, one name at a time, and follows no link.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat, chmodat, fchmod, fstat, openat, statat};
use rustix::io::Errno;

/// A longer path is left behind, since hardly any program could open it.
pub(crate) const MAX_PATH_BYTES: usize = 4096;

/// A file or link has a name that starts with this until it is whole. No such name crosses.
pub(crate) const DRAFT: &str = ".ringwall-crossing-";

pub(crate) const SAFE: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// A path in a tree is its names with `/` between them. The empty path is the tree's top.
pub(crate) struct Tree {
    around: OwnedFd,
    top: Vec<u8>,
    /// Paths come folder by folder, so the last folder is kept open.
    last: Option<(Vec<u8>, OwnedFd)>,
}

impl Tree {
    /// The top need not exist, but the folder around it must.
    pub(crate) fn at(top: &Path) -> io::Result<Tree> {
        let (around, name) = top.parent().zip(top.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let around = openat(CWD, around, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Tree { around, top: name.as_bytes().to_vec(), last: None })
    }

    /// Gives the folder that holds `path`, and the name that it has there.
    pub(crate) fn locate<'a>(&'a mut self, path: &'a [u8]) -> io::Result<(&'a OwnedFd, &'a OsStr)> {
        if path.is_empty() {
            return Ok((&self.around, OsStr::from_bytes(&self.top)));
        }
        let is_sound = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
        if path.len() > MAX_PATH_BYTES || !names(path).all(is_sound) {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let cut = path.iter().rposition(|&byte| byte == b'/');
        let (folder, name) = cut.map_or((&[][..], path), |at| (&path[..at], &path[at + 1..]));
        let last = match self.last.take().filter(|(last, _)| last == folder) {
            Some(last) => last,
            None => {
                let top = open(&self.around, OsStr::from_bytes(&self.top), OFlags::DIRECTORY)?;
                let mut steps =
                    names(folder).filter(|name| !name.is_empty()).map(OsStr::from_bytes);
                let found = steps.try_fold(top, |at, name| open(&at, name, OFlags::DIRECTORY))?;
                (folder.to_vec(), found)
            }
        };
        Ok((&self.last.insert(last).1, OsStr::from_bytes(name)))
    }

    /// Does the same, and lets the owner change that folder.
    pub(crate) fn locate_to_write<'a>(
        &'a mut self,
        path: &'a [u8],
    ) -> io::Result<(&'a OwnedFd, &'a OsStr)> {
        let (folder, name) = self.locate(path)?;
        let mode = mode_of(&fstat(folder)?);
        if !path.is_empty() && !mode.contains(Mode::RWXU) {
            fchmod(folder, mode | Mode::RWXU)?;
        }
        Ok((folder, name))
    }
}

/// Opens a file or folder for reading. If its mode keeps its owner out, that is changed first.
pub(crate) fn open(folder: &OwnedFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    let needed =
        if flags.contains(OFlags::DIRECTORY) { Mode::RUSR | Mode::XUSR } else { Mode::RUSR };
    if !mode_of(&statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?).contains(needed) {
        add_to_mode(folder, name, needed)?;
    }
    Ok(openat(folder, name, flags | SAFE, Mode::empty())?)
}

/// Linux has no way to change a mode by name that follows no link, so the file is pinned first.
#[cfg(target_os = "linux")]
fn add_to_mode(folder: &OwnedFd, name: &OsStr, added: Mode) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let pinned = openat(folder, name, OFlags::PATH | SAFE, Mode::empty())?;
    let found = fstat(&pinned)?;
    if rustix::fs::FileType::from_raw_mode(found.st_mode).is_symlink() {
        return Err(Errno::LOOP.into());
    }
    let path = format!("/proc/self/fd/{}", pinned.as_raw_fd());
    Ok(chmodat(CWD, path, mode_of(&found) | added, AtFlags::empty())?)
}

#[cfg(not(target_os = "linux"))]
fn add_to_mode(folder: &OwnedFd, name: &OsStr, added: Mode) -> io::Result<()> {
    let mode = mode_of(&statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?);
    Ok(chmodat(folder, name, mode | added, AtFlags::SYMLINK_NOFOLLOW)?)
}

fn mode_of(found: &Stat) -> Mode {
    Mode::from_raw_mode(found.st_mode)
}

/// Tells whether an error says that a path is no longer what it was, or no longer there.
pub(crate) fn has_gone(error: &io::Error) -> bool {
    let gone = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP];
    Errno::from_io_error(error).is_some_and(|errno| gone.contains(&errno))
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}
