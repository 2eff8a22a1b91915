//! Takes and holds locks on files.

use std::fs::{File, TryLockError};
use std::io;

/// Locks `file` and returns it, unless another holds its lock.
pub fn lock_if_free(file: File) -> io::Result<Option<File>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Holds a file that has been locked, and frees the lock when it is dropped. Closing the file is not
/// enough, because a child that another thread has just forked has it open too.
#[derive(Debug)]
pub struct HeldLock(pub File);

impl Drop for HeldLock {
    fn drop(&mut self) {
        // If this fails, closing the file frees the lock soon after.
        let _ = self.0.unlock();
    }
}
