//! This module defines names that are safe to pass to git, whoever wrote them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Failure;

/// A `Commit` is the full id of a commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(String);

/// A `Branch` is the short name of a local branch, such as `feature-0007-search`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Branch(String);

impl Commit {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl TryFrom<String> for Commit {
    type Error = Failure;

    fn try_from(id: String) -> Result<Self, Failure> {
        let hex = id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if hex && matches!(id.len(), 40 | 64) {
            return Ok(Commit(id));
        }
        Err(Failure::system(format!("{id:.80} is not the id of a commit")))
    }
}

impl Branch {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns `refs/heads/NAME`, which git cannot mistake for a tag or a path.
    pub fn reference(&self) -> String {
        format!("refs/heads/{self}")
    }
}

impl TryFrom<String> for Branch {
    type Error = Failure;

    /// Checks the name against the rules of git-check-ref-format(1).
    fn try_from(name: String) -> Result<Self, Failure> {
        let bad_part =
            |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
        let refused = name.split('/').any(bad_part)
            || name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
            || ["..", "@{"].iter().any(|run| name.contains(run))
            || name.starts_with('-')
            || name.ends_with('.')
            || matches!(name.as_str(), "@" | "HEAD");
        if refused {
            return Err(Failure::usage(format!("{name:?} cannot be a branch's name")));
        }
        Ok(Branch(name))
    }
}

impl FromStr for Commit {
    type Err = Failure;

    fn from_str(id: &str) -> Result<Self, Failure> {
        id.to_owned().try_into()
    }
}

impl FromStr for Branch {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self, Failure> {
        name.strip_prefix("refs/heads/").unwrap_or(name).to_owned().try_into()
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Quotes `word` so that a shell reads it as one argument.
pub fn shell_word(word: &str) -> String {
    // Only a NUL cannot be quoted, and no path or branch name has one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_name_is_judged_as_git_judges_it() {
        let names = "a a/b é x+1 a$b -a a..b a/ /a a//b .a a/.b a.lock a. a~ a:b a@{1} HEAD a\\b";
        for name in names.split(' ').chain(["a b", "a\nb", ""]) {
            let mut git = std::process::Command::new("git");
            let git = git.current_dir("/").args(["check-ref-format", "--branch", name]);
            let expected = git.output().unwrap().status.success();
            assert_eq!(name.parse::<Branch>().is_ok(), expected, "{name:?}");
        }
    }
}
