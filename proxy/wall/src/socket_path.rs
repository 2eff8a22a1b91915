//! Binds and connects Unix sockets at paths of any length.
//!
//! A socket's address holds 107 bytes, which a state folder can exceed. So the folder is opened,
//! and the socket is named through that descriptor.

use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{Mode, OFlags};

/// Listens at `path`, in place of a socket there that nobody listens on any more.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    if is_socket
        && connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    with_short_name(path, |short| UnixListener::bind(short))
}

/// Connects to the socket at `path`.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    with_short_name(path, |short| UnixStream::connect(short))
}

fn with_short_name<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidFilename.into());
    };
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::open(folder, flags, Mode::empty())?;
    act(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_path_works_and_only_a_stale_socket_is_replaced() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("a long name ".repeat(20));
        fs::create_dir(&folder).unwrap();
        let path = folder.join("wall.sock");

        let live = bind(&path).unwrap();
        assert_eq!(bind(&path).unwrap_err().kind(), io::ErrorKind::AddrInUse);
        rustix::net::shutdown(&live, rustix::net::Shutdown::Both).unwrap();
        let _second = bind(&path).unwrap();
        connect(&path).unwrap();

        let file = folder.join("notes");
        fs::write(&file, "kept").unwrap();
        bind(&file).unwrap_err();
        assert_eq!(fs::read(&file).unwrap(), b"kept");
    }
}
