//! This module surveys a checkout: it scans the files, and asks git about them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::covers::{Cover, CoverContent};
use super::repositories::{CheckoutRepository, SandboxView, owner};
use super::{git, scan, warnings};

/// This lists what is in a checkout. Paths are relative to the top of the checkout.
pub(super) struct CheckoutSurvey {
    pub(super) view: SandboxView,
    pub(super) env_files: Vec<PathBuf>,
    /// The sandbox gets folders of its own in place of these build folders.
    pub(super) built: Vec<PathBuf>,
    /// Git tracks files in these build folders. If they were replaced, git would commit those files
    /// as deleted.
    pub(super) tracked: Vec<PathBuf>,
    /// This lists each `.git` below the top.
    pub(super) nested: Vec<PathBuf>,
    /// Git in the sandbox can work with these repositories, which may include the checkout's own.
    pub(super) repositories: Vec<CheckoutRepository>,
}

impl CheckoutSurvey {
    pub(super) fn of(root: &Path) -> Result<CheckoutSurvey> {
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

    fn with_tracked(root: &Path, tracked: Vec<PathBuf>) -> Result<CheckoutSurvey> {
        let scan::CheckoutScan { env_files, repositories, built } = scan::scan(root, &tracked)?;
        let view = SandboxView::of(root);
        let nested = git::nested(root, &repositories);
        let repositories = tops(&nested).filter_map(|top| view.repository(top)).collect();
        Ok(CheckoutSurvey { view, env_files, built, tracked, nested, repositories })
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

    /// Returns a cover for each nested repository that git in the sandbox cannot open. Git would
    /// otherwise add that repository's files, which it does not do outside.
    pub(super) fn unusable_repositories(&self) -> Vec<Cover> {
        let nested = self.unusable().filter(|top| top.file_name().is_some());
        nested.map(|top| Cover { path: top.to_owned(), shows: CoverContent::Folder }).collect()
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

/// Returns the checkout's top, and the folder of each nested `.git`.
fn tops(nested: &[PathBuf]) -> impl Iterator<Item = &Path> {
    [Path::new("")].into_iter().chain(nested.iter().filter_map(|dot_git| dot_git.parent()))
}
