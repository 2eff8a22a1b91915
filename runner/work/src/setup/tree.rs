//! This module lists, copies and moves trees that untrusted code wrote. It follows no link, and no
//! sandbox may have a tree mounted meanwhile.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::num::NonZero;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail};
use ring::digest::{Context as Hasher, SHA256};
use ringwall_base::removal::{open_up, remove_all};
use ringwall_base::user::User;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

/// Past these sizes, a copy for each sandbox costs more disk and time than it saves. A large
/// `node_modules` has a tenth as much.
const MAX_BYTES: u64 = 16 << 30;
const MAX_ENTRIES: usize = 1_000_000;

/// This says what is at a path, without its times and its owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fingerprint {
    Absent,
    Folder,
    File {
        digest: String,
        is_program: bool,
    },
    Link(String),
    /// This is a pipe, a socket or a device.
    Other,
}

/// This lists a tree's folders, files and links, with each folder before its contents.
pub(super) struct Listing {
    top: PathBuf,
    entries: Vec<(PathBuf, Metadata)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Size {
    pub(super) entries: usize,
    /// The regular files have this many bytes.
    pub(super) bytes: u64,
}

impl Fingerprint {
    pub(super) fn of(path: &Path) -> Result<Fingerprint> {
        let read = || -> io::Result<Fingerprint> {
            let metadata = match path.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Absent),
                metadata => metadata?,
            };
            Ok(if metadata.is_dir() {
                Self::Folder
            } else if metadata.is_symlink() {
                Self::Link(hex::encode(fs::read_link(path)?.as_os_str().as_encoded_bytes()))
            } else if metadata.is_file() {
                let is_program = metadata.permissions().mode() & 0o100 != 0;
                Self::File { digest: digest(path, metadata.len())?, is_program }
            } else {
                Self::Other
            })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

/// In a checkout, another sandbox may put a link, a pipe or an endless file here at any time.
fn digest(path: &Path, length: u64) -> io::Result<String> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file = File::options().read(true).custom_flags(flags).open(path)?.take(length);
    let mut hasher = Hasher::new(&SHA256);
    let mut buffer = [0; 16 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finish())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

impl Listing {
    /// Lists what `is_wanted` lets through, which is given each path and whether it is a folder.
    /// This fails if there is too much to copy.
    pub(super) fn of(top: &Path, is_wanted: impl Fn(&Path, bool) -> bool) -> Result<Listing> {
        let mut entries = Vec::new();
        let mut pending = vec![PathBuf::new()];
        let mut bytes = 0;
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(top.join(&folder))? {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                let metadata = entry.metadata()?;
                let is_plain = metadata.is_dir() || metadata.is_file() || metadata.is_symlink();
                if !is_plain || !is_wanted(&path, metadata.is_dir()) {
                    continue;
                }
                bytes += metadata.len();
                if bytes > MAX_BYTES || entries.len() == MAX_ENTRIES {
                    bail!("there is more than {} GiB, or {MAX_ENTRIES} files", MAX_BYTES >> 30);
                }
                pending.extend(metadata.is_dir().then(|| path.clone()));
                entries.push((path, metadata));
            }
        }
        Ok(Listing { top: top.to_owned(), entries })
    }

    pub(super) fn size(&self) -> Size {
        let files = self.entries.iter().filter(|(_, metadata)| metadata.is_file());
        Size { entries: self.entries.len(), bytes: files.map(|(_, file)| file.len()).sum() }
    }

    /// Copies the tree into the empty folder `to`, which no untrusted code has had. A file system
    /// that has reflinks makes them. Files keep their times, which Python's and Cargo's caches
    /// depend on.
    pub(super) fn copy(&self, to: &Path, user: User) -> Result<()> {
        let (folders, rest): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(_, metadata)| metadata.is_dir());
        let copy_all = |entries: &[&(PathBuf, Metadata)]| {
            entries.iter().try_for_each(|(path, metadata)| {
                let copied = copy_one(&self.top.join(path), &to.join(path), metadata, user);
                copied.with_context(|| format!("cannot copy {}", path.display()))
            })
        };
        copy_all(&folders)?;
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        thread::scope(|scope| {
            let shares = rest.chunks(rest.len().div_ceil(threads).max(1));
            let copying: Vec<_> = shares.map(|share| scope.spawn(|| copy_all(share))).collect();
            copying.into_iter().try_for_each(|copy| copy.join().ok().context("a copy panicked")?)
        })
    }
}

fn copy_one(from: &Path, to: &Path, metadata: &Metadata, user: User) -> Result<()> {
    // No copy is set-user-id, and its owner can always read it and delete what is in it.
    let mode = metadata.permissions().mode() & 0o777;
    if metadata.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if metadata.is_dir() {
        fs::create_dir(to)?;
        fs::set_permissions(to, Permissions::from_mode(mode | 0o700))?;
    } else {
        fs::copy(from, to)?;
        let copy = File::open(to)?;
        copy.set_permissions(Permissions::from_mode(mode | 0o400))?;
        copy.set_modified(metadata.modified()?)?;
    }
    user.own(to)
}

/// Moves `from` to `to`, in place of whatever is there. If there is no `from`, `to` is deleted.
pub(super) fn replace(from: &Path, to: &Path) -> Result<()> {
    let moved = || {
        if to.symlink_metadata().is_ok() {
            remove_all(to)?;
        }
        match from.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            // Moving a folder writes its `..` entry, so the folder must be writable.
            Ok(found) if found.is_dir() && found.permissions().mode() & 0o200 == 0 => {
                open_up(from).and_then(|_| fs::rename(from, to))
            }
            found => found.and_then(|_| fs::rename(from, to)),
        }
    };
    moved().with_context(|| format!("cannot replace {}", to.display()))
}

/// Moves all that is in the folder `from` into the folder `to`. Where both have a folder of one
/// name, those are merged. Anything else that is in the way is replaced.
pub(super) fn merge(from: &Path, to: &Path) -> Result<()> {
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(from.join(&folder))?.collect::<io::Result<Vec<_>>>()? {
            let path = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() && open_up(&to.join(&path)).unwrap_or(false) {
                pending.push(path);
            } else {
                replace(&entry.path(), &to.join(&path))?;
            }
        }
    }
    Ok(())
}

/// Says whether [`merge`] would replace something in `to` with something else, at a path that is not
/// `is_spare`.
pub(super) fn would_lose(from: &Path, to: &Path, is_spare: impl Fn(&Path) -> bool) -> Result<bool> {
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(from.join(&folder))? {
            let path = folder.join(entry?.file_name());
            if is_spare(&path) {
                continue;
            }
            match Fingerprint::of(&to.join(&path)) {
                Ok(Fingerprint::Absent) => {}
                Ok(own) if own == Fingerprint::of(&from.join(&path))? => {
                    pending.extend((own == Fingerprint::Folder).then_some(path));
                }
                _ => return Ok(true),
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::net::UnixListener;
    use std::time::SystemTime;

    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn a_copy_shares_no_file_keeps_times_and_links_and_gains_no_privilege() {
        let sample = Sample::new();
        let from = sample.repository.top().join("from");
        sample.write("from/bin/tool", "tool");
        let tool = File::open(from.join("bin/tool")).unwrap();
        tool.set_permissions(Permissions::from_mode(0o6755)).unwrap();
        tool.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        symlink("/etc", from.join("link")).unwrap();
        UnixListener::bind(from.join("socket")).unwrap();

        let to = tempfile::tempdir().unwrap();
        let listing = Listing::of(&from, |_, _| true).unwrap();
        assert_eq!(listing.size(), Size { entries: 3, bytes: 4 });
        listing.copy(to.path(), User::current()).unwrap();
        let copy = to.path().join("bin/tool").metadata().unwrap();
        assert_eq!((copy.mode() & 0o7777, copy.nlink(), copy.mtime()), (0o755, 1, 0));
        assert_eq!(fs::read_link(to.path().join("link")).unwrap(), Path::new("/etc"));
    }

    #[test]
    fn a_tree_past_the_limit_is_refused_before_any_copy() {
        let top = tempfile::tempdir().unwrap();
        let file = File::create(top.path().join("sparse")).unwrap();
        file.set_len(MAX_BYTES).unwrap();
        assert!(Listing::of(top.path(), |_, _| true).is_ok());
        file.set_len(MAX_BYTES + 1).unwrap();
        assert!(Listing::of(top.path(), |_, _| true).is_err());
    }

    #[test]
    fn a_merge_keeps_what_is_not_in_the_way_and_writes_through_no_link() {
        let sample = Sample::new();
        let top = sample.repository.top();
        for path in ["new/.cache/a", "new/.npm/a", "new/.profile", "home/.cache/own", "outside/a"] {
            sample.write(path, path);
        }
        symlink(top.join("outside"), top.join("home/.npm")).unwrap();
        symlink(top.join("outside/a"), top.join("home/.profile")).unwrap();
        merge(&top.join("new"), &top.join("home")).unwrap();
        assert_eq!(sample.read("outside/a"), "outside/a");
        assert_eq!(sample.read("home/.cache/own"), "home/.cache/own");
        for path in [".cache/a", ".npm/a", ".profile"] {
            assert_eq!(sample.read(&format!("home/{path}")), format!("new/{path}"));
        }
    }
}
