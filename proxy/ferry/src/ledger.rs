//! Notes what each of one side's files was when it last crossed, in either direction.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{FileType, Stat};

use crate::frame::{Tag, Wire, garbled};

pub(crate) type Ledger = BTreeMap<Vec<u8>, Stamp>;

/// A stamp differs after any change to a file, since nothing can set the time of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp([u64; 5]);

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub(crate) fn of(found: &Stat) -> Stamp {
        let mode = found.st_mode as u64;
        match FileType::from_raw_mode(found.st_mode) {
            // What a folder holds has stamps of its own.
            FileType::Directory => Stamp([mode, 0, 0, 0, 0]),
            _ => Stamp([
                mode,
                found.st_ino as u64,
                found.st_size as u64,
                found.st_ctime as u64,
                found.st_ctime_nsec as u64,
            ]),
        }
    }

    pub(crate) fn kind(self) -> FileType {
        FileType::from_raw_mode(self.0[0] as _)
    }

    /// Gives a stamp of the same kind that no file has, so that the file crosses again.
    pub(crate) fn in_doubt(self) -> Stamp {
        Stamp([self.0[0], 0, 0, 0, u64::MAX])
    }
}

/// Reads a ledger. There is none before the first crossing.
pub(crate) fn read(path: &Path) -> io::Result<Ledger> {
    let mut wire = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Ledger::new()),
        file => Wire::new(file?, io::sink()),
    };
    let mut ledger = Ledger::new();
    while let Some((_, bytes)) = wire.next().map_err(|_| damaged(path))? {
        let (numbers, path) = bytes.split_first_chunk::<40>().ok_or_else(garbled)?;
        let numbers = numbers.as_chunks().0;
        ledger.insert(
            path.to_vec(),
            Stamp(std::array::from_fn(|at| u64::from_be_bytes(numbers[at]))),
        );
    }
    Ok(ledger)
}

/// Replaces a ledger, whole or not at all.
pub(crate) fn write(path: &Path, ledger: &Ledger) -> io::Result<()> {
    let draft = path.with_extension("new");
    let file = File::create(&draft)?;
    let mut wire = Wire::new(io::empty(), file.try_clone()?);
    let mut written = ledger.iter().try_for_each(|(path, Stamp(numbers))| {
        wire.send(Tag::Data, &[numbers.map(u64::to_be_bytes).as_flattened(), path])
    });
    written = written.and_then(|()| wire.end());
    written.map_err(io::Error::other)?;
    file.sync_data()?;
    fs::rename(draft, path)
}

fn damaged(path: &Path) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{} is damaged", path.display()))
}
