//! This module reads the remarks on a GitLab merge request. The time of an approval is taken from
//! its system note.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::GitLab;
use super::wire::{Member, Note};
use crate::forge::Comment;
use crate::forge::remark::{IdSeries, Moment, Remark};

/// The system note of an approval has exactly this text.
const APPROVED: &str = "approved this merge request";

#[derive(Deserialize)]
struct Approvals {
    approved_by: Vec<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    user: Member,
}

impl GitLab {
    pub(super) fn read_remarks(&self, pull: u64) -> Result<Vec<Remark>> {
        // An approval's note stays when the approval is revoked, or reset by a push.
        let Approvals { approved_by } = self.client.get(&self.request(pull, "/approvals"))?;
        let is_approval = |note: &Note| {
            let author = note.author.as_ref().map(|author| author.id);
            note.body == APPROVED && approved_by.iter().any(|by| Some(by.user.id) == author)
        };
        let notes = self.discussions_with_system_notes(pull)?.into_iter();
        let mut notes: Vec<_> = notes.flat_map(|discussion| discussion.notes).collect();
        notes.retain(|note| !note.system || is_approval(note));

        let changed = |note: &Note| note.updated_at.filter(|time| *time != note.created_at);
        let has_changes = notes.iter().any(|note| changed(note).is_some());
        let edits = if has_changes { self.last_edits(pull)? } else { HashMap::new() };
        let remark = |note: Note| Remark {
            is_approval: note.system,
            review: None,
            posted: Moment::numbered(note.created_at, IdSeries::Comments, note.id),
            edited: changed(&note).and_then(|time| *edits.get(&note.id).unwrap_or(&Some(time))),
            // An internal note keeps its text here, since no remark reaches an agent.
            comment: Comment {
                id: note.id,
                author: note.author.unwrap_or_default().into(),
                body: note.body,
            },
        };
        Ok(notes.into_iter().map(remark).collect())
    }

    /// Returns when each note was last edited, if ever. A reaction or a resolved thread also
    /// changes `updated_at`, and only GraphQL tells those from an edit.
    fn last_edits(&self, pull: u64) -> Result<HashMap<u64, Option<Timestamp>>> {
        let variables = json!({ "path": self.repository, "iid": pull.to_string() });
        let notes = self.client.nodes(
            "../graphql",
            include_str!("remarks.graphql"),
            variables,
            |data| data.pointer("/project/mergeRequest/notes"),
        )?;
        let edits = notes.iter().filter_map(|note| {
            let id = note["id"].as_str()?.rsplit('/').next()?.parse().ok()?;
            let time = note["lastEditedAt"].as_str()?.parse().ok()?;
            Some((id, note["lastEditedBy"].is_object().then_some(time)))
        });
        Ok(edits.collect())
    }
}
