//! Release 0.1.0 read Jira's text as Markdown, and left out of the spec what Markdown hides. This
//! module keeps the units that it made from looking as if their issues had been edited.

use std::path::Path;

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_work::unit::{self, Adopted, SOURCE, SPEC, UnitStatus};

use super::{TrackedIssue, text};

/// Returns the text of a Jira issue as that release read it, if that is the spec of the issue's
/// unit. A cancelled unit does not count, so the unit that replaces it gets the whole text.
pub(super) fn approved_text(item: &TrackedIssue, top: &Path) -> Result<Option<String>> {
    let text = text::visible(&item.body);
    if text == item.body {
        return Ok(None);
    }
    let repository = Repository::around(top)?;
    let mut units = unit::list(&repository)?.into_iter().filter_map(|found| found.unit.ok());
    let Some(unit) = units.rfind(|unit| {
        unit.record.field(SOURCE) == Some(item.source.as_str())
            && unit.record.status() != UnitStatus::Cancelled
    }) else {
        return Ok(None);
    };
    let TrackedIssue { title, kind, source, .. } = item;
    let spec = Adopted { title, text: &text, kind: *kind, source, after: &[] }.spec();
    Ok((unit.read(&repository, SPEC)? == Some(spec)).then_some(text))
}
