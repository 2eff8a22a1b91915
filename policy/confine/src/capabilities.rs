//! Reads and drops capabilities, and changes the user that a process runs as.

use std::collections::BTreeSet;
use std::io;

use caps::errors::CapsError;
use caps::{CapSet, Capability};
use rustix::thread::{self, Gid, Uid};

use crate::error::Error;

/// Empties every capability set, and sets `no_new_privs`.
///
/// Only a holder of `CAP_SETPCAP` may shrink the bounding set. Any other process keeps that set,
/// and `no_new_privs` stops a later `exec` from drawing on it.
pub fn drop_capabilities() -> Result<(), Error> {
    clear_bounding_set().map_err(failed)?;
    // The kernel empties the ambient set along with these.
    for set in [CapSet::Effective, CapSet::Inheritable, CapSet::Permitted] {
        caps::clear(None, set).map_err(failed)?;
    }
    thread::set_no_new_privs(true).map_err(|errno| Error::Capabilities(errno.into()))
}

/// Turns root into another user, with no other groups and no capabilities.
pub fn become_user(uid: u32, gid: u32) -> Result<(), Error> {
    // The bounding set is cleared first, because leaving root takes away the right to clear it.
    clear_bounding_set().map_err(failed)?;
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    thread::set_thread_groups(&[])
        .and_then(|()| thread::set_thread_res_gid(gid, gid, gid))
        .and_then(|()| thread::set_thread_res_uid(uid, uid, uid))
        .map_err(|errno| Error::User(errno.into()))?;
    drop_capabilities()
}

/// Gives the names of the capabilities in any of this thread's sets, the bounding set included.
pub fn held_capabilities() -> Result<BTreeSet<String>, Error> {
    let mut held = BTreeSet::new();
    // The effective and ambient sets are always within the permitted set.
    for set in [CapSet::Permitted, CapSet::Inheritable, CapSet::Bounding] {
        held.extend(caps::read(None, set).map_err(failed)?.iter().map(Capability::to_string));
    }
    Ok(held)
}

fn clear_bounding_set() -> Result<(), CapsError> {
    if caps::has_cap(None, CapSet::Effective, Capability::CAP_SETPCAP)? {
        caps::clear(None, CapSet::Bounding)?;
    }
    Ok(())
}

fn failed(error: CapsError) -> Error {
    Error::Capabilities(io::Error::other(error))
}
