//! Sends what has changed in a tree since its ledger was written.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, OFlags, Stat, fstat, readlinkat, statat};
use rustix::io::Errno;

use crate::frame::{self, Tag, Wire};
use crate::ledger::{Ledger, Stamp};
use crate::tree::{DRAFT, MAX_PATH_BYTES, Tree, has_gone, join, open};

/// A file system's clock moves in steps of at most this, so a file that is this new could change again
/// and keep its stamp.
pub(crate) const CLOCK_STEP: Duration = Duration::from_millis(20);

/// Holes and further hard links take no room on this side, but do on the other. Past this many such
/// bytes in one crossing, a file is left behind.
const MAX_UNBACKED_BYTES: u64 = 16 << 30;

/// A single path is a login, which must not hold the ferry up. It does not cross while it is larger.
pub(crate) const MAX_SINGLE_BYTES: u64 = 1 << 20;

/// Sends the changes as the frames of a message, notes them in `ledger`, and tells whether there were any.
/// If `only` is not empty, nothing but that path and the folders above it is looked at.
///
/// The other side may apply any part of a message that is cut. So first `store` is given a ledger in which
/// all that will be sent is in doubt.
pub(crate) fn changes(
    tree: &mut Tree,
    only: &[u8],
    ledger: &mut Ledger,
    store: impl FnOnce(&Ledger) -> io::Result<()>,
    wire: &mut Wire,
) -> io::Result<bool> {
    let found = list(tree, only, wire)?;
    let is_gone = |(path, was): &(&Vec<u8>, &Stamp)| {
        leads_to(path, only) && found.get(*path).is_none_or(|now| now.kind() != was.kind())
    };
    let gone: Vec<_> =
        ledger.iter().filter(is_gone).map(|(path, was)| (path.clone(), *was)).collect();
    let mut changed = Ledger::new();
    for (path, _) in found.iter().filter(|(path, now)| ledger.get(*path) != Some(now)) {
        // The folders above it go too, since the other side may have put something else there.
        let ends = (0..path.len()).filter(|&at| path[at] == b'/').chain([path.len()]).rev();
        for (path, now) in ends.filter_map(|end| found.get_key_value(&path[..end])) {
            if changed.insert(path.clone(), *now).is_some() {
                break;
            }
        }
    }
    if gone.is_empty() && changed.is_empty() {
        return Ok(false);
    }
    let doubtful = changed.iter().chain(gone.iter().map(|(path, was)| (path, was)));
    ledger.extend(doubtful.map(|(path, stamp)| (path.clone(), stamp.in_doubt())));
    store(ledger)?;

    // A folder goes after all that it held. Git's objects go only once any pack that has them has come.
    let (last, first): (Vec<_>, Vec<_>) = (gone.iter().rev().map(|(path, _)| path))
        .partition(|path| path.starts_with(b".git/objects/") && !found.contains_key(*path));
    let remove = |paths: Vec<&Vec<u8>>, ledger: &mut Ledger, wire: &mut Wire| {
        paths
            .into_iter()
            .try_for_each(|path| wire.send(Tag::Gone, &[path]).map(|()| _ = ledger.remove(path)))
    };
    remove(first, ledger, wire)?;
    let max_bytes = if only.is_empty() { u64::MAX } else { MAX_SINGLE_BYTES };
    let mut sender = Sender { wire, max_bytes, unbacked: 0, linked: HashSet::new() };
    for (path, now) in changed {
        let sent = match sender.entry(tree, &path, now) {
            Err(error) if has_gone(&error) => now.in_doubt(),
            sent => sent?,
        };
        ledger.insert(path, sent);
    }
    remove(last, ledger, wire).map(|()| true)
}

/// Tells whether `path` is `only` or a folder above it. Every path is if `only` is empty.
fn leads_to(path: &[u8], only: &[u8]) -> bool {
    only.is_empty()
        || path.is_empty()
        || only.strip_prefix(path).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}

/// Lists the files, folders and links. Sockets and pipes mean nothing on another machine.
fn list(tree: &mut Tree, only: &[u8], wire: &mut Wire) -> io::Result<Ledger> {
    let mut found = Ledger::new();
    let mut waiting = vec![Vec::new()];
    while let Some(path) = waiting.pop() {
        if path.len() > MAX_PATH_BYTES {
            wire.send(Tag::LeftBehind, &[&path, b"\0its path is too long"])?;
            continue;
        }
        let (stamp, mut names) = match look_at(tree, &path, only) {
            Err(error) if has_gone(&error) && !path.is_empty() => continue,
            looked => looked?,
        };
        // The last name is looked at first. So in a repository that is in use, every object that a
        // listed ref needs is listed too.
        names.sort();
        waiting.extend(names.iter().map(|name| join(&path, name)));
        if matches!(stamp.kind(), FileType::Directory | FileType::RegularFile | FileType::Symlink) {
            found.insert(path, stamp);
        }
    }
    Ok(found)
}

/// Gives a path's stamp, and if it is a folder, the names in it that are to be looked at.
fn look_at(tree: &mut Tree, path: &[u8], only: &[u8]) -> io::Result<(Stamp, Vec<Vec<u8>>)> {
    let (folder, name) = tree.locate(path)?;
    let stamp = Stamp::of(&statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?);
    let mut names = Vec::new();
    if stamp.kind() == FileType::Directory && only.is_empty() {
        for entry in Dir::new(open(folder, name, OFlags::DIRECTORY)?)? {
            names.push(entry?.file_name().to_bytes().to_vec());
        }
        names.retain(|name| name != b"." && name != b".." && !name.starts_with(DRAFT.as_bytes()));
    } else if stamp.kind() == FileType::Directory {
        let mut rest = only[path.len()..].split(|&byte| byte == b'/');
        names.extend(rest.find(|name| !name.is_empty()).map(<[u8]>::to_vec));
    }
    Ok((stamp, names))
}

struct Sender<'a> {
    wire: &'a mut Wire,
    /// A larger file waits for another crossing.
    max_bytes: u64,
    /// This many of the bytes that have been sent take no room on this side.
    unbacked: u64,
    /// These are the inodes of the files with several names that have been sent.
    linked: HashSet<u64>,
}

impl Sender<'_> {
    /// Sends one path, which was `listed` with that stamp, and gives the stamp of what was sent.
    fn entry(&mut self, tree: &mut Tree, path: &[u8], listed: Stamp) -> io::Result<Stamp> {
        let (folder, name) = tree.locate(path)?;
        match listed.kind() {
            FileType::Directory => {
                let found = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
                self.wire.send(Tag::Folder, &[&details(&found), path]).map(|()| listed)
            }
            FileType::Symlink => {
                let target = readlinkat(folder, name, []).map_err(|_| Errno::NOENT)?;
                self.wire.send(Tag::Link, &[path, b"\0", target.as_bytes()]).map(|()| listed)
            }
            _ => self.file(File::from(open(folder, name, OFlags::empty())?), path),
        }
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn file(&mut self, file: File, path: &[u8]) -> io::Result<Stamp> {
        let found = fstat(&file)?;
        let (stamp, size) = (Stamp::of(&found), found.st_size as u64);
        if stamp.kind() != FileType::RegularFile || size > self.max_bytes {
            return Err(Errno::NOENT.into());
        }
        let is_repeated = found.st_nlink > 1 && !self.linked.insert(found.st_ino as u64);
        let unbacked =
            size.saturating_sub(if is_repeated { 0 } else { found.st_blocks as u64 * 512 });
        if self.unbacked + unbacked > MAX_UNBACKED_BYTES {
            let reason = b"\0it is mostly holes, or one of too many hard links";
            return self.wire.send(Tag::LeftBehind, &[path, reason]).map(|()| stamp);
        }
        self.unbacked += unbacked;
        let changed = Duration::new(found.st_ctime as u64, found.st_ctime_nsec as u32);
        let is_settled =
            (SystemTime::UNIX_EPOCH + changed).elapsed().is_ok_and(|age| age > CLOCK_STEP);
        self.wire.send(Tag::File, &[&details(&found), path])?;
        // A file that grows while it is read must still come to an end.
        let mut rest = file.take(size);
        let mut buffer = vec![0; size.min(frame::MAX_BYTES as u64) as usize];
        while let count @ 1.. = rest.read(&mut buffer)? {
            self.wire.send(Tag::Data, &[&buffer[..count]])?;
        }
        self.wire.send(Tag::Close, &[])?;
        Ok(if is_settled { stamp } else { stamp.in_doubt() })
    }
}

/// Encodes the permissions and the time of the last write.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn details(found: &Stat) -> Vec<u8> {
    let numbers = [found.st_mode as i64, found.st_mtime as i64, found.st_mtime_nsec as i64];
    numbers.map(i64::to_be_bytes).concat()
}
