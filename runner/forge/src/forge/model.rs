//! This module defines the data that all forges have in common. Other people wrote every text in
//! it, so none is trusted.

use jiff::Timestamp;
use ringwall_base::git::Commit;

pub const MERGE_COMMAND: &str = "/ringwall merge";
pub const REVIEW_COMMAND: &str = "/ringwall review";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Account {
    pub login: String,
    pub id: u64,
    /// GitHub says that the account is an app's.
    pub is_app: bool,
}

impl Account {
    /// Returns whether the forge shows this to be a program's account. GitLab does so by the name.
    pub fn is_bot(&self) -> bool {
        let parts: Vec<_> = self.login.split('_').collect();
        self.is_app
            || self.login.ends_with("[bot]")
            || matches!(
                parts[..],
                ["project" | "group", _, "bot", ..] | ["service", "account", _, ..]
            )
    }
}

/// This describes the repository as the token sees it.
#[derive(Clone, Debug)]
pub struct RepositoryInfo {
    pub id: u64,
    /// This is the repository's current path. After a rename, the remote may still have the old
    /// one.
    pub name: String,
    pub default_branch: String,
    /// This is true if people who are not members can read the repository.
    pub is_public: bool,
    /// This is the file that defines the repository's CI, if a setting names one.
    pub ci_file: Option<String>,
    /// This is false only if the forge says that the token cannot push.
    pub can_push: bool,
    /// These are the repositories that this one is known to be a fork of, the nearest first.
    pub parents: Vec<String>,
    /// This is the template of a pull request, if a setting holds one.
    pub template: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    /// The tags are the issue's type, if it has one, and then its labels.
    pub tags: Vec<String>,
    pub is_open: bool,
    /// This is true for a pull request, which GitHub and Gitea number together with issues.
    pub is_pull: bool,
    /// This is true if some people who can read the repository cannot read the issue.
    pub is_confidential: bool,
    pub author: Account,
    pub updated: Timestamp,
}

/// These are the addresses of the issues that the forge itself links to an issue.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub blockers: Vec<String>,
    pub children: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub state: PullState,
    pub is_draft: bool,
    /// This is true if the forge may still be working out whether the pull request can merge.
    pub is_checking: bool,
    pub author: Account,
    pub branch: String,
    /// This is true if the pull request's branch is in another repository.
    pub is_fork: bool,
    /// This is the id of the repository that has the branch, unless that was deleted.
    pub source: Option<u64>,
    pub head: Commit,
    pub base: String,
    pub updated: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

/// A proposal holds the branches, the title and the description that a pull request should have.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
    /// This counts only when the pull request is opened.
    pub is_draft: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub author: Account,
    pub body: String,
}

impl Comment {
    /// Returns whether the comment's first line is `command`. A quotation or a mention of the
    /// command does not count.
    pub fn is_command(&self, command: &str) -> bool {
        let first = self.body.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let is_code = first.starts_with("    ") || first.starts_with('\t');
        !is_code && first.split_whitespace().map(str::to_lowercase).eq(command.split(' '))
    }
}

#[derive(Clone, Debug)]
pub struct Review {
    pub comment: Comment,
    pub verdict: ReviewVerdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewVerdict {
    /// The review is an approval, or a request for changes that was dismissed.
    Satisfied,
    ChangesRequested,
    Comment,
}

#[derive(Clone, Debug)]
pub struct Thread {
    pub kind: ThreadKind,
    pub place: Place,
    pub is_resolved: bool,
    /// There is at least one comment, and the oldest comes first.
    pub comments: Vec<Comment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThreadKind {
    /// The thread can be resolved, and the forge takes a reply to it by this id.
    Resolvable(String),
    /// The thread is a review that requests changes.
    Objection,
    /// The thread is the summary of any other review.
    Summary,
    /// The thread is one ordinary comment.
    Comment,
}

/// This says which part of a change a thread is about, if it is about one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub path: Option<String>,
    /// This is the last line, and `start_line` is the first if there are several.
    pub line: Option<u32>,
    pub start_line: Option<u32>,
    pub version: FileVersion,
    /// This is the part of the diff that ends in those lines.
    pub hunk: Option<String>,
}

/// This says which version of a file a thread's line numbers count in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileVersion {
    #[default]
    Changed,
    BeforeChange,
    /// A later push has changed the lines.
    Outdated,
}

impl Thread {
    /// Makes a thread of something that was said outside any.
    pub fn single(kind: ThreadKind, comment: Comment) -> Thread {
        Thread { kind, place: Place::default(), is_resolved: false, comments: vec![comment] }
    }

    pub fn id(&self) -> Option<&str> {
        match &self.kind {
            ThreadKind::Resolvable(id) => Some(id),
            _ => None,
        }
    }
}

/// This is a review that Ringwall posts. It cannot express an approval.
#[derive(Clone, Debug)]
pub struct NewReview {
    pub commit: Commit,
    pub requests_changes: bool,
    pub body: String,
    pub inline: Vec<InlineComment>,
}

#[derive(Clone, Debug)]
pub struct InlineComment {
    pub path: String,
    pub line: u32,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CiCheck {
    pub name: String,
    pub state: CheckState,
    pub detail: String,
    /// This is the path of the check's log in the forge's API.
    pub log: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Passed,
    Skipped,
    /// A check that was cancelled or waits for a person also counts as pending, since no change to
    /// the code would help it.
    Pending,
    Failed,
}

/// This is the result of an attempt to merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeResult {
    Done,
    /// The commit is in the merge queue.
    Queued,
    /// The forge merges only a branch that has the latest commit of its base.
    Behind,
    /// The merge was not sent, because the last check before it found a reason not to.
    Withheld,
    /// The forge refused the merge, for this reason.
    Refused(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comment_that_starts_with_the_command_is_one() {
        let is_command = |body: &str| {
            let comment = Comment { id: 1, author: Account::default(), body: body.into() };
            comment.is_command("/ringwall review")
        };
        for body in ["/ringwall review", "\r\n/Ringwall  review \r\nThe lock, please."] {
            assert!(is_command(body), "{body}");
        }
        for body in [
            "> /ringwall review",
            "Use /ringwall review",
            "`/ringwall review`",
            "    /ringwall review",
            "/ringwall reviews",
            "/ringwall review after lunch",
            "x\n/ringwall review",
        ] {
            assert!(!is_command(body), "{body}");
        }
    }
}
