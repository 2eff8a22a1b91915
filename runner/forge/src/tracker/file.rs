//! This module reads a Markdown file as an issue.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ringwall_base::error::Failure;

use super::{IssueKey, TrackedIssue, kind_of};

/// This limit is about 250,000 tokens, which is more than a model has room for.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path, top: &Path) -> Result<TrackedIssue> {
    let unreadable = || Failure::usage(format!("cannot read {} as UTF-8 text", path.display()));
    let (mut text, whole) = (String::new(), path.canonicalize().with_context(unreadable)?);
    let read =
        File::open(&whole).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    if read.with_context(unreadable)? as u64 > MAX_FILE_BYTES {
        bail!(Failure::usage(format!("{} is over {} MiB", path.display(), MAX_FILE_BYTES >> 20)));
    }
    if text.contains('\0') {
        bail!(unreadable());
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut front, mut title, mut start) = ("", None::<String>, 0);
    let events =
        Parser::new_ext(&text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter();
    for (event, range) in
        events.filter(|(event, _)| !matches!(event, Event::End(TagEnd::MetadataBlock(_))))
    {
        match (event, &mut title) {
            (Event::Start(Tag::MetadataBlock(_)), _) => {
                (front, start) = (&text[range.clone()], range.end)
            }
            _ if range.end <= start => {}
            (Event::Start(Tag::Heading { level: HeadingLevel::H1, .. }), None) => {
                title = Some(String::new())
            }
            (Event::Text(words) | Event::Code(words), Some(title)) => title.push_str(&words),
            (Event::End(TagEnd::Heading(_)), Some(_)) => {
                start = range.end;
                break;
            }
            (_, Some(_)) => {}
            (_, None) => break,
        }
    }
    if text[start..].trim().is_empty() && title.is_none() {
        bail!(Failure::usage(format!("{} is empty", path.display())));
    }
    let value = |keys: &'static [&str]| {
        let pairs = front.lines().filter_map(|line| line.split_once(':'));
        let own = pairs.filter(|(key, _)| keys.contains(&key.trim().to_lowercase().as_str()));
        own.map(|(_, value)| value.trim().trim_matches(['"', '\'']))
    };
    let stem = whole.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    // The source is committed with the unit, so it must not reveal folders outside the checkout.
    let source = whole.strip_prefix(top).ok().or(whole.file_name().map(Path::new)).unwrap_or(path);
    Ok(TrackedIssue {
        source: source.to_string_lossy().into_owned(),
        key: IssueKey::File(path.to_owned()),
        title: title.or(value(&["title"]).next().map(str::to_owned)).unwrap_or(stem),
        body: text[start..].to_owned(),
        kind: kind_of(value(&["kind", "type", "labels"]).flat_map(|it| it.split(','))),
        is_open: true,
        is_pull: false,
        is_confidential: false,
        blockers: Vec::new(),
        children: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringwall_work::unit::UnitKind;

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
        assert!(read(" \n").is_err() && read("#\0 \0a\0").is_err());
    }
}
