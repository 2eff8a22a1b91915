//! Sends what has changed in a tree since its ledger was written.

use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, OFlags, Stat, fstat, readlinkat, statat};

use crate::frame::{self, Tag, Wire};
use crate::ledger::{Ledger, Stamp};
use crate::tree::{MAX_PATH_BYTES, Tree, has_gone, join, open};

/// A file system's clock moves in steps of at most this, so a file that is this new could change again
/// and keep its stamp.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// A file with more bytes than this that take no room is left behind, since they would take room on the
/// other side.
const MAX_HOLE_BYTES: u64 = 1 << 30;

/// Sends the changes as the frames of a message, and notes them in `ledger`. If `only` is not empty,
/// nothing but that path and the folders above it is looked at.
pub(crate) fn changes(
    tree: &mut Tree,
    only: &[u8],
    ledger: &mut Ledger,
    wire: &mut Wire,
) -> io::Result<()> {
    let found = list(tree, only, wire)?;
    let is_gone = |(path, was): &(&Vec<u8>, &Stamp)| {
        leads_to(path, only) && found.get(*path).is_none_or(|now| now.kind() != was.kind())
    };
    let gone: Vec<_> = ledger.iter().filter(is_gone).map(|(path, _)| path.clone()).collect();
    // A folder goes after all that it held.
    for path in gone.iter().rev() {
        wire.send(Tag::Gone, &[path])?;
        ledger.remove(path);
    }
    let changed = found.iter().filter(|(path, now)| ledger.get(*path) != Some(now));
    let changed: Vec<_> = changed.map(|(path, now)| (path, *now)).collect();
    for (path, now) in changed {
        match entry(tree, path, now, wire) {
            Ok(sent) => ledger.insert(path.clone(), sent),
            Err(error) if has_gone(&error) => continue,
            Err(error) => return Err(error),
        };
    }
    Ok(())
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
        let (stamp, mut names) = match look_at(tree, &path) {
            Err(error) if has_gone(&error) && !path.is_empty() => continue,
            looked => looked?,
        };
        // The last name is looked at first. So in a repository that is in use, every object that a
        // listed ref needs is listed too.
        names.sort();
        waiting
            .extend(names.iter().map(|name| join(&path, name)).filter(|path| leads_to(path, only)));
        if matches!(stamp.kind(), FileType::Directory | FileType::RegularFile | FileType::Symlink) {
            found.insert(path, stamp);
        }
    }
    Ok(found)
}

/// Gives a path's stamp, and the names in it if it is a folder.
fn look_at(tree: &mut Tree, path: &[u8]) -> io::Result<(Stamp, Vec<Vec<u8>>)> {
    let (folder, name) = tree.locate(path)?;
    let stamp = Stamp::of(&statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?);
    let mut names = Vec::new();
    if stamp.kind() == FileType::Directory {
        for entry in Dir::new(open(folder, name, OFlags::DIRECTORY)?)? {
            names.push(entry?.file_name().to_bytes().to_vec());
        }
        names.retain(|name| name != b"." && name != b"..");
    }
    Ok((stamp, names))
}

/// Sends one path, which was `listed` with that stamp, and gives the stamp of what was sent.
fn entry(tree: &mut Tree, path: &[u8], listed: Stamp, wire: &mut Wire) -> io::Result<Stamp> {
    let (folder, name) = tree.locate(path)?;
    let found = match listed.kind() {
        FileType::Directory => {
            let found = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
            return wire.send(Tag::Folder, &[&details(&found), path]).map(|()| listed);
        }
        FileType::Symlink => {
            let target = readlinkat(folder, name, []).map_err(|_| rustix::io::Errno::NOENT)?;
            return wire.send(Tag::Link, &[path, b"\0", target.as_bytes()]).map(|()| listed);
        }
        _ => File::from(open(folder, name, OFlags::empty())?),
    };
    file(found, path, wire)
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn file(file: File, path: &[u8], wire: &mut Wire) -> io::Result<Stamp> {
    let found = fstat(&file)?;
    let stamp = Stamp::of(&found);
    if stamp.kind() != FileType::RegularFile {
        return Err(rustix::io::Errno::NOENT.into());
    }
    let size = found.st_size as u64;
    if size.saturating_sub(found.st_blocks as u64 * 512) > MAX_HOLE_BYTES {
        return wire.send(Tag::LeftBehind, &[path, b"\0it is mostly holes"]).map(|()| stamp);
    }
    let changed =
        SystemTime::UNIX_EPOCH + Duration::new(found.st_ctime as u64, found.st_ctime_nsec as u32);
    let is_settled = changed.elapsed().is_ok_and(|age| age > CLOCK_STEP);
    wire.send(Tag::File, &[&details(&found), path])?;
    // A file that grows while it is read must still come to an end.
    let mut rest = file.take(size);
    let mut buffer = vec![0; size.min(frame::MAX_BYTES as u64) as usize];
    while let count @ 1.. = rest.read(&mut buffer)? {
        wire.send(Tag::Data, &[&buffer[..count]])?;
    }
    wire.send(Tag::Close, &[])?;
    Ok(if is_settled { stamp } else { stamp.in_doubt() })
}

/// Encodes the permissions and the time of the last write.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn details(found: &Stat) -> Vec<u8> {
    let numbers = [found.st_mode as i64, found.st_mtime as i64, found.st_mtime_nsec as i64];
    numbers.map(i64::to_be_bytes).concat()
}
