//! This module posts a comment on an issue in Jira or Linear.

mod body;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;

pub(super) use self::body::Comment;
use super::IssueKey;
use super::jira::Jira;
use super::linear::Linear;
use crate::api::status_of;

/// Posts `text` on a Jira or Linear issue, unless the token's own user has already posted a comment
/// with this `mark` there. The text may be untrusted, and the tracker acts on nothing in it.
///
/// A mark is made of ASCII letters, digits, `-`, `_` and `.`, and readers see it. This call blocks.
pub fn comment_once(key: &IssueKey, mark: &str, text: &str) -> Result<()> {
    let comment = Comment::new(mark, text)?;
    match key {
        IssueKey::Jira(key) => Jira::from_variables()?.comment_once(key, &comment),
        IssueKey::Linear(key) => Linear::from_variables()?.comment_once(key, &comment),
        other => bail!("{other} is not an issue in Jira or Linear"),
    }
}

/// Says what a token `needs` in order to comment, if `error` may mean that it lacks that. The
/// client's own hint names only what reading needs, and both trackers may refuse with a 400.
pub(super) fn explain_refusal(error: anyhow::Error, key: &str, needs: &str) -> anyhow::Error {
    if !matches!(status_of(&error), Some(400 | 401 | 403 | 422)) {
        return error;
    }
    let failure = Failure::system(format!("cannot comment on {key}"));
    error.context(failure.hint(format!("to comment, the token needs {needs}")))
}
