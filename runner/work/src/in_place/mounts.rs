//! This module plans the mount of one writable folder of this machine, and the covers that protect
//! parts of it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::checkout::real_path;
use ringwall_sandbox::engine::{Access, Share, utf8};

pub(super) struct Mounts {
    source: PathBuf,
    target: PathBuf,
    /// Each mount's source and access are kept under its path, which is relative to both `source`
    /// and `target`.
    inner: BTreeMap<PathBuf, (PathBuf, Access)>,
    absent: Vec<PathBuf>,
    /// This path should be covered, but is behind a folder that cannot be entered.
    closed: Option<PathBuf>,
}

/// This is a read-only mount below the top.
pub(super) struct ReadOnlyCover<'a>(&'a mut (PathBuf, Access));

impl ReadOnlyCover<'_> {
    pub(super) fn shown(&self) -> &Path {
        &self.0.0
    }

    /// Shows `copy`, which the sandbox may write, in its place.
    pub(super) fn show_writable(self, copy: PathBuf) {
        *self.0 = (copy, Access::Write);
    }
}

impl Mounts {
    pub(super) fn new(source: &Path, target: &str) -> Mounts {
        let inner = BTreeMap::from([(PathBuf::new(), (source.to_owned(), Access::Write))]);
        Mounts {
            source: source.to_owned(),
            target: target.into(),
            inner,
            absent: Vec::new(),
            closed: None,
        }
    }

    pub(super) fn source(&self) -> &Path {
        &self.source
    }

    pub(super) fn read_only(&mut self, path: &Path) {
        self.expect_none(path);
        self.cover(path, self.source.join(path), Access::Read);
    }

    /// Makes a folder writable again, below one that is read-only.
    pub(super) fn writable(&mut self, path: &Path) {
        self.cover(path, self.source.join(path), Access::Write);
    }

    /// Shows the file `stand_in` in place of a file.
    pub(super) fn hide(&mut self, path: &Path, stand_in: &Path) {
        self.cover(path, stand_in.to_owned(), Access::Read);
    }

    /// Shows `source` in place of a path that needs no protection.
    pub(super) fn replace(&mut self, path: &Path, source: PathBuf, access: Access) {
        if let Some(path) = self.real(path) {
            self.inner.insert(path, (source, access));
        }
    }

    /// Finds the read-only cover on `outside`, which is a path on this machine. One with further
    /// mounts below it is left out, since a copy would show what those hide.
    pub(super) fn read_only_cover(&mut self, outside: &Path) -> Option<ReadOnlyCover<'_>> {
        let path = outside.strip_prefix(&self.source).ok()?;
        let is_last = self.inner.keys().filter(|other| other.starts_with(path)).count() == 1;
        let mount =
            self.inner.get_mut(path).filter(|(_, access)| is_last && *access == Access::Read);
        mount.map(ReadOnlyCover)
    }

    /// Notes `path` if it is absent, so that the user can be warned if it appears.
    pub(super) fn expect_none(&mut self, path: &Path) {
        let path = self.source.join(path);
        if path.symlink_metadata().is_err() {
            self.absent.push(path);
        }
    }

    pub(super) fn absent(&self) -> &[PathBuf] {
        &self.absent
    }

    /// Returns the path on this machine of each mount point below the top.
    pub(super) fn covered(&self) -> impl Iterator<Item = PathBuf> {
        self.inner.keys().skip(1).map(|path| self.source.join(path))
    }

    /// Returns the paths, relative to the top, that nothing in the sandbox can replace.
    pub(super) fn fixed(&self) -> impl Iterator<Item = &Path> {
        let fixed = self.inner.iter().filter(|(_, (_, access))| *access == Access::Read);
        fixed.map(|(path, _)| path.as_path())
    }

    pub(super) fn finish(self) -> Result<Vec<Share>> {
        if let Some(path) = &self.closed {
            bail!(super::scan::closed(path));
        }
        let mount = |(path, (source, access)): (PathBuf, (PathBuf, Access))| {
            let target: PathBuf = self.target.join(path).components().collect();
            Ok(Share::new(source.components().collect::<PathBuf>(), utf8(&target)?, access))
        };
        self.inner.into_iter().map(mount).collect()
    }

    fn cover(&mut self, path: &Path, source: PathBuf, access: Access) {
        let whole = self.source.join(path);
        if whole.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        {
            self.closed = Some(whole);
        }
        let Some(path) = self.real(path) else { return };
        // Each folder above the cover becomes a mount point. Otherwise an agent could rename it,
        // mounts and all, and put another in its place. Folders below a read-only one are safe
        // already.
        let mut folders: Vec<_> = path.ancestors().skip(1).collect();
        let mut around = Access::Write;
        while let Some(folder) = folders.pop() {
            if let Some((_, access)) = self.inner.get(folder) {
                around = *access;
            } else if around == Access::Write {
                self.inner.insert(folder.to_owned(), (self.source.join(folder), around));
            }
        }
        self.inner.insert(path, (source, access));
    }

    fn real(&self, path: &Path) -> Option<PathBuf> {
        real_path(&self.source, path).filter(|real| real.file_name().is_some())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_protected_file_pins_its_folders_and_a_link_is_never_mounted() {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().join("project");
        fs::create_dir_all(root.join("a/b")).unwrap();
        fs::write(root.join("a/b/file"), "").unwrap();
        fs::write(top.path().join("private"), "").unwrap();
        symlink("../private", root.join("link")).unwrap();
        symlink("..", root.join("up")).unwrap();

        let mut mounts = Mounts::new(&root, "/workspace");
        for path in ["./a/b/file", "link", "up/private", "../private", "missing", "."] {
            mounts.read_only(Path::new(path));
        }
        assert_eq!(mounts.absent(), [root.join("missing")]);
        assert_eq!(
            mounts.finish().unwrap(),
            [
                Share::new(&root, "/workspace", Access::Write),
                Share::new(root.join("a"), "/workspace/a", Access::Write),
                Share::new(root.join("a/b"), "/workspace/a/b", Access::Write),
                Share::new(root.join("a/b/file"), "/workspace/a/b/file", Access::Read),
            ]
        );
    }
}
