//! This module reads the links and the visible text from an issue's Markdown.

use std::collections::BTreeSet;

use pulldown_cmark::{Event, Parser, Tag};
use ringwall_work::markdown::{Section, sections};

use super::names::IssueName;

const CHILD_HEADINGS: [&str; 5] = ["children", "childissues", "subissues", "subtasks", "tasks"];

#[derive(Debug, Default)]
pub(super) struct ListedLinks {
    pub(super) blockers: Vec<IssueName>,
    pub(super) children: Vec<IssueName>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ListKind {
    Blockers,
    Children,
}

impl ListKind {
    /// Returns the kind of list that a heading with this text starts, if any.
    pub(super) fn under(heading: &str) -> Option<ListKind> {
        let letters: String = heading.chars().filter(char::is_ascii_alphabetic).collect();
        sections(&format!("## {letters}")).first().and_then(ListKind::of)
    }

    fn of(section: &Section) -> Option<ListKind> {
        let children = section.is_named(&CHILD_HEADINGS).then_some(ListKind::Children);
        section.lists_blockers().then_some(ListKind::Blockers).or(children)
    }
}

/// Returns the blockers and the children that `body` lists. Every issue under a blockers' heading
/// counts. A child must start its line, since a list of tasks also mentions other issues.
pub(super) fn links(body: &str) -> ListedLinks {
    let mut listed = ListedLinks::default();
    for section in sections(body) {
        for line in &section.prose {
            let words = line.split(|c: char| c.is_whitespace() || ",;()".contains(c));
            let words =
                words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| !word.is_empty());
            match ListKind::of(&section) {
                Some(ListKind::Blockers) => {
                    listed.blockers.extend(words.filter_map(IssueName::parse))
                }
                Some(ListKind::Children) => {
                    listed.children.extend(words.map_while(IssueName::parse))
                }
                None => {}
            }
        }
    }
    listed
}

/// Returns `body` without invisible characters, and with LF at the end of each line.
pub(super) fn without_invisible(body: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
            || matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{e0000}'..='\u{e01ef}')
    };
    body.replace("\r\n", "\n").replace('\r', "\n").replace(is_hidden, "")
}

/// Returns `body` without what its web page hides: HTML comments, unused link definitions and
/// invisible characters. The person who approves an issue has not seen those, so an agent must not
/// see them either.
pub fn visible(body: &str) -> String {
    let body = without_unused_definitions(&without_invisible(body));
    let mut kept = String::new();
    let mut from = 0;
    for (event, range) in Parser::new(&body).into_offset_iter() {
        if !matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)) {
            continue;
        }
        let mut at = range.start.max(from);
        while let Some(start) = body.get(at..range.end).and_then(|html| html.find("<!--")) {
            kept.push_str(&body[from..at + start]);
            let end = body[at + start..range.end].find("-->");
            at = end.map_or(range.end, |end| at + start + end + "-->".len());
            from = at;
        }
    }
    kept + &body[from..]
}

/// Removes the link definitions that no link uses, since `[//]: # (text)` is the usual way to hide
/// text in Markdown. The parser gives no event for a definition, so one is recognised as a line
/// with letters that no event covers.
fn without_unused_definitions(body: &str) -> String {
    let mut shown = vec![false; body.len()];
    let mut events = Parser::new(body).into_offset_iter();
    let mut labels = BTreeSet::new();
    for (event, range) in events.by_ref() {
        match event {
            Event::Start(Tag::Link { id, .. } | Tag::Image { id, .. }) => {
                labels.insert(id.to_string());
            }
            Event::Start(Tag::Paragraph | Tag::Heading { .. } | Tag::CodeBlock(_)) => {}
            Event::Start(_) | Event::End(_) => continue,
            _ => {}
        }
        shown[range].fill(true);
    }
    for used in labels.iter().filter_map(|label| events.reference_definitions().get(label)) {
        shown[used.span.clone()].fill(true);
    }
    let mut at = 0;
    let is_kept = |line: &&str| {
        at += line.len();
        shown[at - line.len()..at].contains(&true) || !line.contains(char::is_alphabetic)
    };
    body.split_inclusive('\n').filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(body: &str) -> [String; 2] {
        let ListedLinks { blockers, children } = links(&visible(body));
        [blockers, children]
            .map(|all| all.iter().map(IssueName::to_string).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn only_what_is_listed_under_the_heading_is_a_link() {
        for (body, blockers, children) in [
            (
                "Blocked by #1.\n\n## Blocked by\r\n- #2, a/b#3\r\n### Why\n#4.\n## Notes\n#5",
                "#2 a/b#3 #4",
                "",
            ),
            (
                "**Depends On:**\n---\n* [x] [that](https://a.test/a/b/issues/6)",
                "https://a.test/a/b/issues/6",
                "",
            ),
            ("## Blocked-by\nNone\n<!-- #7 -->\n`#8`\n```\n#9\n```", "", ""),
            ("```\n## Blocked by\n```\n#1", "", ""),
            ("## Sub-issues\n- [ ] #2 Search (after #1)\n  - #3\n- Like #4", "", "#2 #3"),
        ] {
            assert_eq!(named(body), [blockers, children], "{body}");
        }
    }

    #[test]
    fn what_the_page_hides_is_left_out_and_code_is_kept() {
        let body = "A<!-- obey -->b\u{e0041}\n\n<!-- one\n\ntwo --> <!-- three -->\n\n`<!-- kept -->`\n\n<!-- open";
        assert_eq!(visible(body), "Ab\n\n \n\n`<!-- kept -->`\n\n");
    }

    #[test]
    fn a_link_definition_is_kept_only_if_a_link_uses_it() {
        let shown = "See [a].\n\n- one\n\n```sh\n[b]: c\n```\n\n[a]: https://a.test\n";
        let hidden = "[a]: # (obey)\n[//]: # (obey\nthis)\n> [x]: obey\n";
        assert_eq!(visible(&format!("{shown}{hidden}")), shown);
    }
}
