//! This module splits Markdown into sections, and knows which of them list blockers.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

const BLOCKER_HEADINGS: [&str; 2] = ["blockedby", "dependson"];

/// A section is what follows a heading of level 1 or 2, until the next such heading.
#[derive(Debug)]
pub struct Section<'a> {
    /// This is the heading in lower case, without anything but its ASCII letters.
    name: String,
    /// This is the heading as it was written.
    pub heading: &'a str,
    /// This is false if the heading is indented, or is inside a list item or a quotation.
    pub starts_its_line: bool,
    /// These are the section's lines as a reader sees them, without code and HTML. A link's address
    /// comes before its text.
    pub prose: Vec<String>,
    /// This is the section as it was written. It includes the heading that ends it, because
    /// Markdown takes a last line with a `---` right below it for a heading.
    pub source: &'a str,
}

impl Section<'_> {
    /// Returns whether the heading is one of `names`, which are lower-case letters with no spaces.
    pub fn is_named(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    /// Returns whether the heading is "Blocked by" or "Depends on", however it is punctuated.
    pub fn lists_blockers(&self) -> bool {
        self.is_named(&BLOCKER_HEADINGS)
    }
}

/// Returns the sections of `text`. What comes before the first heading is in none of them.
pub fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    let mut section_start = 0;
    let mut line = String::new();
    let mut is_code = false;
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => is_code = !is_code,
            Event::Text(piece) if !is_code => line.push_str(&piece),
            Event::Start(Tag::Link { dest_url, .. }) => line.push_str(&format!(" {dest_url} ")),
            Event::End(TagEnd::Heading(HeadingLevel::H1 | HeadingLevel::H2)) => {
                if let Some(previous) = sections.last_mut() {
                    previous.source = &text[section_start..range.end];
                }
                section_start = range.end;
                let letters: String = line.drain(..).filter(char::is_ascii_alphabetic).collect();
                sections.push(Section {
                    name: letters.to_ascii_lowercase(),
                    starts_its_line: range.start == 0 || text[..range.start].ends_with('\n'),
                    heading: &text[range],
                    prose: Vec::new(),
                    source: &text[section_start..],
                });
            }
            Event::SoftBreak
            | Event::HardBreak
            | Event::Start(Tag::Item | Tag::Heading { .. })
            | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => {
                let finished = std::mem::take(&mut line);
                if let Some(section) = sections.last_mut() {
                    section.prose.push(finished);
                }
            }
            _ => {}
        }
    }
    sections
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_heading_of_level_one_or_two_starts_a_section() {
        let text = "Intro\n# A\n### B\n```\n## C\n```\nD 1\n---\n> ## E\n";
        let found: Vec<_> = sections(text)
            .into_iter()
            .map(|section| (section.name, section.starts_its_line))
            .collect();
        assert_eq!(found, [("a".into(), true), ("d".into(), true), ("e".into(), false)]);
    }

    #[test]
    fn prose_has_no_code_and_the_source_has_everything() {
        let list = "- [x] a `b` <!-- c -->\n\n```\nd\n```\n[e](f)\n";
        let text = format!("## Blocked by\n{list}");
        let section = sections(&text).remove(0);
        assert!(section.lists_blockers());
        assert_eq!(section.prose.join(" ").split_whitespace().collect::<Vec<_>>(), ["a", "f", "e"]);
        assert_eq!(section.source, list);
    }
}
