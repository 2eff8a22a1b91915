//! What is in a checkout: a scan of its files, with what git says about them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::covers::{Cover, Shows};
use super::repositories::{Repository, View, owner};
use super::{git, scan, warnings};

/// Paths are from the top of the checkout.
pub(super) struct Survey {
    pub(super) view: View,
    pub(super) env_files: Vec<PathBuf>,
    /// The build folders that the sandbox has its own of.
    pub(super) built: Vec<PathBuf>,
    /// The build folders in which git tracks files. Were they replaced, it would commit those
    /// files as deleted.
    pub(super) tracked: Vec<PathBuf>,
    /// Each `.git` below the top.
    pub(super) nested: Vec<PathBuf>,
    /// Those that git in the sandbox can work with, the checkout's own among them.
    pub(super) repositories: Vec<Repository>,
}

impl Survey {
    pub(super) fn of(root: &Path) -> Result<Survey> {
        let first = Self::with_tracked(root, Vec::new())?;
        let mut tracked = Vec::new();
        for folder in &first.built {
            let Some(repository) = owner(&first.repositories, folder) else { continue };
            if !repository.list("--cached", folder)?.is_empty() {
                tracked.push(folder.clone());
            }
        }
        if tracked.is_empty() { Ok(first) } else { Self::with_tracked(root, tracked) }
    }

    fn with_tracked(root: &Path, tracked: Vec<PathBuf>) -> Result<Survey> {
        let scan::Found { env_files, repositories, built } = scan::scan(root, &tracked)?;
        let (view, nested) = (View::of(root), git::nested(root, &repositories));
        let repositories = tops(&nested).filter_map(|top| view.repository(top)).collect();
        Ok(Survey { view, env_files, built, tracked, nested, repositories })
    }

    /// Says where git will not work in the sandbox, and which build folders it shares.
    pub(super) fn warn(&self) {
        let root = &self.view.root;
        if root.join(".git").symlink_metadata().is_err() {
            warnings::of_repository_above(root);
        }
        for top in self.unusable().filter(|_| git::is_installed()) {
            warnings::of_unusable_repository(&root.join(top));
        }
        self.tracked.iter().for_each(|folder| warnings::of_tracked_build_folder(folder));
    }

    /// Git would add the files of a repository that it cannot open, which it does not outside.
    pub(super) fn unusable_repositories(&self) -> Vec<Cover> {
        let nested = self.unusable().filter(|top| top.file_name().is_some());
        nested.map(|top| Cover { path: top.to_owned(), shows: Shows::Folder }).collect()
    }

    fn unusable(&self) -> impl Iterator<Item = &Path> {
        tops(&self.nested).filter(|top| {
            let folder = self.view.root.join(top);
            let is_there =
                self.view.is_plain(&folder) && folder.join(".git").symlink_metadata().is_ok();
            is_there && !self.repositories.iter().any(|repository| repository.path == *top)
        })
    }
}

/// The checkout's top, and the folder of each nested `.git`.
fn tops(nested: &[PathBuf]) -> impl Iterator<Item = &Path> {
    [Path::new("")].into_iter().chain(nested.iter().filter_map(|dot_git| dot_git.parent()))
}
