//! This module takes the code and the macros out of Jira's wiki markup, and leaves its lines.

use std::mem::take;

/// The content of these macros is code.
const CODE_MACROS: [&str; 2] = ["code", "noformat"];
/// These macros put a frame around whole lines.
const BLOCK_MACROS: [&str; 6] = ["quote", "info", "note", "tip", "warning", "expand"];
/// These macros sit within a line. Jira's editor writes `{*}` and `{_}` for bold and italic text.
const INLINE_MACROS: [&str; 4] = ["color", "anchor", "*", "_"];

pub(super) enum Piece {
    Line(String),
    /// A panel starts or ends here. The title is empty if the tag has none.
    Panel {
        title: String,
    },
}

/// Splits `text`, whose lines end in LF, into pieces. A tag that opens code and is never closed
/// hides nothing.
pub(super) fn pieces(text: &str) -> Vec<Piece> {
    let lower = text.to_ascii_lowercase();
    let mut code_ends = CODE_MACROS.map(|name| (name, Search::new(&lower, format!("{{{name}}}"))));
    let mut monospace_end = Search::new(text, "}}".into());
    let mut line_end = Search::new(text, "\n".into());
    let mut pieces = Vec::new();
    let mut line = String::new();
    let mut at = 0;
    while let Some(character) = text[at..].chars().next() {
        let rest = &lower[at..];
        if character == '\n' || rest.starts_with(r"\\") {
            pieces.push(Piece::Line(take(&mut line)));
            at += if character == '\n' { 1 } else { 2 };
        } else if let [b'\\', escaped, ..] = rest.as_bytes()
            && escaped.is_ascii_punctuation()
        {
            line.push(char::from(*escaped));
            at += 2;
        } else if rest.starts_with("{{")
            && let Some(end) = monospace_end.end_after(at)
            && line_end.end_after(at).is_none_or(|line_end| end < line_end)
        {
            line.push(' ');
            at = end;
        } else if let Some(tag) = Tag::starting(rest) {
            at += tag.length;
            if let Some((_, search)) = code_ends.iter_mut().find(|(name, _)| *name == tag.name) {
                at = search.end_after(at).unwrap_or(at);
            }
            if INLINE_MACROS.contains(&tag.name) {
                line.push(' ');
            } else {
                pieces.push(Piece::Line(take(&mut line)));
            }
            if tag.name == "panel" {
                pieces.push(Piece::Panel { title: tag.title().to_owned() });
            }
        } else {
            line.push(character);
            at += character.len_utf8();
        }
    }
    pieces.push(Piece::Line(line));
    pieces
}

/// A tag opens or closes a macro, and has the form `{name}` or `{name:parameters}`.
struct Tag<'a> {
    name: &'a str,
    parameters: &'a str,
    length: usize,
}

impl<'a> Tag<'a> {
    /// Reads the tag of a known macro at the start of `text`, which is in lower case.
    fn starting(text: &'a str) -> Option<Tag<'a>> {
        let rest = text.strip_prefix('{')?;
        let end = rest.find(['{', '}', '\n']).filter(|end| rest[*end..].starts_with('}'))?;
        let (name, parameters) = rest[..end].split_once(':').unwrap_or((&rest[..end], ""));
        let known = [&CODE_MACROS[..], &BLOCK_MACROS, &INLINE_MACROS, &["panel"]];
        let is_known = known.iter().any(|names| names.contains(&name));
        is_known.then_some(Tag { name, parameters, length: end + "{}".len() })
    }

    fn title(&self) -> &'a str {
        let mut parameters = self.parameters.split('|');
        parameters.find_map(|parameter| parameter.trim().strip_prefix("title=")).unwrap_or_default()
    }
}

/// A search remembers its last result. So a text with many tags that are never closed is read once,
/// and not once for each tag.
struct Search<'a> {
    text: &'a str,
    wanted: String,
    start: Option<usize>,
}

impl<'a> Search<'a> {
    fn new(text: &'a str, wanted: String) -> Search<'a> {
        Search { text, start: text.find(&wanted), wanted }
    }

    /// Returns the end of the first match at `from` or later. `from` must never go back.
    fn end_after(&mut self, from: usize) -> Option<usize> {
        if self.start.is_some_and(|start| start < from) {
            self.start = self.text[from..].find(&self.wanted).map(|start| from + start);
        }
        self.start.map(|start| start + self.wanted.len())
    }
}
