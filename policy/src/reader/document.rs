//! This module parses a file's TOML, checks its version, and finds the line of a fault.

use std::ops::Range;

use ringwall_rules::Invalid;
use toml_edit::Document;

use crate::error::Error;

/// This is the version of the file's format.
pub const VERSION: i64 = 1;

/// This limit leaves room for some hundred thousand rules.
pub const MAX_FILE_BYTES: usize = 8 << 20;

#[cfg(test)]
thread_local! {
    /// This counts the passes over a file that were made to find a line.
    pub(crate) static LINES_SOUGHT: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

pub(crate) fn parse_toml(text: &str) -> Result<Document<&str>, Error> {
    if text.len() > MAX_FILE_BYTES {
        let cause = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error {
            line: 1,
            invalid: Invalid::new(cause, "use wildcards in place of long lists"),
        });
    }
    Document::parse(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let written = text.lines().nth(line - 1).unwrap_or_default();
        let fix = if written.contains(['“', '”', '‘', '’']) {
            "use straight quotes (\"), not curly ones"
        } else if written.trim_end().contains('\r') {
            "save the file with LF or CRLF line ends"
        } else if written.trim_start().starts_with("```") {
            "remove the ``` lines that came with the copied text"
        } else if written.contains('\u{a0}') {
            "use plain spaces, not no-break spaces"
        } else if written.contains('\\') {
            "put a path with backslashes in 'single quotes'"
        } else {
            "write key = \"text\" or key = [\"one\", \"two\"], each key once"
        };
        Error {
            line,
            invalid: Invalid::new(format!("this is not TOML: {}", error.message().trim()), fix),
        }
    })
}

pub(crate) fn check_version(document: &Document<&str>) -> Result<(), Error> {
    let fix = format!("start the file with version = {VERSION}");
    let Some(item) = document.get("version") else {
        return Err(Error { line: 1, invalid: Invalid::new("`version` is missing", fix) });
    };
    let invalid = match item.as_integer() {
        Some(VERSION) => return Ok(()),
        Some(newer) if newer > VERSION => Invalid::new(
            format!("version {newer} is newer than this Ringwall reads"),
            format!("upgrade Ringwall, or write version = {VERSION}"),
        ),
        _ => Invalid::new(format!("`version` is not the number {VERSION}"), fix),
    };
    Err(error_at(document.raw(), item.span(), invalid))
}

/// Places a fault at the start of `span`, or on the first line if there is no span.
pub(crate) fn error_at(text: &str, span: Option<Range<usize>>, invalid: Invalid) -> Error {
    Error { line: line_at(text, span.map_or(0, |span| span.start)), invalid }
}

/// Finding a line reads the file up to `offset`. So no reader may make an [`Error`] only to drop
/// it, or a long file would be read again for each of its values.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    #[cfg(test)]
    LINES_SOUGHT.set(LINES_SOUGHT.get() + 1);
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}
