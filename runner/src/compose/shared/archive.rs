//! This module writes the tar archive that is added to an image. It holds no time and no owner of this
//! machine's, so the same files give the same image.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tar::{EntryType, Header};
use walkdir::WalkDir;

pub(super) struct Archive(tar::Builder<Vec<u8>>);

impl Archive {
    pub(super) fn new() -> Archive {
        Archive(tar::Builder::new(Vec::new()))
    }

    pub(super) fn finish(self) -> io::Result<Vec<u8>> {
        self.0.into_inner()
    }

    pub(super) fn add_folder(&mut self, path: &Path, owner: u32, mode: u32) -> io::Result<()> {
        self.add(path, header(EntryType::Directory, owner, mode), &[])
    }

    pub(super) fn add_tree(&mut self, target: &str, source: &Path, owner: u32) -> io::Result<()> {
        for entry in WalkDir::new(source).sort_by_file_name() {
            let entry = entry?;
            let below = entry.path().strip_prefix(source).map_err(io::Error::other)?;
            let path: PathBuf = Path::new(target).join(below).components().collect();
            let found = entry.metadata()?;
            let mode = if found.is_dir() || found.permissions().mode() & 0o100 != 0 {
                0o755
            } else {
                0o644
            };
            if found.is_symlink() {
                self.add_link(&path, &fs::read_link(entry.path())?, owner)?;
            } else if found.is_dir() {
                self.add_folder(&path, owner, mode)?;
            } else {
                self.add(&path, header(EntryType::Regular, owner, mode), &fs::read(entry.path())?)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, mut header: Header, contents: &[u8]) -> io::Result<()> {
        header.set_size(contents.len() as u64);
        self.0.append_data(&mut header, relative(path), contents)
    }

    pub(super) fn add_link(&mut self, path: &Path, target: &Path, owner: u32) -> io::Result<()> {
        self.0.append_link(&mut header(EntryType::Symlink, owner, 0o777), relative(path), target)
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn header(kind: EntryType, owner: u32, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_uid(owner.into());
    header.set_gid(owner.into());
    header.set_mode(mode);
    header.set_size(0);
    header
}
