//! This module reads a Markdown file as an issue.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};
use ringwall_base::error::Failure;
use ringwall_work::markdown::FrontMatter;

use super::{IssueKey, TrackedIssue, kind_of};

/// This limit is about 250,000 tokens, which is more than a model has room for.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path, top: &Path) -> Result<TrackedIssue> {
    let unreadable = || Failure::usage(format!("cannot read {} as UTF-8 text", path.display()));
    let mut text = String::new();
    let real_path = path.canonicalize().with_context(unreadable)?;
    let read = File::open(&real_path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    if read.with_context(unreadable)? as u64 > MAX_FILE_BYTES {
        bail!(Failure::usage(format!("{} is over {} MiB", path.display(), MAX_FILE_BYTES >> 20)));
    }
    if text.contains('\0') {
        bail!(unreadable());
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (front, text) = split_front_matter(&text);
    let (title, body) = split_title(text);
    if body.trim().is_empty() && title.is_none() {
        bail!(Failure::usage(format!("{} is empty", path.display())));
    }
    let value = |keys: &'static [&str]| {
        let fields = front.iter().flat_map(FrontMatter::fields);
        fields.filter(|field| keys.iter().any(|key| field.has_key(key))).map(|field| field.line())
    };
    let stem = real_path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    // The source is committed with the unit, so it must not reveal folders outside the checkout.
    let source =
        real_path.strip_prefix(top).ok().or(real_path.file_name().map(Path::new)).unwrap_or(path);
    Ok(TrackedIssue {
        source: source.to_string_lossy().into_owned(),
        key: IssueKey::File(path.to_owned()),
        title: title.or(value(&["title"]).next().map(str::to_owned)).unwrap_or(stem),
        body: body.to_owned(),
        kind: kind_of(value(&["kind", "type", "labels"]).flat_map(|tags| tags.split(','))),
        is_open: true,
        is_pull: false,
        is_confidential: false,
        is_limited_to_project: false,
        blockers: Vec::new(),
        children: Vec::new(),
    })
}

/// Returns the front matter and the text after it. Of several blocks in a row, the last counts. A
/// block that opens like a horizontal rule is left in the text, so that none of the issue is lost.
fn split_front_matter(mut text: &str) -> (Option<FrontMatter<'_>>, &str) {
    let mut found = None;
    while let Some((front, body)) = FrontMatter::split(text)
        && !front.opens_like_a_rule()
    {
        found = Some(front);
        text = body;
    }
    (found, text)
}

/// Returns the heading of level 1 that `text` starts with, if any, and the text after it.
fn split_title(text: &str) -> (Option<String>, &str) {
    let mut events = Parser::new(text).into_offset_iter();
    let Some((Event::Start(Tag::Heading { level: HeadingLevel::H1, .. }), heading)) = events.next()
    else {
        return (None, text);
    };
    let mut title = String::new();
    for (event, _) in events {
        match event {
            Event::Text(piece) | Event::Code(piece) => title.push_str(&piece),
            Event::End(TagEnd::Heading(_)) => break,
            _ => {}
        }
    }
    (Some(title), &text[heading.end..])
}

#[cfg(test)]
mod tests {
    use ringwall_work::unit::UnitKind;

    use super::*;

    #[test]
    fn a_file_gives_its_title_kind_and_text_however_it_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        let read = |text: &str| {
            std::fs::write(folder.path().join("idea.md"), text).unwrap();
            let item = read(&folder.path().join("idea.md"), Path::new("/elsewhere"))?;
            assert_eq!(item.source, "idea.md");
            anyhow::Ok((item.title, item.kind, item.body.trim().to_owned()))
        };
        let whole = "---\nkind: bug\n---\n\n# Fix `ls`\n\nIt hangs.\n";
        for text in [whole.to_owned(), format!("\u{feff}{}", whole.replace('\n', "\r\n"))] {
            assert_eq!(read(&text).unwrap(), ("Fix ls".into(), UnitKind::Bug, "It hangs.".into()));
        }
        assert_eq!(
            read("Do it.\n# Why").unwrap(),
            ("idea".into(), UnitKind::Feature, "Do it.\n# Why".into())
        );
        let titled = "---\nTitle: 'Fix #12: ls'\nlabels: [ui, bug]\n...\nIt hangs.";
        assert_eq!(
            read(titled).unwrap(),
            ("Fix #12: ls".into(), UnitKind::Bug, "It hangs.".into())
        );
        for no_front_matter in
            ["---\n\nkind: bug\n\n---\nMore.", "---\nkind: bug", " ---\nkind: bug\n---"]
        {
            assert_eq!(
                read(no_front_matter).unwrap(),
                ("idea".into(), UnitKind::Feature, no_front_matter.trim().into())
            );
        }
        assert!(read(" \n").is_err() && read("#\0 \0a\0").is_err());
    }
}
