//! Carries the audit log as it grows. The runner says how much it has, and gets the whole lines after
//! that, so its copy only ever grows, and is rotated where the proxy's was.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use ringwall_protocol::audit;

use crate::frame::{self, Tag, Wire, garbled};

/// No file of the log is this large. One is rotated at 16 MiB, after the record that fills it.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Gives the number that the live file will have when it is rotated, and its length.
pub(crate) fn position(folder: &Path) -> io::Result<(u32, u64)> {
    let mut newest = 0;
    for entry in fs::read_dir(folder)? {
        newest =
            newest.max(entry?.file_name().to_str().and_then(audit::rotated_number).unwrap_or(0));
    }
    let length = fs::metadata(folder.join(audit::FILE)).map_or(0, |file| file.len());
    Ok((newest + 1, length))
}

/// Sends the rest of the file with that `number`, and then [`Tag::Close`] if it is full.
pub(crate) fn send(folder: &Path, (number, offset): (u32, u64), wire: &mut Wire) -> io::Result<()> {
    // The live file is opened first, because it may be rotated at any moment.
    let live = File::open(folder.join(audit::FILE));
    let full = File::open(folder.join(audit::rotated_file(number)));
    let is_full = full.is_ok();
    let mut file = match full.or(live) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let mut rest = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut rest)?;
    // The proxy takes back a line that it could not finish.
    rest.truncate(rest.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
    rest.chunks(frame::MAX_BYTES).try_for_each(|chunk| wire.send(Tag::Data, &[chunk]))?;
    if is_full { wire.send(Tag::Close, &[]) } else { Ok(()) }
}

/// Appends one message to the live file, and says whether that was then rotated.
pub(crate) fn receive(folder: &Path, number: u32, wire: &mut Wire) -> io::Result<bool> {
    let mut lines = Vec::new();
    let mut is_full = false;
    while let Some((tag, bytes)) = wire.next()? {
        match tag {
            Tag::Data if (lines.len() as u64) < MAX_FILE_BYTES => lines.extend(bytes),
            Tag::Close => is_full = true,
            _ => return Err(garbled()),
        }
    }
    let live = folder.join(audit::FILE);
    if !lines.is_empty() {
        File::options().append(true).create(true).open(&live)?.write_all(&lines)?;
    }
    if is_full {
        fs::rename(live, folder.join(audit::rotated_file(number)))?;
    }
    Ok(is_full)
}
