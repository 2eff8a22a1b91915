//! This module makes real repositories for tests.

#![expect(clippy::new_without_default, reason = "making a sample runs git")]
#![allow(clippy::unwrap_used, reason = "only tests use this")]

use std::fs;

use tempfile::TempDir;

use super::{Commit, Git, Repository};

pub struct Sample {
    pub repository: Repository,
    _folder: TempDir,
}

impl Sample {
    /// Makes a checkout of `main` with one commit.
    pub fn new() -> Sample {
        let folder = tempfile::tempdir().unwrap();
        Git::new(folder.path(), ["init", "--initial-branch=main"]).run().unwrap();
        let repository = Repository::around(folder.path()).unwrap();
        let sample = Sample { repository, _folder: folder };
        sample.git("config user.name Sample");
        sample.git("config user.email sample@lab.test");
        sample.git("config commit.gpgSign false");
        sample.commit(&[("README", "start\n")]);
        sample
    }

    /// Runs git with the arguments in `line`, which are separated by spaces.
    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        self.repository.git(line.split(' ')).text().unwrap()
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = self.repository.top().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.repository.top().join(path)).unwrap()
    }

    /// Writes `files`, and commits everything in the checkout.
    pub fn commit(&self, files: &[(&str, &str)]) -> Commit {
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.git("add --all");
        self.git("commit --allow-empty --message Work");
        self.repository.head().unwrap()
    }
}
