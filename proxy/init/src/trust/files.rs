//! Reads the image's lists of roots, and writes the joined ones.

use std::io::{self, Write};
use std::path::Path;
use std::{fs, process};

use ringwall_protocol::trust::FOLDER;

/// Reads a file if it can. A variable may name a file that is missing, and its client would then do
/// without that file too.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}

/// Replaces the file whole, since programs that entered earlier may be reading it.
pub(super) fn write(name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(FOLDER)?;
    let path = Path::new(FOLDER).join(name);
    let draft = path.with_added_extension(process::id().to_string());
    fs::File::create_new(&draft)?.write_all(bytes)?;
    fs::rename(draft, &path)
}
