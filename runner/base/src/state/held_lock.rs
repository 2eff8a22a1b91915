//! A lock on a file that is freed when its holder lets go of it.

use std::fs::File;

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
