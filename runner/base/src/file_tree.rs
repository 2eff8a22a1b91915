//! This module reads the files of a folder and those of a commit in the same way. Their author is
//! not trusted, so no link is followed, and no file is read before its size is known.

use std::fs::File;
use std::io::{BufRead, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags, openat};

use crate::checkout::real_path;
use crate::error::Failure;
use crate::git::{Commit, Repository};

/// This limit is about ten times the number of files in the largest public collection of skills.
const MAX_FILES: usize = 200_000;

/// These names belong to other programs, and often hold more than all the other files together.
const SKIPPED: [&str; 4] = [".git", "node_modules", "__pycache__", ".DS_Store"];

#[derive(Clone, Debug)]
pub enum FileTree {
    Folder(PathBuf),
    Commit(Repository, Commit),
}

#[derive(Clone, Debug)]
pub struct ListedFile {
    /// The path is relative to the top of the tree.
    pub path: String,
    pub size: u64,
    pub is_program: bool,
    /// This is false for a link, a submodule, a pipe, an unreadable folder, or a name that is not
    /// UTF-8.
    pub is_file: bool,
    object: String,
}

impl FileTree {
    /// Lists everything but folders at or below `under`, sorted by path.
    pub fn list(&self, under: &str) -> Result<Vec<ListedFile>> {
        let mut files = match self {
            FileTree::Folder(top) => list_folder(top, under)?,
            FileTree::Commit(repository, commit) => {
                // With -t git lists folders too, so a tree that repeats itself without end reaches
                // the limit on output.
                let list =
                    repository.git(["ls-tree", "-r", "-t", "-l", "-z", commit.as_str(), "--"]);
                let listed = list.arg(if under.is_empty() { "." } else { under }).bytes()?;
                let files = listed.split(|&byte| byte == 0).filter_map(ListedFile::parse_line);
                let is_kept =
                    |file: &ListedFile| !file.path.split('/').any(|name| SKIPPED.contains(&name));
                files.filter(is_kept).take(MAX_FILES + 1).collect()
            }
        };
        if files.len() > MAX_FILES {
            bail!(Failure::usage(format!("it has more than {MAX_FILES} files")));
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// Reads the content of each file. No content is longer than the size that was listed.
    pub fn read(&self, files: &[ListedFile]) -> Result<Vec<Vec<u8>>> {
        if let Some(refused) = files.iter().find(|file| !file.is_file) {
            bail!(Failure::usage(format!("{} is a link, or no plain file", refused.path)));
        }
        match self {
            FileTree::Folder(top) => {
                let read = |file: &ListedFile| {
                    read_below(top, file).with_context(|| format!("cannot read {}", file.path))
                };
                files.iter().map(read).collect()
            }
            FileTree::Commit(repository, _) => {
                let objects: String =
                    files.iter().map(|file| format!("{}\n", file.object)).collect();
                let all = repository.git(["cat-file", "--batch"]).input(objects).bytes()?;
                let mut rest = &all[..];
                let read = |file: &ListedFile| {
                    // Git prints a header line before each file's content, and a line end after it.
                    rest.skip_until(b'\n')?;
                    let content = rest.split_off(..file.size as usize + 1);
                    Ok(content.context("git lacks a file")?[..file.size as usize].to_vec())
                };
                files.iter().map(read).collect()
            }
        }
    }

    /// Reads one file as text, and fails if it is larger than `limit` bytes.
    pub fn text(&self, file: &ListedFile, limit: u64) -> Result<String> {
        let path = &file.path;
        if file.size > limit {
            bail!(Failure::usage(format!("{path} is larger than {}", bytesize::ByteSize(limit))));
        }
        let text = String::from_utf8(self.read(std::slice::from_ref(file))?.concat());
        let unreadable = || Failure::usage(format!("{path} is not UTF-8 text; save it as UTF-8"));
        text.ok().filter(|text| !text.contains('\0')).with_context(unreadable)
    }
}

impl ListedFile {
    /// Parses a line of `git ls-tree -l`, which has `MODE TYPE OBJECT SIZE`, a tab and the path.
    fn parse_line(line: &[u8]) -> Option<ListedFile> {
        let text = String::from_utf8_lossy(line);
        let (head, path) = text.split_once('\t')?;
        let [mode, "blob" | "commit", object, size] =
            head.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(ListedFile {
            path: path.to_owned(),
            size: size.parse().unwrap_or(0),
            is_program: mode == "100755",
            is_file: mode.starts_with("100") && str::from_utf8(line).is_ok(),
            object: object.to_owned(),
        })
    }

    /// Describes something at `path` that is not a plain file.
    fn not_plain(path: &str) -> ListedFile {
        ListedFile {
            path: path.into(),
            size: 0,
            is_program: false,
            is_file: false,
            object: String::new(),
        }
    }
}

fn list_folder(top: &Path, under: &str) -> Result<Vec<ListedFile>> {
    let start = top.join(under);
    if !start.exists() {
        return Ok(Vec::new());
    }
    if real_path(top, Path::new(under)).is_none() {
        return Ok(vec![ListedFile::not_plain(under)]);
    }
    let is_kept = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !SKIPPED.iter().any(|name| entry.file_name() == *name)
    };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(start).into_iter().filter_entry(is_kept) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(unreadable) => {
                let path = unreadable.path().and_then(|path| path.strip_prefix(top).ok());
                files.push(ListedFile::not_plain(path.and_then(Path::to_str).unwrap_or(under)));
                continue;
            }
        };
        if files.len() > MAX_FILES {
            break;
        } else if entry.file_type().is_dir() || entry.path() == top {
            continue;
        }
        let path = entry.path().strip_prefix(top)?;
        let metadata = entry.metadata()?;
        files.push(ListedFile {
            size: metadata.len(),
            is_program: metadata.permissions().mode() & 0o100 != 0,
            is_file: metadata.is_file() && path.to_str().is_some(),
            ..ListedFile::not_plain(&path.to_string_lossy())
        });
    }
    Ok(files)
}

/// Opens a file by opening each part of its path in turn, because an agent that works in place can
/// swap a part for a link at any moment.
pub fn open_below(top: &Path, path: &Path) -> std::io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let step = |at: OwnedFd, name| openat(at, name, flags, Mode::empty());
    Ok(path.iter().try_fold(File::open(top)?.into(), step)?.into())
}

fn read_below(top: &Path, listed: &ListedFile) -> Result<Vec<u8>> {
    let file = open_below(top, listed.path.as_ref())?;
    let mut content = Vec::new();
    file.take(listed.size + 1).read_to_end(&mut content)?;
    ensure!(content.len() as u64 == listed.size, "it changed meanwhile");
    Ok(content)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::git::sample::Sample;

    #[test]
    fn a_folder_and_a_commit_read_alike_and_neither_follows_a_link() {
        let sample = Sample::new();
        let top = sample.repository.top();
        sample.write("a/empty", "");
        symlink("../README", top.join("a/link")).unwrap();
        symlink("a", top.join("b")).unwrap();
        let commit = sample.commit(&[("a/é one", "1\n\n"), ("a/z/two", "2"), ("ab", "3")]);
        for tree in
            [FileTree::Folder(top.into()), FileTree::Commit(sample.repository.clone(), commit)]
        {
            let all = tree.list("a").unwrap();
            assert!(tree.read(&all).unwrap_err().to_string().contains("a/link is a link"));
            let files: Vec<_> = all.into_iter().filter(|file| file.is_file).collect();
            assert_eq!(tree.read(&files).unwrap(), [&b""[..], b"2", b"1\n\n"]);
            assert!(tree.list("b/z").unwrap().iter().all(|file| !file.is_file));
            assert!(tree.list("missing").unwrap().is_empty());
            assert_eq!(tree.list("").unwrap().len(), 7);
        }
        let swapped = ListedFile { size: 1, is_file: true, ..ListedFile::not_plain("b/z/two") };
        assert!(FileTree::Folder(top.into()).read(&[swapped]).is_err());
    }
}
