//! Wraps the bodies that stream through the proxy. Each wrapper has one job.

mod masked;
mod revocable;
mod with_slot;

pub(super) use self::masked::Masked;
pub(super) use self::revocable::{Revocable, Revocation};
pub(super) use self::with_slot::WithSlot;

/// A request's body can outlast its response. So it watches the policy, and holds the request's
/// slot, for itself.
pub(super) type Upload = WithSlot<Revocable<hyper::body::Incoming>>;
