//! Reads and writes the proxy's state folder, which holds all that outlives a restart.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

pub(crate) struct StateFolder {
    folder: PathBuf,
    /// The folder is locked, because two proxies on one folder would fork the audit log's chain.
    _lock: File,
}

impl StateFolder {
    pub(crate) fn open(folder: &Path) -> anyhow::Result<Self> {
        let lock =
            File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another proxy keeps its state in {}", folder.display())
            }
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the state folder"),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder
    }

    /// Returns a file's text, or `None` if there is no such file.
    pub(crate) fn read(&self, name: &str) -> io::Result<Option<String>> {
        match fs::read_to_string(self.folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some),
        }
    }

    /// Replaces a file, whole or not at all.
    pub(crate) fn write(&self, name: &str, bytes: &[u8], mode: u32) -> io::Result<()> {
        let draft = self.folder.join(format!(".{name}.new"));
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(mode)
            .open(&draft)?
            .write_all(bytes)?;
        fs::rename(draft, self.folder.join(name))
    }
}
