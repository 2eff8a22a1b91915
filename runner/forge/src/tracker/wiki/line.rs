//! This module reads one line of Jira's wiki markup: its markers, and the issues that it names.

use crate::tracker::names::IssueName;

/// People start an item with one of these to say whether it is done. Jira shows those in round
/// brackets as icons.
const TICKS: [&str; 9] = ["[ ]", "[]", "[x]", "[X]", "(/)", "(x)", "(!)", "(?)", "(i)"];

/// These characters surround bold, italic and underlined text, or end a sentence.
const DECORATIONS: [char; 5] = ['*', '_', '+', '.', ':'];

pub(super) struct Line<'a> {
    /// This is the level of a heading such as `h2.`.
    pub(super) heading: Option<usize>,
    /// This is the line's last marker, such as `*`, `##` or `bq.`. It is empty if there is none.
    pub(super) marker: &'a str,
    /// The text has none of the markers of headings, lists, quotations and tables.
    pub(super) text: &'a str,
}

impl<'a> Line<'a> {
    pub(super) fn read(text: &'a str) -> Line<'a> {
        let mut line = Line { heading: None, marker: "", text };
        loop {
            line.text = line.text.trim_start_matches(|c: char| c.is_whitespace() || c == '|');
            if let [b'h' | b'H', level @ b'1'..=b'6', b'.', ..] = line.text.as_bytes() {
                line.heading = Some(usize::from(level - b'0'));
                line.text = &line.text["h1.".len()..];
            } else if let Some(rest) = TICKS.iter().find_map(|tick| line.text.strip_prefix(tick)) {
                line.text = rest;
            } else if let Some((marker, rest)) = line.text.split_once(char::is_whitespace)
                && is_marker(marker)
            {
                line.marker = marker;
                line.text = rest;
            } else {
                return line;
            }
        }
    }

    /// Returns the level that the line has if it was typed as one of Markdown's headings. `next` is
    /// the line below it, which may underline it.
    pub(super) fn typed_level(&self, next: &str) -> Option<usize> {
        let is_all = |text: &str, mark| !text.is_empty() && text.chars().all(|c| c == mark);
        if is_all(self.marker, '#') {
            return Some(self.marker.len());
        }
        let is_text = self.marker.is_empty() && self.text.contains(char::is_alphanumeric);
        let underline = ['=', '-'].into_iter().position(|mark| is_all(next.trim(), mark));
        underline.filter(|_| is_text).map(|at| at + 1)
    }

    /// Returns every issue that the line names, even one that is struck out.
    pub(super) fn all_names(&self) -> Vec<IssueName> {
        let words = self.text.split(|c: char| is_separator(c) || "{}<>\"“”".contains(c));
        let is_decoration = |c: char| DECORATIONS.contains(&c) || "-^~?!'".contains(c);
        let words = words.map(|word| word.trim_matches(is_decoration));
        let mut names: Vec<_> = words.filter_map(IssueName::parse).collect();
        // A smart link has its address twice.
        names.dedup();
        names
    }

    /// Returns the issues with which the line starts. A link counts by its address, whatever its
    /// text is.
    pub(super) fn leading_names(&self) -> Vec<IssueName> {
        let text = with_addresses_first(self.text);
        let words = text.split(is_separator).map(|word| word.trim_matches(DECORATIONS));
        let mut names: Vec<_> =
            words.filter(|word| !word.is_empty()).map_while(IssueName::parse).collect();
        names.dedup();
        names
    }
}

fn is_marker(word: &str) -> bool {
    let number = word.strip_suffix(['.', ')']).filter(|number| !number.is_empty());
    word == "bq."
        || word.chars().all(|c| "*#-+>".contains(c))
        || number.is_some_and(|number| number.chars().all(|c| c.is_ascii_digit()))
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || ",;()[]|".contains(character)
}

/// Rewrites `[text|address]`, `[text|address|smart-link]` and Markdown's `[text](address)` as the
/// address followed by the text.
fn with_addresses_first(line: &str) -> String {
    let mut parts = line.split('[');
    let mut rewritten = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (link, after) = part.split_once(']').unwrap_or(("", part));
        let mut fields = link.split('|');
        let text = fields.next().unwrap_or_default();
        let in_markdown = after.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let (address, after) = match fields.next() {
            Some(address) => (address, after),
            None => in_markdown.unwrap_or(("", after)),
        };
        rewritten.extend([" ", address, " ", text, " ", after]);
    }
    rewritten
}
