//! This module offers a person, once, to copy their settings into each sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::state::{config_home, make_private_folder};
use ringwall_base::ui;
use ringwall_policy::VERSION;
use toml_edit::{Array, DocumentMut, table, value};

use super::places::{Classifier, PLACES};
use super::real_home;
use super::select::Selector;
use crate::harness::{user_defaults, user_defaults_path, user_defaults_text};

/// These are offered beside the harnesses' folders. A shell's own files are not, since they often
/// export keys and call the machine's programs.
const FURTHER: [&str; 2] = [".inputrc", ".vimrc"];

/// Asks, unless the user's settings have an answer. Either answer is written there.
pub fn offer() -> Result<()> {
    if !ui::can_ask() || user_defaults()?.home.files.is_some() {
        return Ok(());
    }
    let home = real_home()?;
    let folders = PLACES.harness.iter().map(|harness| harness.folder.clone());
    let usual = folders.chain(FURTHER.map(PathBuf::from)).filter(|path| home.join(path).exists());
    let paths = usual.flat_map(|path| with_targets(&home, path));
    let mut entries: Vec<_> = paths.map(|path| format!("~/{}", path.display())).collect();
    if entries.is_empty() {
        return Ok(());
    }
    ui::note(
        "Sandboxes can have copies of your instructions, commands, skills, plugins and MCP settings. \
         Logins and transcripts stay outside.",
    );
    if ui::confirm(format_args!("Copy {} into each sandbox?", entries.join(", ")))? != Some(true) {
        entries.clear();
    }
    let path = user_defaults_path()?;
    match store(&entries, &path) {
        Ok(()) => ui::note(format_args!(
            "To change that, edit `files` under [home] in {}.",
            path.display()
        )),
        Err(error) => {
            ui::warn(format_args!("{error:#}; add files = {entries:?} under [home] there"))
        }
    }
    Ok(())
}

/// Gives `path` with the paths that its links lead to, or nothing if it would be refused.
fn with_targets(home: &Path, path: PathBuf) -> Vec<PathBuf> {
    let classifier = &Classifier::new(home, &[]);
    let target = home.join(&path).canonicalize().ok();
    let target = target.and_then(|target| Some(target.strip_prefix(home).ok()?.to_owned()));
    let mut listed = Vec::from_iter([path].into_iter().chain(target));
    listed.dedup();
    let selection = Selector { home, classifier, listed: listed.clone() }.select();
    selection.map(|selection| [listed, selection.unlisted].concat()).unwrap_or_default()
}

fn store(entries: &[String], path: &Path) -> Result<()> {
    let mut settings: DocumentMut = user_defaults_text()?.trim_start_matches('\u{feff}').parse()?;
    settings.entry("version").or_insert(value(VERSION));
    settings.entry("home").or_insert(table())["files"] = value(Array::from_iter(entries));
    make_private_folder(&config_home()?)?;
    // The file may be a link into a repository of the user's settings, which must stay a link.
    fs::write(path, settings.to_string())
        .with_context(|| format!("cannot write {}", path.display()))
}
