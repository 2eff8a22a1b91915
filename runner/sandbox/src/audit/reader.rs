//! This module reads an audit log's lines in order, across its rotated files, while the proxy may
//! still be writing.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::version;
use ringwall_protocol::audit::{self, FORMAT, Record};

/// The longest record holds a policy file, in which JSON may spell each byte with six.
const MAX_LINE_BYTES: u64 = 8 * ringwall_policy::MAX_FILE_BYTES as u64;

/// This reader holds one line at a time. At the end of the log it returns `None`, and it can be
/// asked again later.
pub struct AuditReader {
    path: PathBuf,
    /// This is the number of the last rotated file that was read whole.
    done: u32,
    open: Option<OpenFile>,
    line: Vec<u8>,
}

struct OpenFile {
    path: PathBuf,
    file: BufReader<File>,
    /// This is the file's rotation number. It is set once it is known that nothing more will be
    /// written to the file.
    number: Option<u32>,
    lines: u64,
}

impl AuditReader {
    /// Opens the log at `path`. If the file has the live log's name, the rotated files beside it
    /// are read first; any other file is read alone. A log that is not there yet is empty.
    pub fn open(path: &Path) -> Self {
        Self { path: path.to_owned(), done: 0, open: None, line: Vec::new() }
    }

    pub fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(line) = self.next_line()? else { return Ok(None) };
        let record = serde_json::from_slice(line);
        self.refuse_newer()?;
        record.map(Some).with_context(|| {
            // The hint names the path, because without one the command checks the project's latest
            // log.
            let path = self.path.to_string_lossy();
            let path = shlex::try_quote(&path).unwrap_or_default();
            Failure::no(format!("{} is not an audit record", self.place()))
                .hint(format!("`ringwall audit verify {path}` says whether the log was altered"))
        })
    }

    /// Fails if the line that was last returned starts a file of a newer format.
    pub fn refuse_newer(&self) -> Result<()> {
        let Some(open) = self.open.as_ref().filter(|open| open.lines == 1) else { return Ok(()) };
        version::check(open.path.display(), audit::format_of(&self.line).unwrap_or(0), FORMAT)
    }

    /// Returns the next whole line, with its line end.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        match self.advance() {
            Ok(true) if self.line.len() as u64 > MAX_LINE_BYTES => {
                bail!(Failure::no(format!("{} is longer than any audit record", self.place())))
            }
            Ok(found) => Ok(found.then_some(&self.line)),
            Err(error) => {
                Err(error).with_context(|| format!("cannot read {}", self.path.display()))
            }
        }
    }

    /// Returns the line that was last read. At the end of the log, it returns whatever follows the
    /// last line end.
    pub fn line(&self) -> &[u8] {
        &self.line
    }

    /// Names the file and the number of the line that was last returned.
    pub fn place(&self) -> String {
        let (path, line) =
            self.open.as_ref().map_or((&self.path, 0), |open| (&open.path, open.lines));
        format!("{}, line {line}", path.display())
    }

    fn advance(&mut self) -> io::Result<bool> {
        loop {
            self.line.clear();
            if self.open.is_none() {
                self.open = self.open_next()?;
            }
            let Some(open) = &mut self.open else { return Ok(false) };
            let length =
                (&mut open.file).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.line)?;
            let is_final = length > 0 && open.number.is_some() || length as u64 > MAX_LINE_BYTES;
            if self.line.ends_with(b"\n") || is_final {
                open.lines += 1;
                return Ok(true);
            }
            if let Some(number) = open.number {
                (self.done, self.open) = (number, None);
                continue;
            }
            // The rest of this line may yet come, or a restarted proxy may cut it off.
            if length > 0 {
                open.file.seek_relative(-(length as i64))?;
            }
            // If the file has been rotated, more may have been written to it since that read.
            open.number = next_rotated(&self.path, self.done)?;
            if open.number.is_none() {
                return Ok(false);
            }
        }
    }

    fn open_next(&self) -> io::Result<Option<OpenFile>> {
        // The live file is opened before the listing, so that a rotation between the two loses
        // nothing.
        let live = File::open(&self.path);
        let number = next_rotated(&self.path, self.done)?;
        let path =
            number.map_or(self.path.clone(), |n| self.path.with_file_name(audit::rotated_file(n)));
        let file = match live {
            _ if number.is_some() => File::open(&path)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            live => live?,
        };
        Ok(Some(OpenFile { path, file: BufReader::new(file), number, lines: 0 }))
    }
}

/// Returns the files that [`AuditReader`] would read for `path`, oldest first.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let mut numbers = rotated(path).with_context(|| format!("cannot read {}", path.display()))?;
    numbers.sort_unstable();
    let rotated =
        numbers.into_iter().map(|number| path.with_file_name(audit::rotated_file(number)));
    Ok(rotated.chain(path.exists().then(|| path.to_owned())).collect())
}

fn next_rotated(live: &Path, done: u32) -> io::Result<Option<u32>> {
    Ok(rotated(live)?.into_iter().filter(|&number| number > done).min())
}

fn rotated(live: &Path) -> io::Result<Vec<u32>> {
    if live.file_name() != Some(audit::FILE.as_ref()) {
        return Ok(Vec::new());
    }
    let entries = match fs::read_dir(live.with_file_name(".")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    Ok(entries
        .iter()
        .filter_map(|entry| audit::rotated_number(entry.file_name().to_str()?))
        .collect())
}

#[cfg(test)]
mod tests {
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
