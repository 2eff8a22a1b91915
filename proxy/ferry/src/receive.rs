//! Applies the changes that the other side sends. They may be hostile: nothing is written outside the
//! tree or through a link, and no file gets a special mode.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, chownat, fchmod, futimens,
    mkdirat, openat, renameat, statat, symlinkat, unlinkat,
};
use rustix::io::Errno;

use crate::frame::{Tag, Wire, garbled};
use crate::ledger::{self, Ledger, Stamp};
use crate::tree::{DRAFT, SAFE, Tree, has_gone, open};

/// Only this many paths that are left behind are named.
const MAX_NAMED: usize = 10;

/// These errors are about one name, which this side cannot have. Any other ends the crossing.
const UNFIT_NAME: [Errno; 6] =
    [Errno::ILSEQ, Errno::INVAL, Errno::NAMETOOLONG, Errno::ISDIR, Errno::NOTEMPTY, Errno::EXIST];

/// Tells of the paths that could not cross. An agent chose their names.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LeftBehind {
    pub count: u64,
    /// These are the first few paths, each with the reason.
    pub first: Vec<(String, String)>,
}

/// Applies one message to the tree at `top`, and notes it in the ledger at `ledger_path`. What is made is
/// given to the uid and gid of `owner`.
pub(crate) fn changes(
    top: &Path,
    ledger_path: &Path,
    owner: Option<(u32, u32)>,
    wire: &mut Wire,
) -> io::Result<LeftBehind> {
    // Most messages about a login are empty, and the ledger of a home is large.
    let Some(first) = wire.next()? else { return Ok(LeftBehind::default()) };
    let mut receiver = Receiver { tree: Tree::at(top)?, ledger: ledger::read(ledger_path)?, owner };
    let left = receiver.message(first, wire)?;
    ledger::write(ledger_path, &receiver.ledger).map(|()| left)
}

struct Receiver {
    tree: Tree,
    ledger: Ledger,
    owner: Option<(u32, u32)>,
}

impl Receiver {
    /// A message is read to its end even after a failure, since the sender writes all of it before it
    /// listens.
    fn message(&mut self, first: (Tag, Vec<u8>), wire: &mut Wire) -> io::Result<LeftBehind> {
        let mut left = LeftBehind::default();
        let mut failure = None;
        let mut first = Some(first);
        while let Some((tag, bytes)) = if first.is_some() { first.take() } else { wire.next()? } {
            let (details, rest) = match tag {
                _ if failure.is_some() => continue,
                Tag::Folder | Tag::File => bytes.split_at_checked(24).ok_or_else(garbled)?,
                Tag::Link | Tag::Gone | Tag::LeftBehind => (&[][..], &bytes[..]),
                // These belong to a file that was left behind.
                Tag::Data | Tag::Close => continue,
                _ => return Err(garbled()),
            };
            let mut parts = rest.splitn(2, |&byte| byte == 0);
            let (path, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            let applied = match tag {
                Tag::Gone => self.remove(path),
                Tag::Folder => self.folder(path, details),
                Tag::Link => self.link(path, text),
                Tag::File => self.file(path, details, wire)?,
                _ => Err(io::Error::new(ErrorKind::InvalidFilename, String::from_utf8_lossy(text))),
            };
            match applied {
                Ok(()) => {}
                Err(error) if is_about_the_name(&error) => left.add(path, &error),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(left), Err)
    }

    fn remove(&mut self, path: &[u8]) -> io::Result<()> {
        self.ledger.remove(path);
        let removed = self.tree.locate_to_write(path).and_then(|(folder, name)| {
            let flags = match kind_of(folder, name)? {
                _ if path.is_empty() => return Ok(()),
                FileType::Directory => AtFlags::REMOVEDIR,
                _ => AtFlags::empty(),
            };
            match unlinkat(folder, name, flags) {
                // This side has put something of its own in the folder.
                Err(Errno::NOTEMPTY) => Ok(()),
                removed => Ok(removed?),
            }
        });
        removed.or_else(|error| if has_gone(&error) { Ok(()) } else { Err(error) })
    }

    fn folder(&mut self, path: &[u8], details: &[u8]) -> io::Result<()> {
        let (folder, name) = self.tree.locate_to_write(path)?;
        let kind = kind_of(folder, name).ok();
        if kind != Some(FileType::Directory) {
            kind.map(|_| unlinkat(folder, name, AtFlags::empty())).transpose()?;
            mkdirat(folder, name, Mode::RWXU)?;
        }
        fchmod(open(folder, name, OFlags::DIRECTORY)?, decode(details).0 | Mode::RWXU)?;
        self.note(path)
    }

    fn link(&mut self, path: &[u8], target: &[u8]) -> io::Result<()> {
        let (folder, name) = self.tree.locate_to_write(path)?;
        let draft = draft_name();
        symlinkat(OsStr::from_bytes(target), folder, &draft)?;
        renameat(folder, &draft, folder, name)
            .inspect_err(|_| _ = unlinkat(folder, &draft, AtFlags::empty()))?;
        self.note(path)
    }

    /// The outer error is the wire's, and the inner one the tree's.
    fn file(&mut self, path: &[u8], details: &[u8], wire: &mut Wire) -> io::Result<io::Result<()>> {
        let draft = draft_name();
        let mut file = self.tree.locate_to_write(path).and_then(|(folder, _)| {
            let flags = SAFE | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            Ok(File::from(openat(folder, &draft, flags, Mode::RUSR | Mode::WUSR)?))
        });
        let arrived = loop {
            match wire.next() {
                Ok(Some((Tag::Data, bytes))) => {
                    file = file.and_then(|mut file| file.write_all(&bytes).map(|()| file));
                }
                Ok(Some((Tag::Close, _))) => break Ok(file),
                other => break other.and(Err(garbled())),
            }
        };
        let placed = arrived.map(|file| self.put_in_place(&file?, &draft, path, details));
        if !matches!(placed, Ok(Ok(())))
            && let Ok((folder, _)) = self.tree.locate(path)
        {
            let _ = unlinkat(folder, &draft, AtFlags::empty());
        }
        placed
    }

    fn put_in_place(
        &mut self,
        file: &File,
        draft: &str,
        path: &[u8],
        details: &[u8],
    ) -> io::Result<()> {
        let (mode, time) = decode(details);
        fchmod(file, mode | Mode::RUSR)?;
        futimens(file, &Timestamps { last_access: time, last_modification: time })?;
        let (folder, name) = self.tree.locate(path)?;
        renameat(folder, draft, folder, name)?;
        self.note(path)
    }

    /// Gives what was made to its owner, and notes it, so that it is not sent back.
    fn note(&mut self, path: &[u8]) -> io::Result<()> {
        let (folder, name) = self.tree.locate_to_write(path)?;
        if let Some((uid, gid)) = self.owner {
            let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
            chownat(folder, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        let stamp = Stamp::of(&statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?);
        self.ledger.insert(path.to_vec(), stamp);
        Ok(())
    }
}

impl LeftBehind {
    fn add(&mut self, path: &[u8], reason: &io::Error) {
        self.count += 1;
        if self.first.len() < MAX_NAMED {
            self.first.push((String::from_utf8_lossy(path).into_owned(), reason.to_string()));
        }
    }
}

/// Gives a name that an agent cannot have taken.
fn draft_name() -> String {
    format!("{DRAFT}{:x}", RandomState::new().hash_one(()))
}

fn kind_of(folder: &OwnedFd, name: &OsStr) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode))
}

fn is_about_the_name(error: &io::Error) -> bool {
    has_gone(error)
        || error.kind() == ErrorKind::InvalidFilename
        || Errno::from_io_error(error).is_some_and(|errno| UNFIT_NAME.contains(&errno))
}

/// Gives the plain permissions, and the time of the last write.
fn decode(details: &[u8]) -> (Mode, Timespec) {
    let numbers = details.as_chunks().0;
    let [mode, seconds, nanoseconds] = [0, 1, 2].map(|at| i64::from_be_bytes(numbers[at]));
    let time = Timespec { tv_sec: seconds, tv_nsec: nanoseconds.rem_euclid(1_000_000_000) as _ };
    (Mode::from_raw_mode((mode & 0o777) as _), time)
}
