//! This module writes git's ignore and attribute patterns for the paths that the sandbox shows
//! differently from the checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::quoted;
use ringwall_sandbox::engine::utf8;

/// A cover can have one of these filters of `git_filter.sh`.
pub(super) const FILTERS: [&str; 2] = ["covered", "refused"];

pub(super) struct Cover {
    /// This path is relative to the top of the checkout.
    pub(super) path: PathBuf,
    pub(super) shows: CoverContent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CoverContent {
    /// The cover shows the file as git's index has it.
    Copy,
    /// The cover shows an empty file.
    Nothing,
    /// The cover shows an empty file, for a path that the index names with no contents yet.
    Intended,
    /// The path is a folder that git sees differently in the sandbox.
    Folder,
}

/// Returns the user's global ignore file, with a line added for each cover. `top` is the path of
/// the covers' repository.
pub(super) fn ignore_file(global: &[u8], covers: &[&Cover], top: &Path) -> Result<Vec<u8>> {
    let mut file = global.to_vec();
    for cover in covers {
        file.extend(format!("\n{}", pattern(cover, top)?).bytes());
    }
    Ok(file)
}

/// Returns lines for a file of attributes, which give each covered file its filter.
pub(super) fn attributes(covers: &[&Cover], top: &Path) -> Result<String> {
    let [covered, refused] = FILTERS;
    let mut lines = String::new();
    for cover in covers {
        let kind = match cover.shows {
            CoverContent::Copy | CoverContent::Nothing => covered,
            CoverContent::Intended => refused,
            CoverContent::Folder => continue,
        };
        lines += &format!("\n{} filter=ringwall-{kind}", quoted(&pattern(cover, top)?));
    }
    Ok(lines)
}

fn pattern(cover: &Cover, top: &Path) -> Result<String> {
    Ok(format!("/{}", literal(utf8(cover.path.strip_prefix(top)?)?)))
}

/// Returns a pattern that matches just `text`. A pattern cannot hold a line end, so `?` stands for
/// one.
pub(super) fn literal(text: &str) -> String {
    let escape = |character| match character {
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{character}"),
        '\n' | '\r' => "?".to_owned(),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
