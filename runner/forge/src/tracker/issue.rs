//! This module defines an issue in the same form for every tracker.

use std::fmt;
use std::path::PathBuf;

use ringwall_work::unit::UnitKind;

use super::{linear, names};
use crate::forge::{Forge, Issue};

/// A key identifies one issue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IssueKey {
    /// The issue belongs to this repository.
    Own(u64),
    /// The issue belongs to another repository on the same forge. It can be a blocker, but cannot
    /// be worked on here.
    Foreign(String, u64),
    Jira(String),
    Linear(String),
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub struct TrackedIssue {
    pub key: IssueKey,
    /// This is the issue's address, or the file's path. The unit that is made from the issue stores
    /// it.
    pub source: String,
    pub title: String,
    pub body: String,
    pub kind: UnitKind,
    pub is_open: bool,
    /// A pull request can be a blocker, but is not work to be done.
    pub is_pull: bool,
    /// This is true if some people who can read the repository cannot read the issue.
    pub is_confidential: bool,
    /// This is true if the issue was chosen by a label that is limited to its project. Its children
    /// in other projects are then left out.
    pub is_limited_to_project: bool,
    pub blockers: Vec<IssueKey>,
    pub children: Vec<IssueKey>,
}

pub(super) fn forge_key(forge: &Forge, url: &str) -> Option<IssueKey> {
    forge.site.link(url).map(|(repository, number)| numbered(forge, repository, number))
}

pub(super) fn numbered(forge: &Forge, repository: String, number: u64) -> IssueKey {
    if forge.is_own(&repository) {
        IssueKey::Own(number)
    } else {
        IssueKey::Foreign(repository, number)
    }
}

pub(super) fn without_links(key: IssueKey, issue: Issue) -> TrackedIssue {
    TrackedIssue {
        key,
        source: issue.url,
        kind: kind_of(issue.tags.iter().map(String::as_str)),
        title: issue.title,
        body: issue.body,
        is_open: issue.is_open,
        is_pull: issue.is_pull,
        is_confidential: issue.is_confidential,
        is_limited_to_project: false,
        blockers: Vec::new(),
        children: Vec::new(),
    }
}

/// Returns the kind that the first recognised type or label gives, such as `bug` or `Kind/Bug`. The
/// default is a feature.
pub(super) fn kind_of<'a>(tags: impl IntoIterator<Item = &'a str>) -> UnitKind {
    let kind = |tag: &str| {
        let tag = tag.to_lowercase();
        let last = tag.rsplit([':', '/', '-']).next()?.trim_matches(|c: char| !c.is_alphanumeric());
        match last {
            "bug" | "bugfix" | "defect" | "fix" | "regression" | "incident" => Some(UnitKind::Bug),
            "feature" | "feat" | "enhancement" | "story" | "improvement" => Some(UnitKind::Feature),
            "task" | "subtask" | "chore" | "docs" | "documentation" | "refactor" => {
                Some(UnitKind::Task)
            }
            _ => None,
        }
    };
    tags.into_iter().find_map(kind).unwrap_or(UnitKind::Feature)
}

impl IssueKey {
    /// Returns whether this issue's text may make `child` part of the work. Without this check, a
    /// public issue could get the text of an issue in a private tracker pushed to the forge.
    pub(super) fn may_have(&self, child: &IssueKey) -> bool {
        use IssueKey::*;
        matches!(
            (self, child),
            (File(_), _) | (_, Own(_) | Foreign(..)) | (Jira(_), Jira(_)) | (Linear(_), Linear(_))
        )
    }

    /// Returns the key of the issue's project in Jira, or of its team in Linear.
    pub(super) fn project(&self) -> Option<&str> {
        match self {
            IssueKey::Jira(key) | IssueKey::Linear(key) => Some(names::project_of(key)),
            _ => None,
        }
    }

    /// Returns the key of the issue at an address that a forge or a tracker gave. Only the path
    /// counts, because a server behind a proxy may call itself by another host name.
    pub fn of_source(forge: &Forge, source: &str) -> Option<IssueKey> {
        let url = url::Url::parse(source).ok()?;
        let browsed = url.path().rsplit_once("/browse/").filter(|(_, key)| names::is_key(key));
        let tracked =
            linear::key_in(&url).or(browsed.map(|(_, key)| IssueKey::Jira(key.to_owned())));
        tracked.or_else(|| forge_key(forge, forge.site.url.join(url.path()).ok()?.as_str()))
    }
}

impl fmt::Display for IssueKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            IssueKey::Own(number) => write!(f, "#{number}"),
            IssueKey::Foreign(repository, number) => write!(f, "{repository}#{number}"),
            IssueKey::Jira(key) | IssueKey::Linear(key) => f.write_str(key),
            IssueKey::File(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_comes_from_the_type_or_else_a_label() {
        for (tags, kind) in [
            (&["Bug", "enhancement"][..], UnitKind::Bug),
            (&["issue", "priority::high", "type::bug"], UnitKind::Bug),
            (&["Kind/Documentation"], UnitKind::Task),
            (&["🐛 Bug"], UnitKind::Bug),
            (&["Sub-task"], UnitKind::Task),
            (&["debug", "not a bug"], UnitKind::Feature),
        ] {
            assert_eq!(kind_of(tags.iter().copied()), kind, "{tags:?}");
        }
    }
}
