//! This module reads the files of commits and makes commits, without using a checkout.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Commit, Repository};

/// A tree entry is a path that a commit has, or that a change touched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TreeEntry {
    pub path: PathBuf,
    pub mode: FileMode,
    pub object: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileMode {
    File,
    Link,
    Folder,
    Submodule,
    Deleted,
}

impl TreeEntry {
    fn new(mode: &str, object: &str, path: &[u8]) -> TreeEntry {
        let mode = match mode {
            "000000" => FileMode::Deleted,
            "040000" => FileMode::Folder,
            "120000" => FileMode::Link,
            "160000" => FileMode::Submodule,
            _ => FileMode::File,
        };
        TreeEntry { path: OsStr::from_bytes(path).into(), mode, object: object.to_owned() }
    }

    /// Parses what `git diff-tree -z --no-commit-id` prints, and keeps the new side of each change.
    pub fn changes(output: &[u8]) -> Result<Vec<TreeEntry>> {
        let mut fields = output.split(|&byte| byte == 0);
        let mut entries = Vec::new();
        while let (Some(head), Some(path)) = (fields.next(), fields.next()) {
            let head: Vec<_> = str::from_utf8(head)?.split(' ').collect();
            let [_, mode, _, object, _] = head[..] else { anyhow::bail!("git listed no change") };
            entries.push(TreeEntry::new(mode, object, path));
        }
        Ok(entries)
    }
}

impl Repository {
    /// Lists every file, link and submodule of a commit.
    pub fn files(&self, commit: &Commit) -> Result<Vec<TreeEntry>> {
        let output = self.git(["ls-tree", "-r", "-z", commit.as_str()]).bytes()?;
        let entry = |line: &[u8]| {
            let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let mut head = str::from_utf8(head).ok()?.split(' ');
            Some(TreeEntry::new(head.next()?, head.nth(1)?, &path[1..]))
        };
        Ok(output.split(|&byte| byte == 0).filter_map(entry).collect())
    }

    /// Lists what differs between two commits. A rename appears as a deletion and an addition.
    pub fn changes(&self, from: &Commit, to: &Commit) -> Result<Vec<TreeEntry>> {
        let diff = self.git(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"]);
        TreeEntry::changes(&diff.args([from.as_str(), to.as_str()]).bytes()?)
    }

    /// Returns the content of a file in a commit, if the commit has that file.
    pub fn read(&self, commit: &Commit, path: &str) -> Result<Option<Vec<u8>>> {
        self.object(commit, path)?.map(|id| self.git(["cat-file", "blob", &id]).bytes()).transpose()
    }

    /// Returns the id of the object that a commit has at `path`, if there is one.
    pub fn object(&self, commit: &Commit, path: &str) -> Result<Option<String>> {
        self.git(["rev-parse", "-q", "--verify", &format!("{commit}:{path}")]).answer()
    }

    /// Makes a commit on top of `parent` that writes these files. No branch moves.
    pub fn commit_files(
        &self,
        parent: &Commit,
        files: &[(impl AsRef<Path>, impl AsRef<[u8]>)],
        message: &str,
    ) -> Result<Commit> {
        let scratch = self.scratch()?;
        let index = scratch.path().join("index");
        let git = |args: &[&str]| self.git(args).env("GIT_INDEX_FILE", &index);
        git(&["read-tree", parent.as_str()]).run()?;
        for (path, content) in files {
            let blob = git(&["hash-object", "-w", "--stdin"]).input(content.as_ref()).text()?;
            git(&["update-index", "--add", "--cacheinfo", "100644", &blob])
                .arg(path.as_ref())
                .run()?;
        }
        self.commit_tree(&git(&["write-tree"]).text()?, &[parent], message)
    }
}
