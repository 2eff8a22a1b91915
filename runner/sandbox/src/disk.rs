//! This module checks whether a disk has room. Each program reports a full disk in its own way, if
//! at all.

use std::path::Path;

use ringwall_base::error::{Cause, Failure, cause_of};

/// With less than this free, a clone or a sandbox's own files would not fit.
const LEAST_FREE_BYTES: u64 = 4 << 20;

/// Adds to `error` that the disk which holds `folder` is full, if it is and that may be the cause. Call
/// this before deleting what filled it, since git and the engine say so only in their messages.
pub fn blame_full_disk(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    match (cause_of(&error), check_room(folder)) {
        (Cause::System | Cause::Engine | Cause::Proof | Cause::Disk, Err(full))
            if error.to_string() != full.to_string() =>
        {
            error.context(full)
        }
        _ => error,
    }
}

/// Fails if the disk that holds `folder` is full. A disk that reports no size is taken to have
/// room.
pub fn check_room(folder: &Path) -> Result<(), Failure> {
    let is_full = rustix::fs::statvfs(folder).is_ok_and(|disk| {
        disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES
    });
    if is_full {
        let message = format!("the disk that holds {} is full", folder.display());
        return Err(Failure::system(message).because(Cause::Disk));
    }
    Ok(())
}
