//! This module lists and reads a project's files, any of which an agent may have written.

use std::path::{Path, PathBuf};

use regex_lite::Regex;
use ringwall_base::small_file;
use walkdir::WalkDir;

/// The search goes deep enough for `services/api/app/tests/api/routes/FILE`.
const MAX_DEPTH: usize = 8;

/// The limit is several times the size of a large monorepo's lockfile.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// These folders hold other people's code, whose lockfiles are not the project's.
const FOREIGN_FOLDERS: [&str; 8] =
    [".git", ".venv", "fixtures", "node_modules", "target", "testdata", "vendor", "venv"];

pub(super) struct ProjectFiles {
    root: PathBuf,
    /// These are the regular files, with those nearest the top first. No link was followed.
    paths: Vec<String>,
}

impl ProjectFiles {
    pub(super) fn list(root: &Path) -> ProjectFiles {
        let walk = WalkDir::new(root).min_depth(1).max_depth(MAX_DEPTH).into_iter();
        let own = walk
            .filter_entry(|entry| !FOREIGN_FOLDERS.iter().any(|name| entry.file_name() == *name));
        let mut paths: Vec<String> = own
            .flatten()
            .filter(|entry| entry.file_type().is_file())
            .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()))
            .filter(|path| !path.contains(char::is_control))
            .collect();
        paths.sort_by_cached_key(|path| (path.matches('/').count(), path.clone()));
        ProjectFiles { root: root.to_owned(), paths }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn has(&self, path: &str) -> bool {
        let key = (path.matches('/').count(), path);
        self.paths.binary_search_by(|own| (own.matches('/').count(), &**own).cmp(&key)).is_ok()
    }

    /// Lists the files, in any folder, whose paths end with what the pattern `name` matches.
    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let name = pattern(&format!("(?:^|/)(?:{name})$"));
        self.paths.iter().map(String::as_str).filter(move |path| name.is_match(path))
    }

    /// Gives a file's text, which is empty if the file is not listed or cannot be read.
    pub(super) fn text(&self, path: &str) -> String {
        if self.has(path) { text_of(&self.root.join(path)) } else { String::new() }
    }
}

pub(super) fn text_of(path: &Path) -> String {
    let bytes = small_file::read(path, MAX_FILE_BYTES).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}

/// Gives the folder of a listed file, which is empty or ends with a slash.
pub(super) fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |end| end + 1)]
}

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("Ringwall's patterns are valid")
}

/// Gives what the first group of the pattern `wanted` captures in `text`.
pub(super) fn capture(text: &str, wanted: &str) -> Option<String> {
    Some(pattern(wanted).captures(text)?.get(1)?.as_str().to_owned())
}

/// Makes a folder with these files, for a test.
#[cfg(test)]
pub(super) fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = top.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    top
}
