//! Checks what is mounted. A Unix socket ignores network namespaces, so one that is mounted from
//! outside is a way out. Nothing here connects to a socket.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};

use super::checks::{CheckResult, Observation};
use super::tokens;
use crate::files::{WORKSPACE, own_folders};

/// The search goes deep enough to find `.docker/run/docker.sock` in a home.
const MAX_DEPTH: usize = 3;

/// The search looks at this many entries of each mount, the shallowest first, so that a large
/// checkout does not slow the start.
const MAX_ENTRIES: usize = 5000;

/// These sockets give control of the engine or of this sandbox, wherever they are.
const CONTROLLING_SOCKETS: [&str; 8] = [
    "docker.sock",
    "docker.raw.sock",
    "podman.sock",
    "containerd.sock",
    "crio.sock",
    "buildkitd.sock",
    "wall.sock",
    "control.sock",
];

/// These file systems cannot hold a socket.
const PSEUDO_FILE_SYSTEMS: [&str; 6] = ["proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue"];

pub(super) fn check() -> CheckResult {
    let table = fs::read("/proc/self/mounts").context("cannot list the mounts")?;
    let mounts = mount_points(&table);
    if let Some(token) = mounts.iter().find_map(|mount| tokens::mounted_at(mount)) {
        bail!(
            "the service account's token {} is in the agent's reach: do not mount it",
            token.display()
        );
    }
    let mut warnings = Vec::new();
    // The root is the image, which holds no socket that anyone listens on.
    for socket in
        mounts.iter().filter(|path| path.parent().is_some()).flat_map(|mount| sockets_in(mount))
    {
        // Dev servers and git's file monitor leave sockets among a project's own files.
        let left_behind = own_folders().iter().any(|folder| socket.starts_with(folder))
            && !mounts.contains(&socket)
            && !CONTROLLING_SOCKETS.iter().any(|name| socket.ends_with(name));
        if !left_behind {
            bail!("the socket {} is in the agent's reach: do not mount it", socket.display());
        }
        warnings.push(format!("the agent can use whatever listens on {}", socket.display()));
    }
    if is_unwritable_by_accident(WORKSPACE) {
        let uid = rustix::process::getuid().as_raw();
        warnings.push(format!("{WORKSPACE} is not writable by uid {uid}"));
    }
    warnings.sort();
    warnings.dedup();
    Ok(if warnings.is_empty() {
        Observation::Pass("no engine socket or wall socket is in reach".into())
    } else {
        Observation::Warn(warnings.join("; "))
    })
}

/// Tells whether a folder cannot be written although its mount can. A reviewer's workspace is
/// mounted read-only on purpose.
fn is_unwritable_by_accident(folder: &str) -> bool {
    statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::RDONLY))
        && access(folder, Access::WRITE_OK).is_err()
}

fn mount_points(table: &[u8]) -> Vec<PathBuf> {
    let point = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ').skip(1);
        let path = fields.next()?;
        let kind = fields.next()?;
        (!PSEUDO_FILE_SYSTEMS.iter().any(|pseudo| pseudo.as_bytes() == kind))
            .then(|| unescape(path))
    };
    table.split(|&byte| byte == b'\n').filter_map(point).collect()
}

/// Decodes a path of the mount table, in which the kernel writes white space and backslashes as
/// `\ooo`.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = Vec::from(pieces.next().unwrap_or_default());
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

/// Finds the sockets in a mount, without following any symbolic link.
fn sockets_in(mount: &Path) -> Vec<PathBuf> {
    if fs::symlink_metadata(mount).is_ok_and(|found| found.file_type().is_socket()) {
        return vec![mount.into()];
    }
    let mut sockets = Vec::new();
    let mut folders = VecDeque::from([(mount.to_owned(), 1)]);
    let mut budget = MAX_ENTRIES;
    while let Some((folder, depth)) = folders.pop_front().filter(|_| budget > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(budget) {
            budget -= 1;
            match entry.file_type() {
                Ok(kind) if kind.is_socket() => sockets.push(entry.path()),
                Ok(kind) if kind.is_dir() && depth < MAX_DEPTH => {
                    folders.push_back((entry.path(), depth + 1));
                }
                _ => {}
            }
        }
    }
    sockets
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn mount_points_are_unescaped_and_pseudo_file_systems_left_out() {
        let table = b"proc /proc proc rw 0 0\n/dev/a /my\\040work\\134x ext4 rw 0 0\n";
        assert_eq!(mount_points(table), [Path::new("/my work\\x")]);
    }

    #[test]
    fn a_socket_is_found_as_a_mount_or_inside_one() {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("a/b")).unwrap();
        assert!(sockets_in(mount.path()).is_empty());
        let socket = mount.path().join("a/b/any");
        UnixListener::bind(&socket).unwrap();
        assert_eq!(sockets_in(mount.path()), [socket.as_path()]);
        assert_eq!(sockets_in(&socket), [socket.as_path()]);
    }
}
