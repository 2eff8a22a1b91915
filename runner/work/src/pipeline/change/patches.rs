//! This module reads the diff between two commits, file by file, and cuts it to fit a prompt.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use ringwall_base::excerpt::clip;
use ringwall_base::git::{Commit, Git, Repository};

/// Git's output is held in memory, so this limits both versions of a file together, and all the
/// files of one call.
const MAX_COMPARED_BYTES: u64 = 32 << 20;

/// This many files fit a command line, even with two paths of 4 KiB for each.
const FILES_AT_ONCE: usize = 50;

/// A file that is more crowded than this is bulk, and gets only the room that the others leave.
const MOST_CROWDING: u64 = 256;

/// Git prints this first for each file. No line of a file's content can look like it.
const HEADER: &str = "diff --git ";

pub(super) struct Patches<'a> {
    pub(super) repository: &'a Repository,
    pub(super) from: &'a Commit,
    pub(super) to: &'a Commit,
}

/// One changed file.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChangedFile {
    /// The file's last path, as text.
    pub(super) path: String,
    /// Git's letter for what happened to the file.
    pub(super) status: String,
    /// The file's paths as git has them. There are two if it was renamed.
    names: Vec<OsString>,
    /// The ids of the file's content before and after the change.
    objects: [String; 2],
    bytes: u64,
}

impl ChangedFile {
    /// Makes a file of which only the path is known.
    pub(super) fn named(path: &str) -> ChangedFile {
        ChangedFile { path: path.to_owned(), ..ChangedFile::default() }
    }

    /// Says whether both versions of the file are at its path, and small enough to read.
    pub(super) fn is_comparable(&self) -> bool {
        self.names.len() == 1 && self.bytes < MAX_COMPARED_BYTES
    }
}

impl Patches<'_> {
    pub(super) fn files(&self) -> Result<Vec<ChangedFile>> {
        let listed = self.diff(&["--raw", "-z", "--find-renames"], [""; 0]).bytes()?;
        let mut fields = listed.split(|&byte| byte == 0);
        let mut files = Vec::new();
        while let Some(head) = fields.next().filter(|head| !head.is_empty()) {
            let head: Vec<_> = str::from_utf8(head)?.split(' ').collect();
            let [_, _, old, new, status] = head[..] else { bail!("git listed no change") };
            let names = fields.by_ref().take(if status.starts_with('R') { 2 } else { 1 });
            let names: Vec<_> = names.map(|name| OsStr::from_bytes(name).to_owned()).collect();
            files.push(ChangedFile {
                path: names.last().context("git listed no path")?.to_string_lossy().into_owned(),
                status: status.chars().take(1).collect(),
                names,
                objects: [old, new].map(str::to_owned),
                bytes: 0,
            });
        }
        let objects = files.iter().flat_map(|file| &file.objects);
        let asked: String = objects.map(|object| format!("{object}\n")).collect();
        let sizes = self.repository.git(["cat-file", "--batch-check=%(objectname) %(objectsize)"]);
        let sizes = sizes.input(asked).text()?;
        // Git has no size for a side that is absent, or for a submodule's commit.
        let sizes = sizes.lines().filter_map(|line| line.split_once(' '));
        let sizes: HashMap<_, u64> =
            sizes.map(|(id, size)| (id, size.parse().unwrap_or(0))).collect();
        for file in &mut files {
            file.bytes = file.objects.iter().filter_map(|object| sizes.get(object.as_str())).sum();
        }
        Ok(files)
    }

    /// Returns about `room` bytes of the diff of `ranked`, and whether anything is missing from
    /// that. The files come with their crowding. Each cut is marked.
    pub(super) fn within(
        &self,
        ranked: &[(u64, &ChangedFile)],
        room: usize,
    ) -> Result<(String, bool)> {
        let bulk_start = ranked.partition_point(|(crowding, _)| *crowding <= MOST_CROWDING);
        let mut patches = Vec::new();
        for (crowding, file) in &ranked[..bulk_start] {
            let patch = self.patch(&[file])?;
            patches.push((patch.len() as u64 * crowding, file, clip(&patch, room)));
        }
        // A small file among few is the last to be left out, and a large one among many the first.
        let fits = patches.iter().map(|(.., patch)| patch.len() + 1).sum::<usize>() <= room;
        patches.sort_by_key(|(cost, file, _)| (if fits { 0 } else { *cost }, *file));

        let bulk: Vec<_> = ranked[bulk_start..].iter().map(|(_, file)| *file).collect();
        let of_bulk = batches(&bulk).map(|batch| self.patch(batch));
        let mut diff = String::new();
        for patch in patches.into_iter().map(|(.., patch)| Ok(patch)).chain(of_bulk) {
            diff.push_str(&patch?);
            diff.push('\n');
            if diff.len() > room {
                let diff = clip(&diff, room);
                let begun = diff.lines().filter(|line| line.starts_with(HEADER)).count();
                let left_out = ranked.len().saturating_sub(begun);
                return Ok((format!("{diff}\n[{left_out} more files are left out]"), true));
            }
        }
        Ok((diff, ranked.iter().any(|(_, file)| file.bytes >= MAX_COMPARED_BYTES)))
    }

    fn patch(&self, files: &[&ChangedFile]) -> Result<String> {
        if let [ChangedFile { path, bytes: MAX_COMPARED_BYTES.., .. }] = files {
            let path = path.escape_debug();
            return Ok(format!("{HEADER}a/{path} b/{path}\n[{path} is too large to show]"));
        }
        let names = files.iter().flat_map(|file| &file.names);
        let patch = self.diff(&["-p", "--find-renames"], names).text()?;
        if !patch.contains("\nBinary files ") {
            return Ok(patch);
        }
        let [file] = files else {
            let each = files.iter().map(|file| self.patch(&[file]));
            return Ok(each.collect::<Result<Vec<_>>>()?.join("\n"));
        };
        // One NUL in a comment makes git hide a script's diff.
        let content = self.repository.git(["cat-file", "blob", &file.objects[1]]).attempt()?.stdout;
        let plain =
            content.iter().filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        // Compressed data has about four such bytes in ten.
        if plain.count() * 10 > content.len() * 7 {
            return self.diff(&["-p", "--find-renames", "--text"], &file.names).text();
        }
        Ok(patch)
    }

    /// Returns git's diff of these paths. No attribute in the change can name a program to run,
    /// since only the user's settings define those.
    pub(super) fn diff(
        &self,
        options: &[&str],
        paths: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Git {
        let git = self.repository.git(["diff-tree", "-r", "--no-ext-diff", "--no-textconv"]);
        let git = git.arg("--ignore-submodules=none").env("GIT_LITERAL_PATHSPECS", "1");
        git.args(options).args([self.from.as_str(), self.to.as_str(), "--"]).args(paths)
    }
}

/// Splits `files`, in their order, into as many at a time as one call of git can take.
fn batches<'a>(mut files: &'a [&'a ChangedFile]) -> impl Iterator<Item = &'a [&'a ChangedFile]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = files.iter().take(FILES_AT_ONCE).take_while(|file| {
            bytes += file.bytes;
            bytes < MAX_COMPARED_BYTES
        });
        files.split_off(..fitting.count().max(1))
    })
}
