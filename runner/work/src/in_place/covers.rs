//! What the sandbox shows otherwise than the checkout has it, in the patterns that git reads.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::quoted;
use ringwall_sandbox::engine::utf8;

/// The kinds of `git_filter.sh` that a cover can have.
pub(super) const FILTERS: [&str; 2] = ["covered", "refused"];

pub(super) struct Cover {
    /// From the top of the checkout.
    pub(super) path: PathBuf,
    pub(super) shows: Shows,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shows {
    /// The file as git's index has it.
    Copy,
    /// An empty file.
    Nothing,
    /// An empty file, which the index names with no contents yet.
    Intended,
    /// A folder that git sees otherwise than outside.
    Folder,
}

/// The user's global ignore file, and then each cover. `top` is their repository's path.
pub(super) fn ignore_file(global: &[u8], covers: &[&Cover], top: &Path) -> Result<Vec<u8>> {
    let mut file = global.to_vec();
    for cover in covers {
        file.extend(format!("\n{}", pattern(cover, top)?).bytes());
    }
    Ok(file)
}

/// Lines to add to a file of attributes, which give each covered file its filter.
pub(super) fn attributes(covers: &[&Cover], top: &Path) -> Result<String> {
    let [covered, refused] = FILTERS;
    let mut lines = String::new();
    for cover in covers {
        let kind = match cover.shows {
            Shows::Copy | Shows::Nothing => covered,
            Shows::Intended => refused,
            Shows::Folder => continue,
        };
        lines += &format!("\n{} filter=ringwall-{kind}", quoted(&pattern(cover, top)?));
    }
    Ok(lines)
}

fn pattern(cover: &Cover, top: &Path) -> Result<String> {
    Ok(format!("/{}", literal(utf8(cover.path.strip_prefix(top)?)?)))
}

/// A pattern for just this text. A line end cannot be written, so any character stands for it.
pub(super) fn literal(text: &str) -> String {
    let escape = |character| match character {
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{character}"),
        '\n' | '\r' => "?".to_owned(),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
