//! The runner's side.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::frame::{self, Tag, Wire};
use crate::receive::{self, LeftBehind};
use crate::tree::Tree;
use crate::{ledger, log, send};

/// A conversation with the far side. After any error it is of no more use. If the error's kind is
/// `ConnectionAborted`, a new one may do the same again.
pub struct Ferry(Wire);

/// A file or folder of the runner's machine that has a copy on the far side.
#[derive(Clone, Debug)]
pub struct NearFolder {
    pub path: PathBuf,
    /// The copy has this name, of letters and digits, in its volume.
    pub name: String,
    /// This side's ledger is kept in this file. It must be a new one if the volume is new.
    pub ledger: PathBuf,
    /// What comes back is given to this uid and gid.
    pub owner: Option<(u32, u32)>,
}

/// One entry for [`Ferry::put`]. It has no `Debug`, since it may hold a secret.
#[derive(Clone)]
pub struct NewFile {
    pub path: String,
    pub mode: u32,
    /// A folder has none.
    pub contents: Option<Vec<u8>>,
}

impl Ferry {
    pub fn new(input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> Ferry {
        Ferry(Wire::new(input, output))
    }

    /// Sends what has changed here. If `only` is not empty, it is the one path below the folder to send.
    pub fn send(&mut self, folder: &NearFolder, only: &Path) -> io::Result<()> {
        let _alone = folder.lock()?;
        let mut ledger = ledger::read(&folder.ledger)?;
        self.ask(Tag::Take, folder, &[])?;
        // A first crossing that is cut counts as none.
        let store = |ledger: &_| {
            if folder.has_crossed() { ledger::write(&folder.ledger, ledger) } else { Ok(()) }
        };
        let only = only.as_os_str().as_bytes();
        let has_changes =
            send::changes(&mut Tree::at(&folder.path)?, only, &mut ledger, store, &mut self.0)?;
        self.0.end()?;
        self.0.expect_end()?;
        if has_changes { ledger::write(&folder.ledger, &ledger) } else { Ok(()) }
    }

    /// Deletes the far copy of one file. This side's file stays, and crosses again with the next sending.
    pub fn withdraw(&mut self, folder: &NearFolder, file: &Path) -> io::Result<()> {
        let _alone = folder.lock()?;
        let file = file.as_os_str().as_bytes();
        let mut ledger = ledger::read(&folder.ledger)?;
        if let Some(stamp) = ledger.get_mut(file) {
            *stamp = stamp.in_doubt();
            ledger::write(&folder.ledger, &ledger)?;
        }
        self.ask(Tag::Take, folder, &[])?;
        self.0.send(Tag::Gone, &[file])?;
        self.0.end()?;
        self.0.expect_end()
    }

    /// Writes `files` below the far folder called `name`, each whole or not at all. They come from memory,
    /// so none need ever be on this side's disk.
    pub fn put(&mut self, name: &str, files: &[NewFile]) -> io::Result<()> {
        self.0.send(Tag::Take, &[name.as_bytes(), b"\0"])?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        for NewFile { path, mode, contents } in files {
            let details = [(*mode).into(), now.as_secs(), now.subsec_nanos().into()];
            let details = details.map(u64::to_be_bytes);
            let tag = if contents.is_some() { Tag::File } else { Tag::Folder };
            self.0.send(tag, &[details.as_flattened(), path.as_bytes()])?;
            if let Some(contents) = contents {
                let mut chunks = contents.chunks(frame::MAX_BYTES);
                chunks.try_for_each(|chunk| self.0.send(Tag::Data, &[chunk]))?;
                self.0.send(Tag::Close, &[])?;
            }
        }
        self.0.end()?;
        self.0.expect_end()
    }

    /// Fetches what has changed there. `only` means the same as in [`Ferry::send`].
    pub fn fetch(&mut self, folder: &NearFolder, only: &Path) -> io::Result<LeftBehind> {
        let _alone = folder.lock()?;
        self.ask(Tag::Give, folder, only.as_os_str().as_bytes())?;
        self.0.end()?;
        let left = receive::changes(&folder.path, &folder.ledger, folder.owner, &mut self.0)?;
        self.0.end()?;
        self.0.expect_end().map(|()| left)
    }

    /// Brings the audit log in a proxy's folder up to date.
    pub fn fetch_log(&mut self, folder: &NearFolder) -> io::Result<()> {
        let _alone = folder.lock()?;
        loop {
            let (number, offset) = log::position(&folder.path)?;
            self.ask(
                Tag::GiveLog,
                folder,
                &[&number.to_be_bytes()[..], &offset.to_be_bytes()].concat(),
            )?;
            self.0.end()?;
            if !log::receive(&folder.path, number, &mut self.0)? {
                return Ok(());
            }
        }
    }

    fn ask(&mut self, tag: Tag, folder: &NearFolder, argument: &[u8]) -> io::Result<()> {
        self.0.send(tag, &[folder.name.as_bytes(), b"\0", argument])
    }
}

impl NearFolder {
    /// Tells whether this has been sent to the far side.
    pub fn has_crossed(&self) -> bool {
        self.ledger.exists()
    }

    /// Several runners may have the same folder, and each has a ferry of its own.
    fn lock(&self) -> io::Result<File> {
        let file = File::create(self.ledger.with_extension("lock"))?;
        file.lock().map(|()| file)
    }
}
