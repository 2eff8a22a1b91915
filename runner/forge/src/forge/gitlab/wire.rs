//! This module defines the JSON that GitLab sends. GitLab may write null for false.

use jiff::Timestamp;
use ringwall_base::git::Commit;
use serde::Deserialize;

use crate::forge::wire::Named;
use crate::forge::{Account, Comment, FileVersion, Issue, Place, Pull, PullState};

#[derive(Default, Deserialize)]
pub(super) struct Member {
    pub(super) id: u64,
    username: String,
}

#[derive(Deserialize)]
pub(super) struct WireIssue {
    iid: u64,
    web_url: String,
    title: String,
    description: Option<String>,
    state: String,
    author: Option<Member>,
    updated_at: Timestamp,
    #[serde(default)]
    labels: Vec<String>,
    issue_type: Option<String>,
    confidential: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct MergeRequest {
    #[serde(flatten)]
    item: WireIssue,
    draft: Option<bool>,
    detailed_merge_status: Option<String>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    sha: Option<Commit>,
}

#[derive(Deserialize)]
pub(super) struct Discussion {
    pub(super) id: String,
    pub(super) individual_note: Option<bool>,
    pub(super) notes: Vec<Note>,
}

#[derive(Deserialize)]
pub(super) struct Note {
    pub(super) id: u64,
    pub(super) body: String,
    pub(super) author: Option<Member>,
    pub(super) system: bool,
    pub(super) resolvable: Option<bool>,
    pub(super) resolved: Option<bool>,
    pub(super) internal: Option<bool>,
    /// Older servers use this name for `internal`.
    pub(super) confidential: Option<bool>,
    pub(super) created_at: Timestamp,
    pub(super) updated_at: Option<Timestamp>,
    pub(super) position: Option<Position>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Position {
    new_path: Option<String>,
    #[serde(flatten)]
    last: Line,
    line_range: Option<LineRange>,
}

/// A line that the change removes has no new number, and one that it adds has no old number.
#[derive(Clone, Deserialize)]
struct Line {
    new_line: Option<u32>,
    old_line: Option<u32>,
}

#[derive(Clone, Deserialize)]
struct LineRange {
    start: Option<Line>,
}

#[derive(Deserialize)]
pub(super) struct LabelEvent {
    pub(super) action: String,
    pub(super) user: Option<Member>,
    pub(super) label: Option<Named>,
    pub(super) created_at: Timestamp,
}

impl From<Member> for Account {
    fn from(member: Member) -> Account {
        Account { login: member.username, id: member.id, is_app: false }
    }
}

impl From<Position> for Place {
    fn from(Position { new_path, last, line_range }: Position) -> Place {
        let is_removed = last.new_line.is_none() && last.old_line.is_some();
        let number = |line: Line| if is_removed { line.old_line } else { line.new_line };
        Place {
            path: new_path,
            line: number(last),
            start_line: line_range.and_then(|range| number(range.start?)),
            version: if is_removed { FileVersion::BeforeChange } else { FileVersion::Changed },
            hunk: None,
        }
    }
}

impl From<Note> for Comment {
    fn from(note: Note) -> Comment {
        // Only members may read an internal note, so its text must not reach an agent whose answer
        // is posted. Its thread still keeps the pull request from merging.
        let is_internal = [note.internal, note.confidential].contains(&Some(true));
        let body = if is_internal { String::new() } else { note.body };
        Comment { id: note.id, author: note.author.unwrap_or_default().into(), body }
    }
}

impl From<WireIssue> for Issue {
    fn from(issue: WireIssue) -> Issue {
        Issue {
            number: issue.iid,
            url: issue.web_url,
            title: issue.title,
            body: issue.description.unwrap_or_default(),
            tags: issue.issue_type.into_iter().chain(issue.labels).collect(),
            is_open: issue.state == "opened",
            is_pull: false,
            is_confidential: issue.confidential == Some(true),
            author: issue.author.unwrap_or_default().into(),
            updated: issue.updated_at,
        }
    }
}

impl MergeRequest {
    pub(super) fn read(self) -> Option<Pull> {
        let state = match self.item.state.as_str() {
            "merged" => PullState::Merged,
            "closed" => PullState::Closed,
            _ => PullState::Open,
        };
        let Issue { number, url, title, body, author, updated, .. } = self.item.into();
        Some(Pull {
            number,
            url,
            title,
            body,
            state,
            is_draft: self.draft == Some(true),
            is_checking: matches!(
                self.detailed_merge_status.as_deref(),
                None | Some("unchecked" | "checking" | "preparing" | "approvals_syncing")
            ),
            author,
            branch: self.source_branch,
            is_fork: self.source_project_id != Some(self.target_project_id),
            source: self.source_project_id,
            head: self.sha?,
            base: self.target_branch,
            updated,
        })
    }
}
