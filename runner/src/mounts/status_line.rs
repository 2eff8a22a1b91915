//! This module copies the user's Claude Code status line into a sandbox, and none of their other
//! settings.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::{read_if_present, write_with_mode};
use ringwall_base::ui;
use ringwall_sandbox::engine::{Access, Share};
use serde_json::{Value, json};

/// Claude Code merges every file of this folder into its settings.
const SETTINGS_MOUNT: &str = "/etc/claude-code/managed-settings.d/ringwall-status-line.json";
const SCRIPT_FOLDER: &str = "/etc/claude-code/status-line";

/// A program larger than this is taken to be compiled for the machine's platform, and is not
/// copied.
const SCRIPT_BYTES: u64 = 1 << 20;

const SCRIPT_ENDINGS: [&str; 8] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb"];

/// Returns read-only copies of the setting and of its script. A fault in them gives a warning, and
/// does not stop the sandbox.
pub fn mounts(project: &Project) -> Vec<Share> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    copy(project, &home).unwrap_or_else(|error| {
        ui::warn(format_args!("your Claude Code status line is left out: {error:#}"));
        Vec::new()
    })
}

fn copy(project: &Project, home: &Path) -> Result<Vec<Share>> {
    let folder = std::env::var_os("CLAUDE_CONFIG_DIR").map_or(home.join(".claude"), PathBuf::from);
    let Some(text) = read_if_present(&folder.join("settings.json"))? else { return Ok(Vec::new()) };
    let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let mut line = settings["statusLine"].clone();
    let Some(command) = line["command"].as_str() else { return Ok(Vec::new()) };

    let mut files = Vec::new();
    if let Some((written, path)) = script(command, home) {
        let ending = path.extension().and_then(|ending| ending.to_str());
        let ending = ending.filter(|ending| SCRIPT_ENDINGS.contains(ending)).unwrap_or("run");
        let target = format!("{SCRIPT_FOLDER}/script.{ending}");
        line["command"] = command.replacen(written, &target, 1).into();
        files.push(("script", target, fs::read(path)?));
    }
    let setting = serde_json::to_vec(&json!({ "statusLine": line }))?;
    files.push(("settings.json", SETTINGS_MOUNT.to_owned(), setting));

    let kept = project.state().folder("status-line")?;
    let _alone = project.state().lock("status-line")?;
    let mount = |(name, target, content): (&str, String, Vec<u8>)| {
        let path = kept.join(name);
        // Other sandboxes have the file mounted, so it is replaced only when it must be.
        if fs::read(&path).ok().as_ref() != Some(&content) {
            write_with_mode(&path, content, 0o755)?;
        }
        Ok(Share::new(path, target, Access::Read))
    };
    files.into_iter().map(mount).collect()
}

/// Returns the script that `command` runs, both as it is written there and as a path. Other files
/// that the command names are left out, because they are data and may be the user's login.
fn script<'a>(command: &'a str, home: &Path) -> Option<(&'a str, PathBuf)> {
    split_arguments(command).take(3).find_map(|written| {
        let word = written.replace(['"', '\''], "");
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|top| word.strip_prefix(top));
        let path = in_home.map_or(PathBuf::from(&word), |rest| home.join(rest));
        let is_small =
            fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= SCRIPT_BYTES);
        let is_script = || {
            path.extension().is_some_and(|end| SCRIPT_ENDINGS.iter().any(|known| end == *known))
                || fs::read(&path).is_ok_and(|content| content.starts_with(b"#!"))
        };
        (path.is_absolute() && is_small && is_script()).then_some((written, path))
    })
}

/// Splits at spaces that are outside quotes, and keeps the quotes.
fn split_arguments(command: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    command.split(move |c: char| {
        quoted ^= matches!(c, '"' | '\'');
        c.is_whitespace() && !quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_however_it_is_named_and_data_beside_it_is_not() {
        let home = tempfile::tempdir().unwrap();
        for (name, content) in [("my line.py", ""), ("line", "#!/bin/sh"), ("login.json", "{}")] {
            fs::write(home.path().join(name), content).unwrap();
        }
        let found = |command| script(command, home.path()).map(|(written, _)| written);
        assert_eq!(found("~/line --short"), Some("~/line"));
        assert_eq!(found("python3 -u \"$HOME/my line.py\""), Some("\"$HOME/my line.py\""));
        assert_eq!(found("cat ~/login.json | jq .plan"), None);
    }
}
