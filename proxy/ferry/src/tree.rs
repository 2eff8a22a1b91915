//! Reaches the paths below one file or folder, one name at a time, and follows no link.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, chmodat, openat, statat};
use rustix::io::Errno;

/// A longer path is left behind, since hardly any program could open it.
pub(crate) const MAX_PATH_BYTES: usize = 4096;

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
}

/// Opens a file or folder for reading. If its mode keeps its owner out, that is changed first.
pub(crate) fn open(folder: &OwnedFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    let needed =
        if flags.contains(OFlags::DIRECTORY) { Mode::RUSR | Mode::XUSR } else { Mode::RUSR };
    let found = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let mode = Mode::from_raw_mode(found.st_mode);
    // Only the far side can be raced. A link that is swapped in there leads to a file of the same
    // volume at worst, which gains its own owner's right to read and is not opened.
    if !mode.contains(needed) && FileType::from_raw_mode(found.st_mode) != FileType::Symlink {
        chmodat(folder, name, mode | needed, AtFlags::empty())?;
    }
    Ok(openat(folder, name, flags | SAFE, Mode::empty())?)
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
