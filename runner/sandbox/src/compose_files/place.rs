//! This module chooses the name of the Compose file that Ringwall writes. A file of the project's
//! own is never overwritten.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::{checkout, policy_file};

/// Ringwall knows its own file by this first line.
pub const HEADER: &str = "# Written by `ringwall init` for this user and checkout. \
    To change it, edit ringwall.toml and run `ringwall policy apply`.";

/// A file that is meant to be committed has this first line instead.
pub const SHARED_HEADER: &str =
    "# Written by `ringwall init --shared`. Commit it, and do not edit it.";

/// That file names this one, which is committed with it.
pub const SHARED_SECCOMP: &str = ".ringwall/seccomp.json";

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
    /// Ringwall wrote these earlier. They would hide the new file or the project's own.
    pub replaced: Vec<&'static str>,
}

/// Chooses the name of a file that will start with `header`.
pub fn choose(root: &Path, header: &str) -> Result<ComposeFileChoice> {
    let is_shared = header == SHARED_HEADER;
    let may_replace =
        |name| ours(root, name).is_some_and(|text| is_shared || text.starts_with(HEADER));
    let [main, extra] = own_indices(root);
    let own = own_files(root);
    // A committed file stays where it is, whatever override one person adds.
    let committed =
        shared(root).map(|(file, _)| file).filter(|file| is_shared && !hides_own(root, file));
    let file = committed.unwrap_or(match (main, extra) {
        (None, None) => FILES[0],
        (Some(main), None) => FILES[main + KINDS],
        (_, Some(_)) => FALLBACK,
    });
    if root.join(file).symlink_metadata().is_ok() && !may_replace(file) {
        bail!(Failure::usage(format!("{file} is there, and is not Ringwall's")).hint("move it"));
    }
    let replaced = FILES.into_iter().filter(|name| *name != file && may_replace(name));
    Ok(ComposeFileChoice { file, own, replaced: replaced.collect() })
}

impl ComposeFileChoice {
    /// Writes the file, and removes those that it replaces.
    pub fn write(&self, root: &Path, text: &str) -> Result<()> {
        for name in &self.replaced {
            fs::remove_file(root.join(name))?;
        }
        checkout::exclude(root, self.file, text.starts_with(HEADER))?;
        checkout::write(root, self.file, text)
    }

    /// Gives the command `compose` with the flags that make it load the file.
    pub fn command(&self, compose: &str) -> String {
        let files = self.own.iter().chain([&self.file]).filter(|_| self.file == FALLBACK);
        files.fold(compose.to_owned(), |command, file| format!("{command} -f {file}"))
    }
}

pub(super) fn own_files(root: &Path) -> Vec<&'static str> {
    own_indices(root).into_iter().flatten().map(|index| FILES[index]).collect()
}

/// Says whether the project has a file for this user alone.
pub fn is_written(root: &Path) -> bool {
    FILES.iter().filter_map(|name| ours(root, name)).any(|text| text.starts_with(HEADER))
}

/// Gives the name and the text of the project's committed file, if it has one.
pub fn shared(root: &Path) -> Option<(&'static str, String)> {
    let mut all = FILES.into_iter().filter_map(|name| Some((name, ours(root, name)?)));
    all.find(|(_, text)| text.starts_with(SHARED_HEADER))
}

/// Says whether Compose would load Ringwall's `file` in place of the project's own main file.
pub fn hides_own(root: &Path, file: &str) -> bool {
    file == FILES[0] && own_indices(root)[0].is_some()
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
    let text = policy_file::read_if_present(&root.join(name)).ok()??;
    // Git may have converted the line ends of a committed file.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    [HEADER, SHARED_HEADER].iter().any(|header| text.starts_with(header)).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_takes_a_free_name_that_compose_loads() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text| fs::write(root.path().join(name), text).unwrap();
        let place = || choose(root.path(), HEADER).unwrap();
        write("compose.yaml", HEADER);
        assert_eq!(
            (place().file, &*place().command("docker compose")),
            ("compose.yaml", "docker compose")
        );

        write("docker-compose.yml", "services: {}");
        assert_eq!(place().file, "docker-compose.override.yml");
        place().write(root.path(), HEADER).unwrap();
        assert!(!root.path().join("compose.yaml").exists());

        write("docker-compose.override.yml", "services: {}");
        assert_eq!(
            place().command("docker compose"),
            "docker compose -f docker-compose.yml -f docker-compose.override.yml -f compose.ringwall.yaml"
        );
        write(FALLBACK, "services: {}");
        assert!(choose(root.path(), HEADER).is_err());
    }
}
