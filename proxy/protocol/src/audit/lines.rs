//! Reads an audit log's lines in order, across its rotated files, while the proxy may still be
//! writing.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::Head;
use super::chain::{Chain, Intact};
use crate::audit;

/// The longest record holds a policy file, in which JSON may spell each byte with six.
pub const MAX_LINE_BYTES: u64 = 64 << 20;

/// This reader holds one line at a time. At the end of the log it returns `None`, and it can be
/// asked again later.
pub struct Lines {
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

impl Lines {
    /// Opens the log at `path`. If the file has the live log's name, the rotated files beside it
    /// are read first; any other file is read alone. A log that is not there yet is empty.
    pub fn open(path: &Path) -> Self {
        Self { path: path.to_owned(), done: 0, open: None, line: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the next whole line, with its line end. One that no record could fill is an error of the
    /// kind `FileTooLarge`.
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        let found = self.advance()?;
        if found && self.line.len() as u64 > MAX_LINE_BYTES {
            let message = format!("{} is longer than any audit record", self.place());
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(found.then_some(&self.line))
    }

    /// Returns the file that the last line began, if it began one.
    pub fn begun_file(&self) -> Option<&Path> {
        self.open.as_ref().filter(|open| open.lines == 1).map(|open| open.path.as_path())
    }

    /// Reads the whole log, and gives its chain or its first fault. `each` is called after each line.
    pub fn verify(
        mut self,
        kept: Option<Head>,
        mut each: impl FnMut(&Self),
    ) -> io::Result<Result<Intact, String>> {
        let mut chain = Chain::new(kept);
        while let Some(line) = self.next_line()? {
            if let Err(fault) = chain.push(line) {
                return Ok(Err(format!("{}: {fault}", self.place())));
            }
            each(&self);
        }
        let rest = if self.line.is_empty() { Ok(()) } else { chain.push(&self.line) };
        let name = self.path.file_name().and_then(|name| name.to_str());
        let is_one_part = name.and_then(audit::rotated_number) > Some(1);
        Ok(match rest.and_then(|()| chain.finish()) {
            Ok(intact) if intact.start != Head::default() && !is_one_part => Err(format!(
                "records 1 to {} are missing: the rotated files belong beside {}",
                intact.start.seq,
                audit::FILE
            )),
            finished => finished.map_err(|fault| fault.to_string()),
        })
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

/// Returns the files that [`Lines`] would read for `path`, oldest first.
pub fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut numbers = rotated(path)?;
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
