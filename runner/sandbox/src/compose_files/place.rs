//! This module chooses the name of the Compose file that Ringwall writes. A file of the project's
//! own is never overwritten.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::state;

/// Ringwall knows its own file by this first line.
pub const HEADER: &str = "# Written by `ringwall init` for this user and checkout. \
    To change it, edit ringwall.toml and run `ringwall policy apply`.";

/// Compose loads these files unasked, in this order: four main files, then each one's override. The
/// last entry is the name that Ringwall falls back on.
pub const FILES: [&str; 9] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
    "compose.override.yaml",
    "compose.override.yml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
    FALLBACK,
];
const KINDS: usize = 4;
const FALLBACK: &str = "compose.ringwall.yaml";

pub struct ComposeFileChoice {
    pub file: &'static str,
    /// These are the project's own main file and override, as far as it has them.
    pub own: Vec<&'static str>,
}

pub fn choose(root: &Path) -> Result<ComposeFileChoice> {
    let [main, extra] = own_indices(root);
    let own = own_files(root);
    let file = match (main, extra) {
        (None, None) => FILES[0],
        (Some(main), None) => FILES[main + KINDS],
        (_, Some(_)) => FALLBACK,
    };
    if is_foreign(root, file) {
        bail!(Failure::usage(format!("{file} is there, and is not Ringwall's")).hint("move it"));
    }
    // A file that Ringwall wrote before the project had a Compose file of its own would hide the
    // project's file.
    for stale in FILES.into_iter().filter(|name| *name != file && ours(root, name).is_some()) {
        fs::remove_file(root.join(stale))?;
    }
    Ok(ComposeFileChoice { file, own })
}

impl ComposeFileChoice {
    /// Gives the command `compose` with the flags that make it load the file.
    pub fn command(&self, compose: &str) -> String {
        let files = self.own.iter().chain([&self.file]).filter(|_| self.file == FALLBACK);
        files.fold(compose.to_owned(), |command, file| format!("{command} -f {file}"))
    }
}

pub(super) fn own_files(root: &Path) -> Vec<&'static str> {
    own_indices(root).into_iter().flatten().map(|index| FILES[index]).collect()
}

pub fn is_written(root: &Path) -> bool {
    FILES.iter().any(|name| ours(root, name).is_some())
}

/// Says whether Ringwall's file is there and leaves the project's name to Compose.
pub fn is_unnamed(root: &Path) -> bool {
    FILES.iter().filter_map(|name| ours(root, name)).any(|text| !text.contains("\nname: "))
}

fn own_indices(root: &Path) -> [Option<usize>; 2] {
    [0, KINDS].map(|first| (first..first + KINDS).find(|&index| is_foreign(root, FILES[index])))
}

fn is_foreign(root: &Path, name: &str) -> bool {
    root.join(name).symlink_metadata().is_ok() && ours(root, name).is_none()
}

fn ours(root: &Path, name: &str) -> Option<String> {
    state::read_if_present(&root.join(name)).ok()?.filter(|text| text.starts_with(HEADER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_takes_a_free_name_that_compose_loads() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text| fs::write(root.path().join(name), text).unwrap();
        let place = || choose(root.path()).unwrap();
        write("compose.yaml", HEADER);
        assert_eq!(
            (place().file, &*place().command("docker compose")),
            ("compose.yaml", "docker compose")
        );

        write("docker-compose.yml", "services: {}");
        assert_eq!(place().file, "docker-compose.override.yml");
        assert!(!root.path().join("compose.yaml").exists());

        write("docker-compose.override.yml", "services: {}");
        assert_eq!(
            place().command("docker compose"),
            "docker compose -f docker-compose.yml -f docker-compose.override.yml -f compose.ringwall.yaml"
        );
        write(FALLBACK, "services: {}");
        assert!(choose(root.path()).is_err());
    }
}
