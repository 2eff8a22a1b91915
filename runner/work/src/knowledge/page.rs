//! This module reads and edits one Markdown file of knowledge, which has an entry under each `##`
//! heading.

use std::ops::Range;

use anyhow::{Result, bail};
use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use ringwall_base::error::Failure;

#[derive(Debug, PartialEq)]
pub(super) struct PagePart {
    /// The title is empty for the text before the first heading.
    pub(super) title: String,
    pub(super) text: String,
    span: Range<usize>,
}

pub(super) fn parts(page: &str) -> Vec<PagePart> {
    // Each replacement keeps the length, so an offset in `plain` is the same offset in `page`.
    let plain = page.replace('\u{feff}', "\n\n\n").replace("\r\n", " \n").replace('\r', "\n");
    let plain = plain.replace("#\u{a0}", "#  ");
    let mut starts = Vec::new();
    let mut intro = 0;
    for (event, range) in Parser::new(&plain).into_offset_iter() {
        let before = plain[..range.start].trim_end_matches(' ');
        // Markdown also makes a heading of text that has `---` right below it, but people mean that
        // line as a separator.
        let is_own_line = plain[range.clone()].starts_with('#')
            && before.bytes().last().is_none_or(|byte| byte == b'\n');
        match event {
            Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }) if is_own_line => {
                starts.push(range.start)
            }
            Event::Start(Tag::Heading { level: HeadingLevel::H1, .. })
                if before.trim().is_empty() =>
            {
                intro = range.end
            }
            _ => {}
        }
    }
    let ends = starts.iter().copied().chain([plain.len()]);
    let spans = [intro].into_iter().chain(starts.iter().copied()).zip(ends);
    let part = |(at, (start, end)): (usize, (usize, usize))| {
        let mut lines = plain[start..end].lines().map(str::trim_end);
        let title = if at > 0 { lines.next().unwrap_or_default() } else { "" };
        let title = title.trim_start_matches('#').trim_end_matches(" ##").trim().to_owned();
        let text = lines.collect::<Vec<_>>().join("\n");
        let text = text.trim_end().trim_end_matches("\n---").trim();
        PagePart { title, text: if text == "---" { "" } else { text }.to_owned(), span: start..end }
    };
    let all = spans.enumerate().map(part);
    all.filter(|part| !(part.title.is_empty() && part.text.is_empty())).collect()
}

/// Returns `page` with one more entry at its end, and the rest unchanged.
pub(super) fn with_entry(page: &str, title: &str, text: &str) -> Result<String> {
    let end = if page.contains("\r\n") { "\r\n" } else { "\n" };
    let entry = format!("## {title}\n\n{text}");
    let entry: String = entry.trim_end().lines().map(|line| line.to_owned() + end).collect();
    // A trial heading after the entry shows whether the entry leaves a code fence open.
    let grown = format!("{}{end}{end}{entry}", page.trim_end());
    if title.is_empty() || parts(&format!("{grown}\n## Next")).len() != parts(page).len() + 2 {
        bail!(
            Failure::usage("that would not be read as one entry")
                .hint("give a title, use ### for headings in the text, and close each code fence")
        );
    }
    Ok(grown)
}

pub(super) fn without_entry(page: &str, part: &PagePart) -> String {
    [&page[..part.span.start], &page[part.span.end..]].concat()
}

/// Returns the value on a line such as `**Agent**: dev`, with or without the Markdown around its
/// name.
pub(super) fn field<'a>(text: &'a str, names: &[&str]) -> Option<&'a str> {
    text.lines().filter_map(|line| line.split_once(':')).find_map(|(name, value)| {
        let name = name.replace('\u{a0}', " ").trim_matches(['*', '-', ' ']).to_lowercase();
        names.contains(&&*name).then(|| value.trim_matches(['*', ' ', '\u{a0}']))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "# Rules\n\nBe brief.\n\n---\n\n## C# first\n**Agent**: dev\n---\n\n## Fences\n\n```md\n## Not one\n```\n\n> ## Nor this\n";

    fn read(page: &str) -> Vec<[String; 2]> {
        parts(page).into_iter().map(|part| [part.title, part.text]).collect()
    }

    #[test]
    fn only_a_heading_starts_an_entry_however_the_file_was_saved() {
        let wanted = [
            ["", "Be brief."],
            ["C# first", "**Agent**: dev"],
            ["Fences", "```md\n## Not one\n```\n\n> ## Nor this"],
        ];
        let windows = format!("\u{feff}{}", PAGE.replace('\n', "\r\n"));
        for page in [
            PAGE,
            &windows,
            &PAGE.replace('\n', "\r"),
            PAGE.trim_end(),
            &PAGE.replace("## C", "##\u{a0}C"),
        ] {
            assert_eq!(read(page), wanted);
        }
        assert_eq!(field("- **Agent:** dev", &["agent"]), Some("dev"));
    }

    #[test]
    fn adding_and_removing_an_entry_leave_the_rest_as_it_was() {
        let page = format!("\u{feff}{}", PAGE.replace('\n', "\r\n"));
        let grown = with_entry(&page, "New", "One\ntwo").unwrap();
        assert!(grown.ends_with("## New\r\n\r\nOne\r\ntwo\r\n"));
        assert_eq!(without_entry(&grown, &parts(&grown)[3]).trim_end(), page.trim_end());
        assert_eq!(read(&without_entry(&page, &parts(&page)[1])).len(), 2);
        assert!(
            with_entry(PAGE, "New", "a\n## Second").is_err()
                && with_entry(PAGE, "New", "```").is_err()
        );
    }
}
