//! This module names the kinds of work that would be lost if a clone were deleted.

use std::fmt;
use std::path::PathBuf;

use ringwall_base::excerpt::listed;

/// A message names this many leftovers, which is enough to see what kind of work the clone holds.
const NAMED_LEFTOVERS: usize = 20;

/// A leftover is something that a clone holds and the user's repository does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leftover {
    /// This file differs from its commit, or is new and not ignored.
    Uncommitted(PathBuf),
    /// This is a tag, a stash, or a branch or detached HEAD with commits of its own.
    Reference { repository: PathBuf, name: String },
    /// This is a linked worktree, or a repository that the clone did not start with.
    Repository(PathBuf),
    /// This path holds the state of a rebase or a merge that was not finished.
    Unfinished(PathBuf),
    /// The reader could not read something, and gave this message.
    Unread(String),
    /// A step made commits on the clone's own branch, and the run did not take them.
    Untaken,
}

impl Leftover {
    /// Describes the first of `leftovers`, and then says how many more there are.
    pub fn named(leftovers: &[Leftover]) -> Vec<String> {
        listed(leftovers.iter().map(ToString::to_string), NAMED_LEFTOVERS)
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Leftover::Uncommitted(path) => write!(f, "{} is not committed", path.display()),
            Leftover::Reference { repository, name } if repository.as_os_str().is_empty() => {
                write!(f, "{name} is only there")
            }
            Leftover::Reference { repository, name } => {
                write!(f, "{name} of {} is only there", repository.display())
            }
            Leftover::Repository(path) => write!(f, "{} may hold more work", path.display()),
            Leftover::Unfinished(path) => write!(f, "{} is not finished", path.display()),
            Leftover::Unread(message) => write!(f, "not all could be read: {message}"),
            Leftover::Untaken => f.write_str("its commits were not taken"),
        }
    }
}
