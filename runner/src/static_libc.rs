//! Keeps a statically linked runner from loading the machine's own libraries.
//!
//! To look up a name, glibc loads the modules that /etc/nsswitch.conf lists. They belong to the machine's
//! glibc, and can crash another version of it. The hosts file and DNS need no module.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// This must be called before any thread starts.
pub(crate) fn use_built_in_lookups() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both pointers are to strings that end in a NUL and are never freed.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
