//! This module reads an audit log's records, and says what to do about a line that is none.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::version;
use ringwall_protocol::audit::lines::{self, Lines, MAX_LINE_BYTES};
use ringwall_protocol::audit::{self, FORMAT, Record};

const _: () = assert!(MAX_LINE_BYTES >= 8 * ringwall_policy::MAX_FILE_BYTES as u64);

/// At the end of the log this reader returns `None`, and it can be asked again later.
pub struct AuditReader(Lines);

impl AuditReader {
    /// Opens the log at `path`, as [`Lines::open`] does.
    pub fn open(path: &Path) -> Self {
        Self(Lines::open(path))
    }

    pub fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(line) = self.next_line()? else { return Ok(None) };
        let record = serde_json::from_slice(line);
        refuse_newer(&self.0)?;
        record.map(Some).with_context(|| {
            // The hint names the path, because without one the command checks the project's latest
            // log.
            let path = self.0.path().to_string_lossy();
            let path = shlex::try_quote(&path).unwrap_or_default();
            Failure::no(format!("{} is not an audit record", self.0.place()))
                .hint(format!("`ringwall audit verify {path}` says whether the log was altered"))
        })
    }

    /// Fails if the line that was last returned starts a file of a newer format.
    pub fn refuse_newer(&self) -> Result<()> {
        refuse_newer(&self.0)
    }

    /// Returns the next whole line, with its line end.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        match self.0.next_line().map(|line| line.is_some()) {
            Ok(found) => Ok(found.then(|| self.line())),
            Err(error) => Err(unreadable(self.0.path(), error)),
        }
    }

    /// Returns the line that was last read.
    pub fn line(&self) -> &[u8] {
        self.0.line()
    }
}

pub(super) fn refuse_newer(lines: &Lines) -> Result<()> {
    let Some(file) = lines.begun_file() else { return Ok(()) };
    version::check(file.display(), audit::format_of(lines.line()).unwrap_or(0), FORMAT)
}

pub(super) fn unreadable(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::FileTooLarge => Failure::no(error.to_string()).into(),
        _ => anyhow::Error::new(error).context(format!("cannot read {}", path.display())),
    }
}

/// Returns the files that [`AuditReader`] would read for `path`, oldest first.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    lines::files(path).map_err(|error| unreadable(path, error))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;

    use super::*;

    #[test]
    fn a_follower_loses_and_repeats_nothing_across_rotations_and_a_torn_line() {
        let folder = tempfile::tempdir().unwrap();
        let live = folder.path().join(audit::FILE);
        let append = |text: &str| {
            let mut file = File::options().append(true).create(true).open(&live).unwrap();
            file.write_all(text.as_bytes()).unwrap();
            file
        };
        let rotate = |n| fs::rename(&live, live.with_file_name(audit::rotated_file(n))).unwrap();
        let drain = |reader: &mut AuditReader| {
            let mut text = Vec::new();
            while let Some(line) = reader.next_line().unwrap() {
                text.extend_from_slice(line);
            }
            String::from_utf8(text).unwrap()
        };

        let follower = &mut AuditReader::open(&live);
        assert_eq!(drain(follower), "");
        let file = append("a\ntor");
        assert_eq!((drain(follower).as_str(), follower.line()), ("a\n", &b"tor"[..]));
        file.set_len(2).unwrap();
        append("b\n");
        rotate(1);
        append("c\n");
        rotate(2);
        append("d\n");
        assert_eq!(drain(follower), "b\nc\nd\n");
        assert_eq!(drain(&mut AuditReader::open(&live)), "a\nb\nc\nd\n");
        assert_eq!(files(&live).unwrap().len(), 3);
    }
}
