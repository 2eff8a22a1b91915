//! This module defines the name of a unit, and the names of its branches.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::Branch;
use serde::{Deserialize, Serialize};

use super::UnitKind;

/// This limit keeps a branch's name readable in a prompt or a table.
const MAX_NAME_CHARS: usize = 48;

/// A unit's id is the name of its folder, such as `0007-faster-search`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct UnitId {
    number: u32,
    folder: String,
}

/// A variant's name tells apart several independent tries at the same work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variant(String);

impl UnitId {
    pub(super) fn new(number: u32, title: &str) -> Result<UnitId> {
        let title = title.to_lowercase().replace(['\'', '’'], "");
        let mut name = String::new();
        for word in title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            if !name.is_empty() && name.chars().count() + word.chars().count() > MAX_NAME_CHARS {
                break;
            }
            name.push('-');
            name.extend(word.chars().take(MAX_NAME_CHARS));
        }
        if name.is_empty() {
            bail!(Failure::usage("a unit's title needs a letter or a digit"));
        }
        Ok(UnitId { number, folder: format!("{number:04}{name}") })
    }

    /// Returns the unit that a branch is named for, and the kind that the branch's prefix gives.
    pub fn of_branch(name: &str) -> Option<(UnitId, UnitKind)> {
        UnitKind::ALL.into_iter().find_map(|kind| {
            let rest = name.strip_prefix(kind.branch_prefix())?;
            Some((rest.split("--").next()?.parse().ok()?, kind))
        })
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    /// Returns `changes/NNNN-name`, relative to the top of the repository.
    pub fn path(&self) -> String {
        format!("{}/{self}", super::FOLDER)
    }

    /// Returns the path of one of the unit's files, such as [`super::SPEC`].
    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    pub fn branch(&self, kind: UnitKind) -> Result<Branch, Failure> {
        format!("{}{self}", kind.branch_prefix()).try_into()
    }

    /// Returns a number and a name to search an index by. Every unit that answers to `query` has
    /// that number or that name.
    pub fn search_keys(query: &str) -> (Option<u32>, &str) {
        let query = bare(query);
        let numbered = query.trim_start_matches(|c: char| !c.is_ascii_digit());
        (numbered.split('-').next().and_then(|digits| digits.parse().ok()), query)
    }

    /// Returns whether `query`, which a person typed, is this unit's number, name, folder or
    /// branch.
    pub fn answers_to(&self, query: &str) -> bool {
        let query = bare(query);
        match query.parse::<u32>() {
            Ok(number) => number == self.number,
            Err(_) => {
                query == self.folder
                    || self.folder.split_once('-').is_some_and(|(_, name)| name == query)
                    || UnitKind::ALL
                        .iter()
                        .any(|kind| query.strip_prefix(kind.branch_prefix()) == Some(&self.folder))
            }
        }
    }
}

/// Strips a leading `#` and the rest of a path from what a person typed.
fn bare(query: &str) -> &str {
    let query = query.trim().trim_start_matches('#').trim_start_matches("./");
    let query = query.strip_prefix("changes/").unwrap_or(query);
    query.split('/').next().unwrap_or_default()
}

impl TryFrom<String> for UnitId {
    type Error = Failure;

    fn try_from(folder: String) -> Result<UnitId, Failure> {
        let is_number = |digits: &str| {
            (4..=6).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
        };
        let number = folder
            .split_once('-')
            .filter(|(digits, name)| is_number(digits) && !name.is_empty() && !name.contains('/'))
            .and_then(|(digits, _)| digits.parse().ok());
        match number {
            Some(number) => Ok(UnitId { number, folder }),
            None => Err(Failure::usage(format!("{folder:?} is not a name like 0007-search"))),
        }
    }
}

impl FromStr for UnitId {
    type Err = Failure;

    fn from_str(folder: &str) -> Result<UnitId, Failure> {
        folder.to_owned().try_into()
    }
}

impl From<UnitId> for String {
    fn from(id: UnitId) -> String {
        id.folder
    }
}

impl fmt::Display for UnitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.folder)
    }
}

impl Variant {
    /// Returns this variant's branch, whose name is based on `branch`.
    pub fn of(&self, branch: &Branch) -> Result<Branch, Failure> {
        format!("{branch}--{}", self.0).try_into()
    }
}

impl FromStr for Variant {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Variant, Failure> {
        let plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if name.starts_with(char::is_alphanumeric) && name.chars().all(plain) {
            return Ok(Variant(name.to_owned()));
        }
        Err(Failure::usage("a variant's name is letters, digits and hyphens, as in `second-try`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_title_gives_a_name_that_git_takes() {
        let name =
            |title| UnitId::new(7, title).unwrap().branch(UnitKind::Bug).unwrap().to_string();
        assert_eq!(name("Don't drop ../ in {{ paths }}!"), "bugfix-0007-dont-drop-in-paths");
        assert_eq!(name("--Größe ändern"), "bugfix-0007-größe-ändern");
        assert_eq!(name(&"word ".repeat(99)).len(), 56);
        assert!(UnitId::new(7, " ?! ").is_err());
    }

    #[test]
    fn a_unit_answers_to_what_people_type() {
        let id: UnitId = "0007-search".parse().unwrap();
        for query in ["7", "0007", "#7", "search", "./changes/0007-search/", "task-0007-search"] {
            let (number, name) = UnitId::search_keys(query);
            assert!(id.answers_to(query) && (number == Some(7) || name == "search"), "{query}");
        }
        for query in ["70", "", "sea", "0007-other", "task-0007-search--b"] {
            assert!(!id.answers_to(query), "{query}");
        }
    }
}
