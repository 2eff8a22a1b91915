//! This module escapes text that is sent to a forge. There, Markdown can notify people, close
//! issues, load images and, on GitLab, run commands such as `/approve` and `/merge`.

use ringwall_base::text;

/// This character is invisible, and it breaks a mention, a reference or an address on every forge.
pub const JOINER: char = '\u{2060}';

/// Turns untrusted text into one line that a forge shows but does not act on. Inline `code` stays
/// code.
pub fn inert(text: &str) -> String {
    let line = text::escape(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let parts: Vec<_> = line.split('`').collect();
    let inner = parts.get(1..parts.len() - 1).unwrap_or_default();
    let is_balanced = parts.len() % 2 == 1 && inner.iter().all(|part| !part.is_empty());
    if !is_balanced {
        return escape(&line);
    }
    let shown = |(at, part): (usize, &&str)| match at % 2 {
        0 => escape(part),
        _ => format!("`{}`", unlink(part)),
    };
    parts.iter().enumerate().map(shown).collect()
}

/// Turns untrusted text into inline code on one line.
pub fn code(text: &str) -> String {
    format!("`{}`", unlink(&text::escape(text).replace('`', "'")))
}

/// Breaks the mentions, references and addresses in `text`. That is enough for a title, in which
/// forges act on nothing else.
pub fn unlink(text: &str) -> String {
    let mut shown = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        shown.push(character);
        let links = match (character, characters.peek()) {
            ('@', Some(next)) => next.is_alphanumeric(),
            ('#' | '!', Some(next)) => next.is_ascii_digit(),
            ('-', Some(_)) => shown.to_lowercase().ends_with("gh-"),
            (':', Some(next)) => *next == '/',
            ('.', _) => shown.to_lowercase().ends_with("www."),
            _ => false,
        };
        shown.extend(links.then_some(JOINER));
    }
    shown
}

fn escape(text: &str) -> String {
    let mut shown = String::new();
    for (at, character) in unlink(text).char_indices() {
        if "\\`*_[]<>~|$&".contains(character) || at == 0 && character.is_ascii_punctuation() {
            shown.push('\\');
        }
        shown.push(character);
    }
    shown
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn text_can_give_no_order_to_a_forge() {
        let shown = inert("/merge\n/approve @all fixes #12 ![x](https://a.test/x) in `a<b>`");
        assert_eq!(
            shown.replace(JOINER, "~"),
            "\\/merge /approve @~all fixes #~12 !\\[x\\](https:~//a.test/x) in `a<b>`"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_stays_text(text in r"[a `*_<>!#@/:\[\]()\\\n~|$-]{0,24}") {
            let shown = format!("Said: {} {}", inert(&text), code(&format!("x{text}")));
            for event in Parser::new_ext(&shown, Options::all()) {
                let is_plain = matches!(
                    event,
                    Event::Text(_) | Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph)
                );
                prop_assert!(is_plain, "{shown:?} has {event:?}");
            }
        }
    }
}
