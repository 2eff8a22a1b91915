//! This module tells the bulk of a change, such as a vendored library, from the few files that
//! matter.
//!
//! Files are grouped by what happened to them, then by folder, then by their endings.
//! Bulk is what shares a group with many others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;

use super::patches::ChangedFile;

/// Files that agree in their first `depth` keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    files: Vec<&'a ChangedFile>,
    depth: usize,
}

/// Returns at most `limit` lines that account for every one of `files`. Each line is a path, or a
/// pattern with a count. The smallest groups are spelled out first.
pub(super) fn folded(files: &[ChangedFile], limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut groups = BinaryHeap::new();
    groups.extend(Group::of(files.iter()).map(|all| Reverse((all.files.len(), all))));
    while let Some(Reverse((_, group))) = groups.pop() {
        match group.split().filter(|parts| lines.len() + groups.len() + parts.len() <= limit) {
            Some(parts) => {
                groups.extend(parts.into_iter().map(|part| Reverse((part.files.len(), part))))
            }
            None => lines.push(group.line()),
        }
    }
    lines.sort();
    lines
}

/// Returns each file with its crowding, the least crowded first. If every group shared its room
/// equally among its parts, a file would get one part in that many. The files that are `favoured`
/// share half of the room.
pub(super) fn ranked(
    files: &[ChangedFile],
    favoured: impl Fn(&str) -> bool,
) -> Vec<(u64, &ChangedFile)> {
    let (first, rest): (Vec<_>, Vec<_>) = files.iter().partition(|file| favoured(&file.path));
    let halves = [first, rest].into_iter().filter_map(|half| Group::of(half.into_iter()));
    let mut groups: Vec<_> = halves.map(|half| (1_u64, half)).collect();
    let mut ranked = Vec::new();
    while let Some((crowding, group)) = groups.pop() {
        match group.split() {
            Some(parts) => {
                let crowding = crowding.saturating_mul(parts.len() as u64);
                groups.extend(parts.into_iter().map(|part| (crowding, part)));
            }
            None => ranked.extend(group.files.into_iter().map(|file| (crowding, file))),
        }
    }
    ranked.sort();
    ranked
}

impl<'a> Group<'a> {
    fn of(files: impl Iterator<Item = &'a ChangedFile>) -> Option<Self> {
        Some(Group { files: files.collect(), depth: 0 }).filter(|group| !group.files.is_empty())
    }

    /// Splits the group by the next key, unless no key tells its files apart.
    fn split(&self) -> Option<Vec<Group<'a>>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for &file in &self.files {
            parts.entry(keys(file).nth(self.depth)).or_default().push(file);
        }
        let has_keys = self.files.len() > 1 && parts.keys().any(Option::is_some);
        let part = |files| Group { files, depth: self.depth + 1 };
        has_keys.then(|| parts.into_values().map(part).collect())
    }

    fn line(&self) -> String {
        let [first, others @ ..] = &self.files[..] else { return String::new() };
        if others.is_empty() {
            return first.path.clone();
        }
        let mut folders = first.path.rmatch_indices('/').map(|(at, _)| &first.path[..=at]);
        let folder = folders.find(|folder| others.iter().all(|file| file.path.starts_with(folder)));
        let shared =
            Some(ending(first)).filter(|own| others.iter().all(|file| ending(file) == *own));
        let shared = shared.filter(|ending| !ending.is_empty()).map(|ending| format!(".{ending}"));
        format!(
            "{}**{} ({} files)",
            folder.unwrap_or(""),
            shared.unwrap_or_default(),
            self.files.len()
        )
    }
}

/// Returns the keys by which a file is grouped. A folder's subfolders are one group before each is
/// its own, and so are its files. Otherwise a thousand of the one would hide a single one of the
/// other.
fn keys(file: &ChangedFile) -> impl Iterator<Item = &str> {
    let (folders, name) = file.path.rsplit_once('/').unwrap_or(("", &file.path));
    let folders = folders.split_terminator('/').flat_map(|folder| ["folder", folder]);
    [&*file.status].into_iter().chain(folders).chain(["file", ending(file), name])
}

fn ending(file: &ChangedFile) -> &str {
    Path::new(&file.path).extension().and_then(|ending| ending.to_str()).unwrap_or_default()
}
