//! Appends to the log's live file, rotates it, and continues the hash chain after a restart.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ringwall_protocol::audit::{self, FORMAT, Fields, Head, LogEvent, LogFields, Record};

/// A file is rotated at this size, which is small enough to open in an editor or attach to a
/// message. No file is ever deleted, since an agent could then erase its history by making more.
const ROTATE_BYTES: u64 = 16 << 20;

/// The record that reports a torn line keeps this much of it.
const MAX_TORN_BYTES: usize = 4096;

/// A file's first record fits in this many bytes. It is about the log itself, and at its longest it
/// quotes a torn line.
const MAX_FIRST_BYTES: u64 = 8 * MAX_TORN_BYTES as u64;

pub(super) struct LogFile {
    folder: PathBuf,
    file: File,
    /// The live file's last whole record ends at this offset.
    length: u64,
    /// A failed write may have left part of a line after `length`.
    has_partial_line: bool,
    head: Head,
    line: Vec<u8>,
}

impl LogFile {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        refuse_newer(folder)?;
        let file = open_live(folder)?;
        let (last, torn) = last_line(&file)?;
        let length = file.metadata()?.len() - torn.len() as u64;
        let last = match (last, newest_rotated(folder)?) {
            (None, Some(number)) => {
                last_line(&File::open(folder.join(audit::rotated_file(number)))?)?.0
            }
            (last, _) => last,
        };
        let head = last.map(|line| head_of(&line)).transpose()?.unwrap_or_default();
        let mut log = Self {
            folder: folder.to_owned(),
            file,
            length,
            has_partial_line: !torn.is_empty(),
            head,
            line: Vec::new(),
        };
        if !torn.is_empty() {
            log.append(Record::now(Fields::Log(LogFields {
                detail: Some(torn[..torn.len().min(MAX_TORN_BYTES)].escape_ascii().to_string()),
                count: Some(torn.len() as u64),
                format: Some(FORMAT),
                ..LogFields::new(LogEvent::Torn)
            })))?;
        }
        Ok(log)
    }

    pub(super) fn head(&self) -> Head {
        self.head
    }

    pub(super) fn append(&mut self, record: Record) -> io::Result<u64> {
        if self.has_partial_line {
            self.file.set_len(self.length)?;
            self.has_partial_line = false;
        }
        if self.length >= ROTATE_BYTES {
            self.rotate()?;
        }
        if self.length == 0 && self.head.seq > 0 {
            self.write(Record::now(Fields::Log(LogFields {
                format: Some(FORMAT),
                previous: Some(self.head),
                ..LogFields::new(LogEvent::Rotated)
            })))?;
        }
        self.write(record)
    }

    fn write(&mut self, mut record: Record) -> io::Result<u64> {
        let head = record.seal(self.head, &mut self.line)?;
        if let Err(error) = self.file.write_all(&self.line) {
            self.has_partial_line = self.file.set_len(self.length).is_err();
            return Err(error);
        }
        self.length += self.line.len() as u64;
        self.head = head;
        Ok(head.seq)
    }

    fn rotate(&mut self) -> io::Result<()> {
        let full =
            self.folder.join(audit::rotated_file(newest_rotated(&self.folder)?.unwrap_or(0) + 1));
        match fs::rename(self.folder.join(audit::FILE), full) {
            // An earlier try renamed the file, and then failed to open a new one.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            renamed => renamed?,
        }
        self.file = open_live(&self.folder)?;
        self.length = 0;
        Ok(())
    }
}

/// Fails if the log is from a newer Ringwall. The log is opened before any other file in the state
/// folder, so its version stands for them all.
fn refuse_newer(folder: &Path) -> io::Result<()> {
    let rotated = newest_rotated(folder)?.map(audit::rotated_file);
    for name in [audit::FILE].into_iter().chain(rotated.as_deref()) {
        // If a file exists and cannot be opened, a later step of the start fails on it.
        let Ok(file) = File::open(folder.join(name)) else { continue };
        let mut first = Vec::new();
        BufReader::new(file.take(MAX_FIRST_BYTES)).read_until(b'\n', &mut first)?;
        if let Some(found) = audit::format_of(&first).filter(|&found| found > FORMAT.into()) {
            let message =
                format!("{name} is from a newer Ringwall: it has version {found}, not {FORMAT}");
            return Err(io::Error::other(message));
        }
    }
    Ok(())
}

fn open_live(folder: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).open(folder.join(audit::FILE))
}

fn newest_rotated(folder: &Path) -> io::Result<Option<u32>> {
    let names = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<io::Result<Vec<_>>>()?;
    Ok(names.iter().filter_map(|name| audit::rotated_number(name.to_str()?)).max())
}

/// Returns the last whole line, and the bytes that follow it.
fn last_line(file: &File) -> io::Result<(Option<Vec<u8>>, Vec<u8>)> {
    let length = file.metadata()?.len();
    let mut window = 4096;
    loop {
        let mut tail = vec![0; length.min(window) as usize];
        let start = length - tail.len() as u64;
        file.read_exact_at(&mut tail, start)?;
        let mut pieces = tail.rsplit(|&byte| byte == b'\n').map(<[u8]>::to_vec);
        let torn = pieces.next().unwrap_or_default();
        let last = pieces.next();
        if start == 0 || pieces.next().is_some() {
            return Ok((last, torn));
        }
        window *= 4;
    }
}

fn head_of(line: &[u8]) -> io::Result<Head> {
    #[derive(serde::Deserialize)]
    struct Numbered {
        seq: u64,
    }
    match (serde_json::from_slice(line), audit::split_line(line)) {
        (Ok(Numbered { seq }), Some((_, hash))) => Ok(Head { seq, hash }),
        _ => Err(io::Error::other(
            "its last line is not a record; check it with `ringwall audit verify`, and move it aside",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(event: LogEvent, detail: String) -> Record {
        Record::now(Fields::Log(LogFields { detail: Some(detail), ..LogFields::new(event) }))
    }

    /// Checks the chain over `files`, and returns each record's event.
    fn events(folder: &Path, files: &[&str]) -> Vec<String> {
        let text: String =
            files.iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect();
        let mut head = Head::default();
        let check = |line: &str| {
            let (body, hash) = audit::split_line(line.as_bytes()).unwrap();
            head = head.after(body);
            let record: Record = serde_json::from_str(line).unwrap();
            assert_eq!(head, Head { seq: record.seq, hash });
            let Fields::Log(fields) = record.fields else { panic!("{record:?}") };
            fields.event.to_string()
        };
        text.lines().map(check).collect()
    }

    #[test]
    fn the_chain_runs_on_through_rotation_restart_and_a_torn_line() {
        let folder = tempfile::tempdir().unwrap();
        let large = event(LogEvent::Started, "x".repeat(ROTATE_BYTES as usize));
        LogFile::open(folder.path()).unwrap().append(large).unwrap();

        let mut log = LogFile::open(folder.path()).unwrap();
        log.append(event(LogEvent::Stopped, String::new())).unwrap();
        log.file.write_all(b"{\"seq\":4,\"ti").unwrap();

        assert_eq!(LogFile::open(folder.path()).unwrap().head().seq, 4);
        let files = [&audit::rotated_file(1), audit::FILE];
        assert_eq!(events(folder.path(), &files), ["started", "rotated", "stopped", "torn"]);
    }

    #[test]
    fn a_log_that_ends_in_something_else_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(audit::FILE), "notes\n").unwrap();
        assert!(LogFile::open(folder.path()).is_err());
        assert_eq!(fs::read(folder.path().join(audit::FILE)).unwrap(), b"notes\n");
    }
}
