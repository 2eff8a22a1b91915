//! The side that runs in the engine, beside a volume.
//!
//! ```text
//! NAME          a file or folder, which sandboxes mount
//! NAME.ledger   what that was when it last crossed
//! ```

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::frame::{Tag, Wire, garbled};
use crate::tree::Tree;
use crate::{ledger, log, receive, send};

/// Serves the runner's requests about the folder `volume`, until the runner hangs up.
pub fn serve(
    volume: &Path,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
) -> io::Result<()> {
    let mut wire = Wire::new(input, output);
    loop {
        match answer(volume, &mut wire) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => return Ok(()),
            Err(error) => {
                wire.send(Tag::Failed, &[error.to_string().as_bytes()])?;
                return wire.end().and(Err(error));
            }
        }
    }
}

/// A request is one frame with a name, a NUL, and what else its kind needs.
fn answer(volume: &Path, wire: &mut Wire) -> io::Result<()> {
    let (tag, request) = wire.next()?.ok_or_else(garbled)?;
    let (top, argument) = split(volume, &request).ok_or_else(garbled)?;
    let ledger_path = top.with_extension("ledger");
    match tag {
        Tag::Take => {
            let left = receive::changes(&top, &ledger_path, None, wire)?;
            // No sandbox starts with a part of its files.
            if let Some((path, reason)) = left.first.first() {
                return Err(io::Error::other(format!("{path:?} cannot cross: {reason}")));
            }
        }
        Tag::Give => {
            wire.expect_end()?;
            let mut ledger = ledger::read(&ledger_path)?;
            let store = |ledger: &_| ledger::write(&ledger_path, ledger);
            let has_changes =
                send::changes(&mut Tree::at(&top)?, argument, &mut ledger, store, wire)?;
            wire.end()?;
            // The changes count as having crossed only once the runner has applied them.
            wire.expect_end()?;
            if has_changes {
                ledger::write(&ledger_path, &ledger)?;
            }
        }
        Tag::GiveLog => {
            wire.expect_end()?;
            let (number, offset) = argument.split_first_chunk().ok_or_else(garbled)?;
            let offset = offset.try_into().map_err(|_| garbled())?;
            log::send(&top, (u32::from_be_bytes(*number), u64::from_be_bytes(offset)), wire)?;
        }
        _ => return Err(garbled()),
    }
    wire.end()
}

fn split<'a>(volume: &Path, request: &'a [u8]) -> Option<(PathBuf, &'a [u8])> {
    let (name, rest) = request.split_at(request.iter().position(|&byte| byte == 0)?);
    let is_plain = !name.is_empty() && name.iter().all(u8::is_ascii_alphanumeric);
    is_plain.then(|| (volume.join(OsStr::from_bytes(name)), &rest[1..]))
}
