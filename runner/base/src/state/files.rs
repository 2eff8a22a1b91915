//! This module reads and writes the small files that Ringwall stores.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::random_id;
use crate::{small_file, version};

/// A damaged file that was set aside has this in its name.
pub const ASIDE: &str = ".damaged-";

/// This limit is twice the largest policy. No other text that is read whole comes near it.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Makes a folder and any missing parents, so that only the caller can enter them.
pub fn make_private_folder(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot make {}", path.display()))
}

/// Replaces a file completely or not at all. An existing file keeps its mode, and a new one can be
/// read by anyone who can enter its folder.
pub fn write_whole(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(
        path,
        contents,
        fs::metadata(path).map_or(0o644, |old| old.permissions().mode()),
    )
}

/// Replaces a file completely or not at all, and gives it `mode` whatever mode it had before.
pub fn write_with_mode(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let written = draft(path, contents.as_ref(), mode).and_then(|file| Ok(file.persist(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a whole file, unless another process has just done so. A container that is starting fails
/// if a file that it mounts is replaced, even by the same bytes.
pub fn write_once(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let file = draft(path, contents.as_ref(), mode);
    match file.and_then(|file| Ok(file.persist_noclobber(path)?)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        written => written.map(drop).with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Writes a temporary file beside `path`.
fn draft(path: &Path, contents: &[u8], mode: u32) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Writes a file that the user named.
pub fn write_output(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    // Replacing a device or a pipe, such as /dev/stdout, would not write to it.
    if path.starts_with("/dev") || path.exists() && !path.is_file() {
        return fs::write(path, contents)
            .with_context(|| format!("cannot write {}", path.display()));
    }
    write_whole(&std::path::absolute(path)?, contents)
}

/// Renames a damaged file, so that it is kept but no longer read, and returns its new path.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let mut aside = path.as_os_str().to_owned();
    aside.push(format!("{ASIDE}{}", random_id()?));
    fs::rename(path, &aside).with_context(|| format!("cannot set {} aside", path.display()))?;
    Ok(aside.into())
}

/// Reads a JSON file whose `version` is at most `known`, or returns `None` if there is no such
/// file.
pub fn read_record<T: DeserializeOwned>(path: &Path, known: u32) -> Result<Option<T>> {
    read_stored(path)?.map(|text| version::read_json(path.display(), &text, known)).transpose()
}

/// Reads a file that Ringwall wrote, or returns `None` if there is no such file. Bytes that are not
/// UTF-8 are no error here, so that the file's parser refuses them as it refuses any other damage.
pub fn read_stored(path: &Path) -> Result<Option<String>> {
    Ok(bytes_if_present(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Reads a text file, or returns `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    let text = bytes_if_present(path)?.map(String::from_utf8).transpose();
    text.with_context(|| format!("cannot read {}", path.display()))
}

fn bytes_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match small_file::read(path, MAX_TEXT_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_written_once_is_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for contents in ["first", "second"] {
            write_once(&path, contents, 0o644).unwrap();
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), "first");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
