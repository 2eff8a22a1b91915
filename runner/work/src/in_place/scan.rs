//! This module finds a checkout's `.env*` files, and the folders where its builds put things.

use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::user::User;

/// This depth reaches `apps/team/web/config/.env` without walking all of a large repository at each
/// start.
const MAX_DEPTH: usize = 4;

/// Each hidden file is a mount, and thousands of mounts would make the start crawl.
const MAX_ENV_FILES: usize = 500;

/// The contents of these folders are built for one platform. Each is paired with the files which
/// show that a project uses it.
const BUILT: [(&str, &[&str]); 3] = [
    ("node_modules", &["package.json"]),
    (".venv", &["pyproject.toml", "requirements.txt", "setup.py", "Pipfile"]),
    ("target", &["Cargo.toml"]),
];

/// This is what a scan found. Paths are relative to the top of the checkout.
#[derive(Debug, Default)]
pub(super) struct CheckoutScan {
    pub(super) env_files: Vec<PathBuf>,
    /// This lists each `.git` below the top.
    pub(super) repositories: Vec<PathBuf>,
    /// These are the build folders, including those at the top that a build has yet to make.
    pub(super) built: Vec<PathBuf>,
}

/// Scans the checkout at `root`. The build folders in `tracked`, and all below them, count as
/// ordinary folders.
pub(super) fn scan(root: &Path, tracked: &[PathBuf]) -> Result<CheckoutScan> {
    let mut found = CheckoutScan::default();
    let is_tracked = |path: &Path| tracked.iter().any(|folder| path.starts_with(folder));
    let mut folders = vec![(PathBuf::new(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        for entry in list(&root.join(&folder))? {
            let name = entry.file_name();
            let kind = entry.file_type()?;
            let path = folder.join(&name);
            if kind.is_file() && name.as_encoded_bytes().starts_with(b".env") {
                found.env_files.push(path);
            } else if name == ".git" {
                found.repositories.extend((depth > 0).then_some(path));
            } else if kind.is_dir() {
                if is_built(root, &path) && !is_tracked(&path) {
                    found.built.push(path);
                } else if depth < MAX_DEPTH {
                    folders.push((path, depth + 1));
                }
            }
        }
    }
    for (name, manifests) in BUILT {
        let is_used = manifests.iter().any(|file| root.join(file).exists());
        if is_used && !root.join(name).exists() && !is_tracked(name.as_ref()) {
            found.built.push(name.into());
        }
    }
    if found.env_files.len() > MAX_ENV_FILES {
        let message = format!("the checkout has more than {MAX_ENV_FILES} .env files to hide");
        bail!(Failure::usage(message).hint("work on a clone: `ringwall run --branch NAME`"));
    }
    Ok(found)
}

/// Says whether the folder at `path`, in the checkout at `root`, is one where builds put things.
pub(crate) fn is_built(root: &Path, path: &Path) -> bool {
    // Source trees have folders called `target` too.
    let is_cargos = || {
        path == "target" || root.join(path).with_file_name("Cargo.toml").symlink_metadata().is_ok()
    };
    path.ends_with("node_modules")
        || path.ends_with(".venv")
        || path.ends_with("target") && is_cargos()
}

/// Lists a folder's entries, or none if there is no such folder.
///
/// An agent can close a folder of its own before a start and open it again afterwards, so one that
/// cannot be read is an error. Only another user's folder, such as a database's, is passed over.
pub(crate) fn list(folder: &Path) -> Result<Vec<DirEntry>> {
    let Some(metadata) = folder.symlink_metadata().ok().filter(Metadata::is_dir) else {
        return Ok(Vec::new());
    };
    // Reading `folder/.` needs the right to enter the folder, as well as the right to list it.
    let entries = fs::read_dir(folder.join(".")).and_then(Iterator::collect);
    let is_shut = metadata.uid() != User::current().uid() && metadata.mode() & 0o011 == 0;
    if entries.is_err() && is_shut {
        return Ok(Vec::new());
    }
    entries.with_context(|| closed(folder))
}

pub(super) fn closed(path: &Path) -> Failure {
    Failure::system(format!("cannot look for what to protect in {}", path.display()))
        .hint("give yourself the right to read and enter it and the folders above it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_secrets_and_build_folders_are_found_and_source_folders_are_not() {
        let root = tempfile::tempdir().unwrap();
        let files = "package.json .env web/.env.local web/node_modules/x/.env src/target/mod.rs \
                     cli/Cargo.toml cli/target/x";
        for file in files.split(' ').map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let mut found = scan(root.path(), &[]).unwrap();
        found.env_files.sort();
        found.built.sort();
        assert_eq!(found.env_files, [".env", "web/.env.local"].map(PathBuf::from));
        assert_eq!(
            found.built,
            ["cli/target", "node_modules", "web/node_modules"].map(PathBuf::from)
        );
    }
}
