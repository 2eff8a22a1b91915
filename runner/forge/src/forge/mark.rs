//! A mark is the hidden last line of each text that Ringwall posts.
//!
//! With a personal token, Ringwall and the token's owner post under one name. So a mark has a key,
//! which says what the post is for, and a seal, which fits only that text on that pull request. The
//! seal is no secret, because whoever can post under that name can also merge.

use ring::digest::{SHA256, digest};
use ringwall_base::excerpt::clip;

/// GitHub accepts 65,536 characters in one body, which is the lowest limit of the three forges.
const MAX_BODY_BYTES: usize = 60_000;

const START: &str = "<!-- ringwall:";
const END: &str = " -->";
const SEAL_BYTES: usize = 16;

/// Release 0.1.0 began and ended each review with these phrases. Its other posts were single lines
/// that began with one of [`UNSEALED_LINES`].
const UNSEALED_REVIEW: (&str, &str) = ("### Ringwall's review of ", "and never an approval.");
const UNSEALED_LINES: [&str; 6] = [
    "**Blocking",
    "**Advice",
    "**Outside the",
    "Addressed in ",
    "Declined.",
    "No change was made.",
];

/// This is a text that ends in a mark, whoever wrote it.
pub(super) struct Marked<'a> {
    text: &'a str,
    pub(super) key: &'a str,
    /// The seal is absent from a pull request's description, and from every post of release 0.1.0.
    seal: Option<&'a str>,
}

impl<'a> Marked<'a> {
    /// Reads the mark of `body`. A mark counts only if it is the whole last line, so one in a block
    /// quotation does not.
    pub(super) fn read(body: &'a str) -> Option<Marked<'a>> {
        let body = body.trim_end();
        let (text, last) = body.rsplit_once('\n').unwrap_or(("", body));
        let mut fields = last.strip_prefix(START)?.strip_suffix(END)?.splitn(2, ' ');
        Some(Marked { text, key: fields.next()?, seal: fields.next() })
    }

    /// Returns whether this is exactly the text that Ringwall wrote for this pull request.
    pub(super) fn is_sealed_for(&self, pull: u64) -> bool {
        self.seal == Some(&seal(pull, self.key, self.text))
    }

    pub(super) fn has_form_of_first_release(&self) -> bool {
        let (text, (start, end)) = (self.text.trim(), UNSEALED_REVIEW);
        let is_review = text.starts_with(start) && text.ends_with(end);
        let is_line =
            text.lines().count() == 1 && UNSEALED_LINES.iter().any(|start| text.starts_with(start));
        self.seal.is_none() && (is_review || is_line)
    }
}

pub(super) fn key_of(body: &str) -> Option<&str> {
    Marked::read(body).map(|marked| marked.key)
}

pub fn without_mark(body: &str) -> &str {
    Marked::read(body).map_or(body, |marked| marked.text)
}

/// Returns `body` with a mark that has no seal.
pub(super) fn marked(body: &str, key: &str) -> String {
    format!("{}\n\n{START}{key}{END}", clipped(body))
}

/// Returns `body` with a sealed mark, as a comment or a review for this pull request.
pub(super) fn sealed(body: &str, key: &str, pull: u64) -> String {
    marked(body, &format!("{key} {}", seal(pull, key, &clipped(body))))
}

fn clipped(body: &str) -> String {
    clip(body.trim_end(), MAX_BODY_BYTES)
}

/// Computes a seal. White space is normalised first, since forges trim it and change line endings.
fn seal(pull: u64, key: &str, text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let hash = digest(&SHA256, format!("{pull} {key} {text}").as_bytes());
    hex::encode(&hash.as_ref()[..SEAL_BYTES])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::markdown::inert;

    #[test]
    fn a_quoted_mark_is_not_a_mark() {
        for own in [marked("Hello", "review-1"), sealed("Hello", "review-1", 7)] {
            assert_eq!(key_of(&own.replace('\n', "\r\n")), Some("review-1"));
            assert_eq!(without_mark(&own).trim(), "Hello");
            assert_eq!(key_of(&own.replace('\n', "\n> ")), None);
            assert_eq!(key_of(&format!("{own}\n\nMy answer")), None);
            assert_eq!(key_of(&inert(&own)), None);
        }
        assert_eq!(key_of(&inert("<!-- ringwall:x -->")), None);
    }

    #[test]
    fn a_seal_fits_only_its_words_its_key_and_its_pull_request() {
        let fits = |body: &str, pull| Marked::read(body).unwrap().is_sealed_for(pull);
        let own = sealed(" One\ntwo ", "key", 7);
        assert!(fits(&own, 7) && fits(own.replace('\n', "\r\n").trim(), 7));
        assert!(fits(&sealed(&"é".repeat(MAX_BODY_BYTES), "key", 7), 7));
        assert!(!fits(&own, 8) && !fits(&own.replace("key", "other"), 7));
        assert!(!fits(&format!("No! {own}"), 7) && !fits(&marked("One two", "key"), 7));
    }
}
