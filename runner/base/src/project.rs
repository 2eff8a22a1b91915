//! This module finds the project that a command works on.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use crate::policy_file::POLICY_FILE;
use crate::sha256;
use crate::state::ProjectState;

/// This limit leaves room for the rest of a container's name, which must fit in one DNS label.
const KEY_NAME_CHARS: usize = 20;

#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    key: String,
    state: ProjectState,
}

impl Project {
    /// Finds the project that contains the current folder.
    pub fn current() -> Result<Project> {
        let folder = std::env::current_dir().context("cannot find the current folder")?;
        Self::at(root_around(&folder))
    }

    /// Returns the project whose top folder is `root`.
    pub fn at(root: &Path) -> Result<Project> {
        let root =
            root.canonicalize().with_context(|| format!("cannot find {}", root.display()))?;
        Self::recorded(&root)
    }

    /// Returns the project for a [`Project::root`] that was stored earlier. The folder may be gone.
    pub fn recorded(root: &Path) -> Result<Project> {
        let key = key(root);
        Ok(Project { state: ProjectState::of(&key)?, root: root.to_owned(), key })
    }

    /// Returns the same project with its state in a test's folder.
    #[cfg(any(test, feature = "samples"))]
    pub fn kept_in(self, folder: &Path) -> Project {
        Project { state: ProjectState::at(folder), ..self }
    }

    /// Lists every project that has accepted a policy on this machine and has not moved since.
    pub fn known() -> Result<Vec<Project>> {
        let roots = ProjectState::all()?.into_iter().filter_map(|state| state.root());
        Ok(roots
            .filter_map(|root| Self::at(&root).ok().filter(|project| project.root == root))
            .collect())
    }

    /// Returns the project's top folder, with links resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the path of the checkout's policy file, which may not exist. Nothing in that file is
    /// trusted until it is accepted.
    pub fn policy_path(&self) -> PathBuf {
        self.root.join(POLICY_FILE)
    }

    /// Returns a name that only this project has, in characters that suit files, the engine and
    /// Compose.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn state(&self) -> &ProjectState {
        &self.state
    }
}

/// Returns the nearest folder at or above `folder` that has a policy or a repository, or else
/// `folder` itself.
fn root_around(folder: &Path) -> &Path {
    let is_root = |path: &&Path| [POLICY_FILE, ".git"].iter().any(|name| path.join(name).exists());
    folder.ancestors().find(is_root).unwrap_or(folder)
}

fn key(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name: String =
        name.chars().filter(char::is_ascii_alphanumeric).take(KEY_NAME_CHARS).collect();
    let hash = sha256::short(root.as_os_str().as_bytes(), 16);
    format!("{}-{hash}", if name.is_empty() { "project" } else { &name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn projects_with_one_folder_name_have_different_keys() {
        let a = key(Path::new("/a/My $App"));
        let b = key(Path::new("/b/My $App"));
        assert!(a.starts_with("myapp-") && b.starts_with("myapp-") && a != b);
    }

    #[test]
    fn the_search_for_a_policy_stops_at_the_repository() {
        let top = tempfile::tempdir().unwrap();
        let inner = top.path().join("repo/src");
        std::fs::create_dir_all(&inner).unwrap();
        std::fs::write(top.path().join(POLICY_FILE), "").unwrap();
        assert_eq!(root_around(&inner), top.path());
        std::fs::create_dir(top.path().join("repo/.git")).unwrap();
        assert_eq!(root_around(&inner), top.path().join("repo"));
    }
}
