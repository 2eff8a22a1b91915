//! These tests check what a security review uses: the log, the report, policy changes and the
//! baseline.

mod baseline;
mod log;
mod policy;
mod report;
mod ways_out;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use ringwall_lab::{Program, binary};
use tempfile::TempDir;

/// This is the folder of a person who does a security review, on a machine with no engine.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::with_prefix("ringwall-desk-").unwrap())
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// Writes a policy or a baseline.
    fn write_toml(&self, path: &str, body: &str) {
        self.write(path, format!("version = 1\n{body}\n"));
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn program(&self, program: impl AsRef<OsStr>) -> Program {
        let no_engine = format!("unix://{}", self.path("no-engine").display());
        Program::new(program)
            .dir(&self.0)
            .env("HOME", self.path("home"))
            .env("DOCKER_HOST", no_engine)
    }

    /// The arguments are split at spaces.
    fn ringwall(&self, args: &str) -> Program {
        self.program(binary("ringwall")).args(args.split(' '))
    }

    fn sh(&self, script: &str) {
        self.program("sh").args(["-ec", script]).ok();
    }
}
