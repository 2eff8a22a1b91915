//! This module reads front matter: the `key: value` lines between two lines of `---` at the start
//! of a file.
//!
//! The lines are not parsed as YAML, because people write values there that YAML would refuse, such
//! as `description: Use when: asked`. A line is only interpreted when its key is asked for.

use std::ops::Range;

use super::{Line, lines};

/// This is the front matter of one file.
#[derive(Clone, Debug)]
pub struct FrontMatter<'a> {
    lines: Vec<Line<'a>>,
    body: Option<&'a str>,
    is_indented: bool,
}

/// A field is one `key: value` line. Each of its methods reads the value in one of the forms in
/// which people write values.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    key: &'a str,
    /// This is the rest of the line after the first colon.
    value: Line<'a>,
    indent: usize,
    following: &'a [Line<'a>],
}

impl<'a> FrontMatter<'a> {
    /// Finds the front matter, if `text` starts with `---`. Byte-order marks and white space may
    /// come first. It ends at the first `---` or `...` that is not indented, or else with the text.
    pub fn find(text: &'a str) -> Option<FrontMatter<'a>> {
        let bare = |line: &Line<'a>| line.text.trim_start_matches('\u{feff}').trim();
        let mut rest = lines(text).skip_while(|line| bare(line).is_empty());
        let opening = rest.next().filter(|first| bare(first) == "---")?;
        let is_indented = opening.indent() > 0;
        let mut lines = Vec::new();
        while let Some(line) = rest.next() {
            if matches!(line.text.trim_end(), "---" | "...") {
                let body = rest.next().map_or("", |first| &text[first.start..]);
                return Some(FrontMatter { lines, body: Some(body), is_indented });
            }
            lines.push(line);
        }
        Some(FrontMatter { lines, body: None, is_indented })
    }

    /// Returns the front matter and the text after it, if `text` has front matter that is closed.
    pub fn split(text: &'a str) -> Option<(FrontMatter<'a>, &'a str)> {
        let front = FrontMatter::find(text)?;
        front.body.map(|body| (front, body))
    }

    /// Returns the text after the front matter, or `None` if the closing line is missing.
    pub fn body(&self) -> Option<&'a str> {
        self.body
    }

    /// Returns whether the opening `---` is indented or has nothing right below it. Markdown shows
    /// such a line as a horizontal rule.
    pub fn opens_like_a_rule(&self) -> bool {
        self.is_indented || self.lines.first().is_none_or(Line::is_blank)
    }

    /// Returns the lines between the opening line and the closing one.
    pub fn lines(&self) -> &[Line<'a>] {
        &self.lines
    }

    /// Returns every field in order, including those that are nested under another key.
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.lines.iter().enumerate().filter_map(|(index, line)| {
            let (key, value) = line.text.split_once(':')?;
            Some(Field {
                key: key.trim_matches(is_padding),
                value: Line { start: line.start + key.len() + 1, text: value },
                indent: line.indent(),
                following: &self.lines[index + 1..],
            })
        })
    }

    /// Returns the fields with this key that are not nested under another key.
    pub fn top_level(&self, key: &str) -> impl Iterator<Item = Field<'_>> {
        let margin = self.fields().map(|field| field.indent).min();
        self.fields().filter(move |field| Some(field.indent) == margin && field.has_key(key))
    }
}

impl<'a> Field<'a> {
    /// Returns whether the field has `key`, which is given in lower case with underscores. The file
    /// may write it in any case, in quotes, or with hyphens.
    pub fn has_key(&self, key: &str) -> bool {
        self.key.replace('-', "_").eq_ignore_ascii_case(key)
    }

    /// Returns where in the file a short value such as a status is. The range leaves out quotes and
    /// any comment, so replacing it keeps both.
    pub fn token_range(&self) -> Range<usize> {
        let rest = self.value.text.trim_start_matches(is_padding);
        let comment = [" #", "\t#"].iter().filter_map(|mark| rest.find(mark)).min();
        let token = rest[..comment.unwrap_or(rest.len())].trim_end_matches(is_padding);
        let start = self.value.start + self.value.text.len() - rest.len();
        start..start + token.len()
    }

    /// Returns a value that is one line of prose, without its quotes. A `#` starts no comment here,
    /// since a title may well be `Fix #12`.
    pub fn line(&self) -> &'a str {
        unquoted(self.value.text.trim())
    }

    /// Returns a value that is prose and may go on over indented lines, as it does after YAML's `>`
    /// or `|`. The lines are joined into one.
    pub fn paragraph(&self) -> String {
        let first = self.value.text.trim_matches([' ', '>', '|', '-']);
        let continues = |line: &&Line| line.text.starts_with(' ') && line.indent() > self.indent;
        let rest = self.following.iter().take_while(continues).map(|line| line.text);
        let words: Vec<_> =
            [first].into_iter().chain(rest).flat_map(str::split_whitespace).collect();
        unquoted(&words.join(" ")).to_owned()
    }

    /// Returns the lines of a value that is a list: the rest of this line, and every line before
    /// the next key.
    pub fn list_lines(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let has_no_key = |line: &&str| line.find(':').is_none_or(|colon| colon == 0);
        let rest = self.following.iter().map(|line| line.text).take_while(has_no_key);
        [self.value.text].into_iter().chain(rest)
    }
}

/// Returns whether `character` may surround a key or a short value. Editors for prose turn straight
/// quotes into curly ones.
fn is_padding(character: char) -> bool {
    character.is_whitespace() || "\"'“”‘’".contains(character)
}

fn unquoted(text: &str) -> &str {
    text.trim_matches(['"', '\''])
}

#[cfg(test)]
mod tests;
