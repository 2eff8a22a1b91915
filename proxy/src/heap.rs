//! Gives freed memory back to the system. This is the program's only `unsafe` code, so it is kept
//! out of the library that reads the agent's bytes.

#![allow(unsafe_code)]

/// Gives the heap's free pages back to the system. By itself, glibc returns only the pages at the
/// heap's end.
pub(crate) fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: The call takes no pointer, touches only free memory, and holds the allocator's locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
