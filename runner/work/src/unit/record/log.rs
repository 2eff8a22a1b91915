//! This module adds entries to the log in a unit's record.

use std::fmt;

use jiff::Timestamp;

use super::UnitRecord;
use crate::markdown::{Line, lines};

/// This says who an entry of the record's log speaks for.
#[derive(Clone, Copy, Debug)]
pub enum LogAuthor<'a> {
    Human,
    /// The entry says what Ringwall itself saw or did.
    Runner,
    /// The entry is an agent's. `model` has the form `provider/model`.
    Agent {
        harness: &'a str,
        model: &'a str,
        role: &'a str,
    },
}

impl UnitRecord {
    /// Adds an entry at the end of the log. The text is escaped so that it cannot pass for another
    /// entry or a heading.
    pub fn append(&mut self, time: Timestamp, author: LogAuthor, text: &str) {
        let end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let entry = format!("{} {author} {}", time.strftime("%Y-%m-%dT%H:%M:%SZ"), text.trim());
        let entry_lines = entry.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let entry_lines: Vec<_> = entry_lines.map(escape_entry_line).collect();
        let entry = format!("- {}", entry_lines.join(&format!("{end}  ")));

        let headings = self.headings();
        let named =
            |name| headings.iter().position(|heading| heading.level > 1 && heading.is_named(name));
        let (next, title) = match named("log") {
            Some(log) => {
                let after =
                    headings[log + 1..].iter().find(|heading| heading.level <= headings[log].level);
                (after, String::new())
            }
            None => (named("amendments").map(|at| &headings[at]), format!("## Log{end}{end}")),
        };
        let before = &self.text[..next.map_or(self.text.len(), |heading| heading.start)];
        let Line { start, text: last } =
            lines(before).filter(|line| !line.is_blank()).last().unwrap_or_default();
        let continues_list = title.is_empty() && last.starts_with(['-', '*', ' ', '\t']);
        let gap = if continues_list { "" } else { end };
        let at = start + last.len();
        let close = if at == self.text.len() { end } else { "" };
        self.text.insert_str(at, &format!("{end}{gap}{title}{entry}{close}"));
    }
}

/// Escapes one line of a log entry, so that a terminal does not act on it and Markdown starts no
/// block in it.
fn escape_entry_line(line: &str) -> String {
    let line = ringwall_base::text::escape(&line.trim().replace('\t', " "));
    let opens_block = line.starts_with(['-', '*', '+', '#', '`', '~', '=', '>']);
    format!("{}{}", if opens_block { "\\" } else { "" }, line.replace("<!--", "\\<!--"))
}

impl fmt::Display for LogAuthor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LogAuthor::Human => f.write_str("[human]"),
            LogAuthor::Runner => f.write_str("[ringwall]"),
            LogAuthor::Agent { harness, model, role } => {
                write!(f, "[{harness}, {model}] as the {role},")
            }
        }
    }
}
