//! This module reads the parts of the Markdown that people write: the front matter, and the
//! sections such as "Blocked by". Units, issues, skills and roles are all read through it.

mod front_matter;
mod sections;

pub use self::front_matter::{Field, FrontMatter};
pub use self::sections::{Section, sections};

/// A line knows where it is in its file, so that an edit can leave every other byte alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line<'a> {
    /// This is the byte offset at which the line starts.
    pub start: usize,
    /// The text has no line end.
    pub text: &'a str,
}

/// Splits `text` into lines that end in LF or CRLF. If the text has no LF at all, they end in CR.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    text.split_inclusive(line_end).scan(0, |next, line| {
        let start = std::mem::replace(next, *next + line.len());
        Some(Line { start, text: line.trim_end_matches(['\r', '\n']) })
    })
}

impl Line<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    fn indent(&self) -> usize {
        self.text.len() - self.text.trim_start().len()
    }
}
