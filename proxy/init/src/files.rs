//! Says where the agent may write, and holds it to that with Landlock wherever Landlock works.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, process, slice, thread};

use anyhow::anyhow;
use ringwall_confine::{Files, Landlock};
use rustix::fs::{AtFlags, Mode, OFlags, fstat, openat, unlinkat};
use rustix::io::Errno;

/// A folder is tried through one descriptor, so that it is the same folder each time.
const PIN: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// The kernel's clock for files moves in steps that are shorter than this.
const CLOCK_STEP: Duration = Duration::from_millis(25);

/// A folder that changes during each of this many trials keeps Landlock.
const TRIES: u32 = 4;

pub(crate) const WORKSPACE: &str = "/workspace";
const DEFAULT_HOME: &str = "/home/agent";

/// The agent may write to these paths, and to [`own_folders`].
const WRITABLE: [&str; 13] = [
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/dev/mqueue",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/tty",
    "/dev/console",
    "/dev/ptmx",
    "/dev/pts",
    // Programs name their threads through /proc, and debuggers work through it. File modes guard
    // the rest of it.
    "/proc",
];

/// Says what limits this process's use of files.
#[derive(Debug, PartialEq)]
pub(crate) enum FileLimits {
    Landlock {
        abi: u8,
    },
    /// Only mounts and file modes do.
    None(NoLandlock),
}

#[derive(Debug, PartialEq)]
pub(crate) enum NoLandlock {
    Unavailable,
    /// The kernel's Landlock refuses every rename across folders, and the policy can do without it.
    FirstVersion,
    /// Under Landlock, this folder's file system refuses what a rule grants.
    RefusedBy(PathBuf),
}

/// Applies Landlock to this process, unless it would keep the agent from its own folders. Its first
/// version is applied only if it is not `optional`.
pub(crate) fn limit(optional: bool) -> anyhow::Result<FileLimits> {
    let write = WRITABLE.map(PathBuf::from).into_iter().chain(own_folders()).collect();
    let files = Files { read: vec!["/".into()], write };
    let pin = |path: PathBuf| Some((rustix::fs::open(&path, PIN, Mode::empty()).ok()?, path));
    let (folders, paths): (Vec<_>, Vec<_>) = own_folders().into_iter().filter_map(pin).unzip();
    let (landlock, refused) = rehearse(&files, &folders)?;
    let is_confirmed =
        |&index: &usize| (0..TRIES).any(|_| only_landlock_refuses(&files, &folders[index]));
    let refused = refused.into_iter().find(is_confirmed).map(|index| paths[index].clone());
    if let Some(obstacle) = obstacle(landlock, refused, optional) {
        return Ok(FileLimits::None(obstacle));
    }
    Ok(match files.enforce()? {
        Landlock::Enforced { abi } => FileLimits::Landlock { abi },
        Landlock::Unavailable => FileLimits::None(NoLandlock::Unavailable),
    })
}

fn obstacle(landlock: Landlock, refused: Option<PathBuf>, optional: bool) -> Option<NoLandlock> {
    match (landlock, refused) {
        (Landlock::Unavailable, _) => Some(NoLandlock::Unavailable),
        (_, Some(folder)) => Some(NoLandlock::RefusedBy(folder)),
        (Landlock::Enforced { abi: 1 }, None) if optional => Some(NoLandlock::FirstVersion),
        (Landlock::Enforced { .. }, None) => None,
    }
}

/// Applies `files` to a thread of its own, since Landlock cannot be undone. Also gives the index of each
/// of `folders` that this thread was refused.
fn rehearse(files: &Files, folders: &[OwnedFd]) -> anyhow::Result<(Landlock, Vec<usize>)> {
    let is_refused = |&index: &usize| try_folder(&folders[index]) == Err(Errno::ACCESS);
    thread::scope(|scope| {
        let rehearsal = thread::Builder::new().spawn_scoped(scope, || {
            Ok((files.enforce()?, (0..folders.len()).filter(is_refused).collect()))
        })?;
        rehearsal.join().map_err(|_| anyhow!("the trial of Landlock ended early"))?
    })
}

/// Tells Landlock's refusal from that of a folder's mode, which a running agent can change at any moment.
/// Each such change moves the folder's time, once the clock has taken a step.
fn only_landlock_refuses(files: &Files, folder: &OwnedFd) -> bool {
    let changed = || fstat(folder).map(|found| (found.st_ctime, found.st_ctime_nsec));
    let before = changed();
    thread::sleep(CLOCK_STEP);
    let is_refused =
        rehearse(files, slice::from_ref(folder)).is_ok_and(|(_, refused)| !refused.is_empty());
    let mode_allows =
        fstat(folder).is_ok_and(|found| Mode::from_raw_mode(found.st_mode).contains(Mode::RWXU));
    is_refused && mode_allows && before.is_ok() && changed() == before && try_folder(folder).is_ok()
}

/// Opens a folder, and makes a file in it unless its mount is read-only. The file has a name for a
/// moment only where the file system makes none without.
fn try_folder(folder: &OwnedFd) -> rustix::io::Result<()> {
    openat(folder, ".", OFlags::DIRECTORY, Mode::empty())?;
    match openat(folder, ".", OFlags::TMPFILE | OFlags::WRONLY, Mode::WUSR) {
        Err(Errno::ROFS) => Ok(()),
        Err(Errno::OPNOTSUPP) => {
            let name = format!(".ringwall-trial-{}", process::id());
            openat(folder, &name, OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY, Mode::WUSR)?;
            unlinkat(folder, &name, AtFlags::empty())
        }
        made => made.map(drop),
    }
}

/// Gives the folders that hold the project's and the agent's files.
pub(crate) fn own_folders() -> Vec<PathBuf> {
    let granted = env::var_os("RINGWALL_WRITABLE").unwrap_or_default();
    let granted = env::split_paths(&granted).filter(|folder| folder.is_absolute());
    [WORKSPACE.into(), DEFAULT_HOME.into(), home()].into_iter().chain(granted).collect()
}

/// Gives the agent's home. A `HOME` of `/` is ignored, because the engine sets that for a uid that
/// has no passwd entry.
pub(crate) fn home() -> PathBuf {
    let given = env::var_os("HOME").map(PathBuf::from);
    given.filter(|home| home.parent().is_some()).unwrap_or_else(|| DEFAULT_HOME.into())
}

/// Opens a file that exists, and writes nothing.
pub(crate) fn open_for_writing(path: impl AsRef<Path>) -> io::Result<()> {
    File::options().write(true).open(path).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_version_of_landlock_is_left_out_by_choice() {
        let left_out = |abi, optional| obstacle(Landlock::Enforced { abi }, None, optional);
        assert_eq!(left_out(1, true), Some(NoLandlock::FirstVersion));
        assert_eq!([left_out(1, false), left_out(2, true), left_out(2, false)], [None, None, None]);
    }
}
