//! This module reads and edits a unit's `record.md`. An edit changes only what it must, and keeps
//! every other byte.

mod log;

use std::ops::Range;

use anyhow::{Context, Result, bail};
use ringwall_base::version;

pub use self::log::LogAuthor;
use super::{UnitKind, UnitStatus};
use crate::markdown::{FrontMatter, Line, lines};

/// A record that has no `format` in its front matter has this version.
const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub struct UnitRecord {
    text: String,
    kind: UnitKind,
    status: UnitStatus,
}

impl UnitRecord {
    pub fn parse(text: &str) -> Result<UnitRecord> {
        let (front, _) = split(text)?;
        // People also write other things under `format`. Only a number is taken as the record's
        // version.
        let format =
            value_range(&front, "format").ok().flatten().and_then(|span| text[span].parse().ok());
        version::check("it", format.unwrap_or(0), FORMAT)?;
        let normalised = |span: Range<usize>| text[span].to_lowercase().replace([' ', '_'], "-");
        let kind = value_range(&front, "kind")?.or(value_range(&front, "type")?);
        let kind = match normalised(kind.context("it has no `kind`; add `kind: feature`")?).as_str()
        {
            "feature" => UnitKind::Feature,
            "bug" | "bugfix" => UnitKind::Bug,
            "task" => UnitKind::Task,
            other => bail!("its kind is {other:?}; write feature, bug or task"),
        };
        let status =
            value_range(&front, "status")?.context("it has no `status`; add `status: draft`")?;
        let status = match normalised(status).as_str() {
            "draft" => UnitStatus::Draft,
            "approved" | "planned" => UnitStatus::Approved,
            "in-progress" => UnitStatus::InProgress,
            "implemented" => UnitStatus::Implemented,
            "cancelled" | "canceled" => UnitStatus::Cancelled,
            other => bail!(
                "its status is {other:?}; write draft, approved, in-progress, implemented or cancelled"
            ),
        };
        Ok(UnitRecord { text: text.to_owned(), kind, status })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn kind(&self) -> UnitKind {
        self.kind
    }

    pub fn status(&self) -> UnitStatus {
        self.status
    }

    pub fn title(&self) -> Option<&str> {
        self.headings().into_iter().find(|heading| heading.level == 1).map(|heading| heading.name)
    }

    /// Returns the value of a front matter key that is written on one line, such as `supersedes`.
    pub fn field(&self, key: &str) -> Option<&str> {
        let (front, _) = split(&self.text).ok()?;
        Some(&self.text[value_range(&front, key).ok()??])
    }

    pub fn set_status(&mut self, status: UnitStatus) -> Result<()> {
        let (front, _) = split(&self.text)?;
        let span = value_range(&front, "status")?.context("it has no `status`")?;
        self.text.replace_range(span, &status.to_string());
        self.status = status;
        Ok(())
    }

    fn headings(&self) -> Vec<Heading<'_>> {
        let body_start = split(&self.text).map_or(0, |(_, body)| self.text.len() - body.len());
        let mut fenced = false;
        let mut headings = Vec::new();
        for Line { start, text: line } in lines(&self.text).filter(|line| line.start >= body_start)
        {
            fenced ^= line.starts_with("```") || line.starts_with("~~~");
            let name = line.trim_start_matches('#');
            if !fenced && name.len() < line.len() && name.starts_with(char::is_whitespace) {
                headings.push(Heading { start, level: line.len() - name.len(), name: name.trim() });
            }
        }
        headings
    }
}

struct Heading<'a> {
    start: usize,
    level: usize,
    name: &'a str,
}

impl Heading<'_> {
    fn is_named(&self, name: &str) -> bool {
        self.name.trim_end_matches([':', '#', ' ']).eq_ignore_ascii_case(name)
    }
}

/// Splits a record into its front matter and its body.
fn split(text: &str) -> Result<(FrontMatter<'_>, &str)> {
    // The log's entries are added with LF or CRLF, which would mix the line ends of such a file.
    if text.contains('\r') && !text.contains('\n') {
        bail!("its lines end in CR alone; save it with LF or CRLF");
    }
    let front = FrontMatter::find(text)
        .context("it does not start with front matter: `---`, `kind: …`, `status: …`, `---`")?;
    let body = front.body().context("its front matter has no closing `---`")?;
    Ok((front, body))
}

/// Returns where the value of `key` is in the record, and fails if the key is there twice.
fn value_range(front: &FrontMatter, key: &str) -> Result<Option<Range<usize>>> {
    let mut fields = front.top_level(key);
    match (fields.next(), fields.next()) {
        (Some(_), Some(_)) => bail!("it has `{key}` twice; keep one"),
        (field, _) => Ok(field.map(|field| field.token_range())),
    }
}

#[cfg(test)]
mod tests;
