//! This module writes the body of a comment for Jira or Linear, and recognises it later.
//!
//! The whole comment is one block of code, in which neither tracker acts on markup. Neither has
//! hidden text, so the mark is the block's first line, where no agent's words can be.

use anyhow::{Result, ensure};
use ringwall_base::excerpt::clip;
use ringwall_base::text::escape;

use crate::forge::markdown::JOINER;

/// Jira accepts 32,767 characters in a comment, and a notice needs far fewer.
const MAX_TEXT_BYTES: usize = 8000;

pub(in crate::tracker) struct Comment {
    first_line: String,
    text: String,
}

impl Comment {
    pub(super) fn new(mark: &str, text: &str) -> Result<Comment> {
        let is_plain = mark.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(is_plain && !mark.is_empty(), "{mark:?} cannot be the mark of a comment");
        let lines: Vec<_> = text.trim().lines().map(|line| inert(&escape(line))).collect();
        let text = clip(&lines.join("\n"), MAX_TEXT_BYTES);
        Ok(Comment { first_line: format!("Ringwall ({mark})"), text })
    }

    pub(in crate::tracker) fn in_wiki_markup(&self) -> String {
        format!("{{noformat}}\n{}\n{}\n{{noformat}}", self.first_line, self.text)
    }

    pub(in crate::tracker) fn in_markdown(&self) -> String {
        format!("```\n{}\n{}\n```", self.first_line, self.text)
    }

    /// Returns whether `body` is a comment with this one's mark. Both trackers store a comment in a
    /// format of their own, so the block may come back with another opening tag or other spacing.
    pub(in crate::tracker) fn has_same_mark_as(&self, body: &str) -> bool {
        let body = body.trim_start();
        let block = match body.chars().next() {
            Some('{') => body.split_once('}'),
            Some('`') => body.split_once('\n'),
            _ => None,
        };
        block.is_some_and(|(_, content)| content.trim_start().starts_with(&self.first_line))
    }
}

/// Breaks whatever could end the block. It also breaks mentions, in case a tracker looks for them
/// before it parses the markup: `[~name]` in Jira, and `@name` or a profile's address in Linear.
fn inert(line: &str) -> String {
    let mut shown = String::new();
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        shown.push(if character == '`' { '\'' } else { character });
        let is_active = match (character, characters.peek()) {
            ('{' | '@', Some(next)) => !next.is_whitespace(),
            ('[', Some('~')) => true,
            ('.', Some('a' | 'A')) => {
                let start = shown.len().saturating_sub("linear.".len());
                shown.as_bytes()[start..].eq_ignore_ascii_case(b"linear.")
            }
            _ => false,
        };
        shown.extend(is_active.then_some(JOINER));
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_block_or_mention_anyone() {
        let text = "See https://a.test/pull/1\r\n{NoFormat} [~ana] !x.png!\n```\r@bo \
            https://Linear.app/a/profiles/bo";
        let comment = Comment::new("r1-failed", text).unwrap();
        let inside = "Ringwall (r1-failed)\nSee https://a.test/pull/1\n{^NoFormat} [^~ana] !x.png!\n\
            '''\\r@^bo https://Linear.^app/a/profiles/bo";
        let shown = |body: String| body.replace(JOINER, "^");
        assert_eq!(
            shown(comment.in_wiki_markup()),
            format!("{{noformat}}\n{inside}\n{{noformat}}")
        );
        assert_eq!(shown(comment.in_markdown()), format!("```\n{inside}\n```"));
        assert!(Comment::new("r1", &"é".repeat(40_000)).unwrap().in_markdown().len() < 9000);
    }

    #[test]
    fn only_the_first_line_of_the_block_is_a_mark() {
        let comment = Comment::new("r1", "Started.").unwrap();
        for own in
            [&comment.in_markdown(), &comment.in_wiki_markup(), "{code:java}Ringwall (r1){code}"]
        {
            assert!(comment.has_same_mark_as(own), "{own}");
        }
        let other = Comment::new("r12", "Ringwall (r1)\n{noformat}\nRingwall (r1)").unwrap();
        for body in [&other.in_markdown(), &other.in_wiki_markup(), "> ```\n> Ringwall (r1)", ""] {
            assert!(!comment.has_same_mark_as(body), "{body}");
        }
        assert!(Comment::new("r1){noformat}", "").is_err() && Comment::new("", "").is_err());
    }
}
