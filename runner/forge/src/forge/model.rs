//! What all forges have in common. Every text in here was written by someone else.

use jiff::Timestamp;
use ringwall_base::git::Commit;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Account {
    pub login: String,
    pub id: u64,
}

/// The repository, as the token sees it.
#[derive(Clone, Debug)]
pub struct RepositoryInfo {
    /// Its path today. After a rename, the remote may still have the old one.
    pub name: String,
    pub default_branch: String,
    /// People who are not its members can read it.
    pub is_public: bool,
    /// Where its CI is defined, if a setting says so.
    pub ci_file: Option<String>,
    /// False only if the forge says so.
    pub can_push: bool,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    /// Its type, if it has one, and then its labels.
    pub tags: Vec<String>,
    pub is_open: bool,
    /// GitHub and Gitea number issues and pull requests together.
    pub is_pull: bool,
    /// Not everyone who can read the repository can read it.
    pub is_confidential: bool,
    pub author: Account,
    pub updated: Timestamp,
}

/// The links of an issue that the forge itself keeps.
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
    /// The forge may still be working out whether it merges.
    pub is_checking: bool,
    pub author: Account,
    pub branch: String,
    /// Its branch is in another repository.
    pub is_fork: bool,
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

/// What a pull request should say.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub author: Account,
    pub body: String,
}

impl Comment {
    /// The command must be the comment's first line, so a quotation or a mention of it is not one.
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
    /// An approval, or a request for changes that was dismissed.
    Satisfied,
    ChangesRequested,
    Comment,
}

#[derive(Clone, Debug)]
pub struct Thread {
    /// What the forge takes a reply by. A review that requests changes has none.
    pub id: Option<String>,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub is_resolved: bool,
    /// The oldest first. There is at least one.
    pub comments: Vec<Comment>,
}

/// A review of Ringwall's. It has no way to approve.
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
    /// Where the forge's API keeps its log.
    pub log: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Passed,
    Skipped,
    /// Also one that was cancelled or awaits a person, since no change to the code helps there.
    Pending,
    Failed,
}

/// What came of a try to merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeResult {
    Done,
    /// The last look found a reason not to.
    Withheld,
    /// With the forge's reason.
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
