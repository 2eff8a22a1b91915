//! This module finds the blockers and the children in Jira's wiki markup.
//!
//! People also type Markdown's headings into Jira, which shows `## Blocked by` as a numbered item.
//! Where a line can be read both ways, a list of blockers goes on and a list of children ends. Both
//! choices start less work.

mod line;
mod plain;
#[cfg(test)]
mod tests;

use self::line::Line;
use self::plain::Piece;
use super::text::{ListKind, ListedLinks};

/// As in Markdown, a heading of this level or a higher one starts a section.
const SECTION_LEVEL: usize = 2;

/// This says what started a list, and so what ends it.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// The list lasts until the next of Jira's headings that has this level or a higher one.
    Heading(usize),
    /// The heading was typed as Markdown, so a section's heading in either notation ends the list.
    Typed,
}

/// This says what the line before was.
#[derive(Clone, Copy, Default, PartialEq)]
enum Previous {
    /// It was blank, or one of Jira's headings.
    #[default]
    Break,
    NumberedItem,
    Text,
}

/// These are the lists that a line is in. An issue in both is only a blocker.
#[derive(Default)]
struct OpenLists {
    blockers: Option<Start>,
    children: Option<Start>,
    is_in_blockers_panel: bool,
    previous: Previous,
}

/// Returns the blockers and the children that `body` lists, by the same rules as for Markdown. The
/// lines of `body` must end in LF.
pub(super) fn links(body: &str) -> ListedLinks {
    let pieces = plain::pieces(body);
    let mut listed = ListedLinks::default();
    let mut open = OpenLists::default();
    for (at, piece) in pieces.iter().enumerate() {
        let line = match piece {
            Piece::Line(text) => Line::read(text),
            Piece::Panel { title } => {
                open.is_in_blockers_panel = ListKind::under(title) == Some(ListKind::Blockers);
                continue;
            }
        };
        match (line.heading, pieces.get(at + 1)) {
            (Some(level), _) => open.pass_heading(level, line.text),
            (None, Some(Piece::Line(next))) => open.pass_line(&line, next),
            (None, _) => open.pass_line(&line, ""),
        }
        if open.blockers.is_some() || open.is_in_blockers_panel {
            listed.blockers.extend(line.all_names());
        } else if open.children.is_some() {
            listed.children.extend(line.leading_names());
        }
    }
    listed
}

impl OpenLists {
    fn pass_heading(&mut self, level: usize, text: &str) {
        for list in [&mut self.blockers, &mut self.children] {
            list.take_if(|start| match *start {
                Start::Heading(own) => level <= own,
                Start::Typed => level <= SECTION_LEVEL,
            });
        }
        let start = Start::Heading(level.max(SECTION_LEVEL));
        match ListKind::under(text) {
            Some(ListKind::Blockers) => self.blockers = self.blockers.or(Some(start)),
            Some(ListKind::Children) if level <= SECTION_LEVEL => self.children = Some(start),
            _ => {}
        }
        self.previous = Previous::Break;
    }

    /// Takes note of a line that Jira shows as no heading, but that may have been typed as one.
    fn pass_line(&mut self, line: &Line, next: &str) {
        let level = line.typed_level(next);
        let starts_section = level.is_some_and(|level| level <= SECTION_LEVEL);
        let kind = level.and_then(|_| ListKind::under(line.text));
        let names_an_issue = || !line.all_names().is_empty();
        let is_numbered_item = line.marker.contains('#')
            && kind.is_none()
            && (self.previous == Previous::NumberedItem
                || Line::read(next).marker == line.marker
                || names_an_issue());
        // Below a list, a row of hyphens is a rule, and makes no heading of the list's last line.
        let is_in_paragraph = line.marker.is_empty() && self.previous != Previous::Break;
        let is_in_doubt = is_numbered_item || is_in_paragraph && kind.is_none();
        if starts_section && !is_in_doubt && !names_an_issue() {
            self.blockers.take_if(|start| *start == Start::Typed);
        }
        if starts_section && line.leading_names().is_empty() {
            self.children.take_if(|start| *start == Start::Typed);
        }
        match kind {
            Some(ListKind::Blockers) => self.blockers = self.blockers.or(Some(Start::Typed)),
            Some(ListKind::Children) if starts_section => {
                self.children = self.children.or(Some(Start::Typed));
            }
            _ => {}
        }
        self.previous = match line.text {
            _ if is_numbered_item => Previous::NumberedItem,
            "" => Previous::Break,
            _ => Previous::Text,
        };
    }
}
