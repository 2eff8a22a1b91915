//! This module escapes the text that a template prints, as HTML or as Markdown.

use minijinja::{AutoEscape, HtmlEscape, State, Value};
use ringwall_base::text::escape;

fn is_html(state: &State) -> bool {
    matches!(state.auto_escape(), AutoEscape::Html)
}

pub(super) fn as_text(state: &State, text: &str) -> String {
    let text = escape(text);
    if is_html(state) {
        return HtmlEscape(&text).to_string();
    }
    let is_markup = |character: char| "\\`*_[]<>|&~$#@".contains(character);
    text.chars()
        .flat_map(|character| is_markup(character).then_some('\\').into_iter().chain([character]))
        .collect()
}

/// Renders text as code. In Markdown that also keeps a name from becoming a link or a mention.
pub(super) fn code(state: &State, text: &str) -> Value {
    Value::from_safe_string(match is_html(state) {
        true => format!("<code>{}</code>", as_text(state, text)),
        false if text.trim().is_empty() => String::new(),
        // No escape works inside a code span, so the characters that would end the span or its
        // table cell are spelled out.
        false => format!("`{}`", escape(text).replace('`', "\\u{60}").replace('|', "\\u{7c}")),
    })
}

/// Renders text in which backticks mark code.
pub(super) fn prose(state: &State, text: &str) -> Value {
    let parts = text.split('`').enumerate().map(|(index, part)| match index % 2 {
        0 => as_text(state, part),
        _ => code(state, part).to_string(),
    });
    Value::from_safe_string(parts.collect())
}

/// Renders text and keeps its line ends.
pub(super) fn lines(state: &State, text: &str) -> Value {
    let lines = text.lines().map(|line| as_text(state, &line.replace('\t', "    ")));
    Value::from_safe_string(lines.collect::<Vec<_>>().join("\n"))
}
