//! This module reads a whole file that should be small. An agent may have put anything in its
//! place.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use bytesize::ByteSize;
use rustix::fs::{Mode, OFlags};

/// Reads a plain file of at most `limit` bytes. Anything else is refused unread, since a pipe or a
/// device may never end.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Without NONBLOCK, opening a pipe waits for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file"));
    }
    check_size(metadata.len(), limit)?;
    read_stream(file, limit)
}

/// Reads all of `source`, which may be a pipe that the user named, and fails if it has more than
/// `limit` bytes.
pub fn read_stream(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, limit).map(|()| bytes)
}

pub fn check_size(size: u64, limit: u64) -> io::Result<()> {
    if size > limit {
        let message = format!("it is larger than {}", ByteSize(limit)).replace(".0 ", " ");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_file_within_the_limit_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let refusal = |path: &Path| read(path, 1024).unwrap_err().to_string();
        std::fs::write(at("full"), [1; 1024]).unwrap();
        assert_eq!(read(&at("full"), 1024).unwrap(), [1; 1024]);

        File::create(at("large")).unwrap().set_len(1 << 40).unwrap();
        assert_eq!(refusal(&at("large")), "it is larger than 1 KiB");
        assert!(std::process::Command::new("mkfifo").arg(at("pipe")).status().unwrap().success());
        for other in [&at("pipe"), Path::new("/dev/zero"), folder.path()] {
            assert_eq!(refusal(other), "it is not a plain file");
        }
        assert_eq!(read_stream(io::repeat(1), 1024).unwrap_err().kind(), ErrorKind::FileTooLarge);
    }
}
