//! This module reads and edits the knowledge in a project's files.
//!
//! ```text
//! project-conventions.md   rules for every role      committed
//! agents/ROLE.md           rules for one role        committed
//! common-failures.md       notes                     git-ignored
//! success-patterns.md      notes                     git-ignored
//! ```

use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::{Timestamp, civil};
use ringwall_base::checkout;
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;

use super::page::{self, PagePart};
use super::{Knowledge, KnowledgeEntry, KnowledgeKind, RECENT, role_named};

/// A project keeps its knowledge in these folders. Ringwall writes to the first, and also reads
/// Reygent's.
pub const FOLDERS: [&str; 2] = [".ringwall/knowledge", ".reygent/knowledge"];

const CONVENTIONS: &str = "project-conventions.md";
const FAILURES: &str = "common-failures.md";
const PATTERNS: &str = "success-patterns.md";

/// Reygent's file format sets this limit.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// No more notes than this are read from one file. No budget holds more, and each note is screened
/// for every prompt.
const MAX_NOTES: usize = 200;

impl Knowledge {
    /// Adds the knowledge rules that `tree` holds.
    pub fn read_rules(&mut self, tree: &FileTree) -> Result<()> {
        self.read(tree, |kind| kind == KnowledgeKind::Rule)
    }

    /// Adds the notes that `tree` holds.
    pub fn read_notes(&mut self, tree: &FileTree) -> Result<()> {
        self.read(tree, |kind| kind != KnowledgeKind::Rule)
    }

    fn read(&mut self, tree: &FileTree, is_wanted: impl Fn(KnowledgeKind) -> bool) -> Result<()> {
        for folder in FOLDERS {
            for item in tree.list(folder)? {
                let Some((kind, role)) = kind_of(&item.path[folder.len()..]) else {
                    let fault = || format!("{} is a link, and is not followed", item.path);
                    self.faults.extend((!item.is_file).then(fault));
                    continue;
                };
                if !is_wanted(kind) {
                    continue;
                }
                match tree.text(&item, MAX_FILE_BYTES) {
                    Ok(text) => self.entries.extend(entries(&item.path, kind, role, &text)),
                    Err(error) => self.faults.push(format!("{error:#}, so it is left out")),
                }
            }
        }
        Ok(())
    }
}

/// Writes an entry into the checkout, and returns the path of its file.
pub fn add(
    root: &Path,
    kind: KnowledgeKind,
    roles: &[String],
    title: &str,
    text: &str,
) -> Result<String> {
    let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
    let (name, heading) = match (kind, roles) {
        (KnowledgeKind::Rule, []) => (CONVENTIONS.to_owned(), "Project conventions".to_owned()),
        (KnowledgeKind::Rule, [role, ..]) => {
            (format!("agents/{role}.md"), format!("Rules for the {role}"))
        }
        (KnowledgeKind::Pattern, _) => (PATTERNS.to_owned(), "Success patterns".to_owned()),
        (KnowledgeKind::Failure | KnowledgeKind::Finding, _) => {
            (FAILURES.to_owned(), "Common failures".to_owned())
        }
    };
    let text = match (kind, roles) {
        (KnowledgeKind::Rule, _) | (_, []) => text.to_owned(),
        _ => format!("**Agent**: {}\n\n{text}", roles.join(", ")),
    };
    let path = format!("{}/{name}", FOLDERS[0]);
    if kind != KnowledgeKind::Rule {
        change(root, &format!("{}/.gitignore", FOLDERS[0]), |old| {
            Ok(old.unwrap_or(format!("{FAILURES}\n{PATTERNS}\n")))
        })?;
    }
    change(root, &path, |old| {
        let old = old.filter(|text| !text.trim().is_empty()).unwrap_or(format!("# {heading}"));
        if page::parts(&old).iter().any(|part| part.title == title && part.text == text.trim()) {
            return Ok(old);
        }
        page::with_entry(&old, &title, &text)
    })?;
    Ok(path)
}

/// Removes an entry from its file in the checkout.
pub fn remove(root: &Path, entry: &KnowledgeEntry, path: &str) -> Result<()> {
    change(root, path, |old| {
        let old = old.unwrap_or_default();
        let role = entry.roles.first().cloned();
        let is_wanted =
            |part: &PagePart| entry_of(path, entry.kind, role.clone(), part).id == entry.id;
        let part = page::parts(&old).into_iter().find(is_wanted).with_context(|| {
            Failure::usage(format!("{path} here no longer has it"))
                .hint("commit that file on the default branch")
        })?;
        Ok(page::without_entry(&old, &part))
    })
}

fn change(
    root: &Path,
    path: &str,
    new: impl FnOnce(Option<String>) -> Result<String>,
) -> Result<()> {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    let folder = checkout::make_folder_below(root, folder)?;
    let lock = std::fs::File::open(&folder)?;
    lock.lock()?;
    let tree = FileTree::Folder(root.to_owned());
    let old = tree.list(path)?.pop().map(|file| tree.text(&file, MAX_FILE_BYTES)).transpose()?;
    let text = new(old)?;
    if text.len() as u64 > MAX_FILE_BYTES {
        bail!(
            Failure::usage(format!("{path} would be larger than 1 MiB"))
                .hint("remove some entries")
        );
    }
    checkout::write(&folder, name, &text)
}

/// Returns the kind of entries that a file holds and the role that they are for, given the file's
/// path in the knowledge folder.
fn kind_of(path: &str) -> Option<(KnowledgeKind, Option<String>)> {
    match path.to_lowercase().strip_prefix('/')? {
        CONVENTIONS => Some((KnowledgeKind::Rule, None)),
        FAILURES => Some((KnowledgeKind::Failure, None)),
        PATTERNS => Some((KnowledgeKind::Pattern, None)),
        other => Some((
            KnowledgeKind::Rule,
            Some(role_named(other.strip_prefix("agents/")?.strip_suffix(".md")?)),
        )),
    }
}

/// Returns a file's entries. Rules keep their order, and notes come latest first.
fn entries(
    path: &str,
    kind: KnowledgeKind,
    role: Option<String>,
    text: &str,
) -> Vec<KnowledgeEntry> {
    let parts = page::parts(text);
    let entry = |part| entry_of(path, kind, role.clone(), part);
    match kind {
        KnowledgeKind::Rule => parts.iter().map(entry).collect(),
        _ => parts
            .iter()
            .rev()
            .filter(|part| !part.title.is_empty())
            .take(MAX_NOTES)
            .map(entry)
            .collect(),
    }
}

fn entry_of(
    path: &str,
    kind: KnowledgeKind,
    role: Option<String>,
    part: &PagePart,
) -> KnowledgeEntry {
    let roles = match kind {
        KnowledgeKind::Rule => role.into_iter().collect(),
        _ => {
            let named = page::field(&part.text, &["agent", "agents", "role", "roles"]);
            let named = named.unwrap_or_default().split([',', ' ']).filter(|name| !name.is_empty());
            named.map(role_named).filter(|role| role != "all").collect()
        }
    };
    let title = if part.title.is_empty() { "In general" } else { &part.title };
    let mut entry = KnowledgeEntry {
        file: Some(path.to_owned()),
        ..KnowledgeEntry::new(kind, roles, title, &part.text)
    };
    let seen = page::field(&part.text, &["last seen"])
        .and_then(|date| date.get(..10)?.parse::<civil::Date>().ok());
    let oldest = jiff::tz::Offset::UTC.to_datetime(Timestamp::now() - RECENT).date();
    if kind == KnowledgeKind::Pattern && seen.is_some_and(|seen| seen < oldest) {
        entry.withheld.get_or_insert("it was last seen more than 30 days ago".into());
    }
    entry
}
