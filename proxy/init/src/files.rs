//! Says where the agent may write, and holds it to that with Landlock wherever Landlock works.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{env, process, thread};

use anyhow::anyhow;
use ringwall_confine::{Files, Landlock};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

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
    let (landlock, refused) = rehearse(&files)?;
    let refused = refused.into_iter().find(|folder| try_folder(folder).is_ok());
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

/// Applies `files` to a thread of its own, since Landlock cannot be undone. Also gives those of the
/// agent's folders that this thread was refused.
fn rehearse(files: &Files) -> anyhow::Result<(Landlock, Vec<PathBuf>)> {
    let is_refused = |folder: &PathBuf| {
        try_folder(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    };
    thread::scope(|scope| {
        let rehearsal = thread::Builder::new().spawn_scoped(scope, || {
            Ok((files.enforce()?, own_folders().into_iter().filter(is_refused).collect()))
        })?;
        rehearsal.join().map_err(|_| anyhow!("the trial of Landlock ended early"))?
    })
}

/// Opens a folder, and makes a file in it unless its mount is read-only. The file has a name for a
/// moment only where the file system makes none without.
fn try_folder(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?;
    match rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY, Mode::WUSR) {
        Err(Errno::ROFS) => Ok(()),
        Err(Errno::OPNOTSUPP) => {
            let path = folder.join(format!(".ringwall-trial-{}", process::id()));
            // A refused try may have made the file, and been refused its removal too.
            let _ = fs::remove_file(&path);
            File::create_new(&path).and_then(|_| fs::remove_file(&path))
        }
        made => Ok(made.map(drop)?),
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
