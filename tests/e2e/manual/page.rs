//! This module takes a page of the manual apart.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ringwall_lab::repository;

#[derive(Default)]
pub(super) struct Page {
    /// The path starts at the top of the repository.
    pub(super) path: PathBuf,
    pub(super) blocks: Vec<Block>,
    /// These are the pieces of code within the page's sentences.
    pub(super) spans: Vec<String>,
    pub(super) links: Vec<String>,
    pub(super) anchors: Vec<String>,
}

pub(super) struct Block {
    pub(super) language: String,
    pub(super) text: String,
}

/// A step is a line of an `sh` block. In a `console` block, it is a line after a `$`, with the
/// lines that it prints.
pub(super) struct Step<'a> {
    pub(super) line: &'a str,
    pub(super) prints: Vec<&'a str>,
}

impl Page {
    pub(super) fn all() -> Vec<Page> {
        let in_folder = |folder: &'static str| {
            let entries = fs::read_dir(repository().join(folder)).unwrap();
            entries.map(move |entry| Path::new(folder).join(entry.unwrap().file_name()))
        };
        let paths = ["", "compose", "docs"].into_iter().flat_map(in_folder);
        paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
            .map(Page::read)
            .collect()
    }

    pub(super) fn read(path: impl Into<PathBuf>) -> Page {
        let mut page = Page { path: path.into(), ..Page::default() };
        let source = fs::read_to_string(repository().join(&page.path)).unwrap();
        // This holds the text since the last heading or block began.
        let (mut text, mut language) = (String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(name) => name.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Text(piece) => text.push_str(&piece),
                Event::Code(piece) => {
                    text.push_str(&piece);
                    page.spans.push(piece.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push(Block { language: language.clone(), text: text.clone() });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                _ => {}
            }
        }
        page
    }

    pub(super) fn blocks_in(&self, language: &'static str) -> impl Iterator<Item = &str> {
        self.blocks
            .iter()
            .filter(move |block| block.language == language)
            .map(|block| block.text.as_str())
    }

    pub(super) fn steps(&self) -> Vec<Step<'_>> {
        let mut steps: Vec<Step> = Vec::new();
        for block in &self.blocks {
            for line in block.text.lines().filter(|line| !line.is_empty()) {
                match (block.language.as_str(), line.strip_prefix("$ ")) {
                    ("sh", _) => steps.push(Step { line, prints: Vec::new() }),
                    ("console", Some(line)) => steps.push(Step { line, prints: Vec::new() }),
                    ("console", None) => steps.last_mut().unwrap().prints.push(line),
                    _ => {}
                }
            }
        }
        steps
    }
}

/// Gives the anchor that forges give a heading.
fn anchor(heading: &str) -> String {
    let kept = heading
        .chars()
        .filter(|character| character.is_alphanumeric() || " -_".contains(*character));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}
