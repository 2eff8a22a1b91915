//! Holds the bodies that pass through the proxy. Each wrapper has one job.

mod gathered;
mod http2;
mod masked;
mod paced;
mod revocable;
mod upload;
mod whole;
mod with_slot;

pub(super) use self::gathered::gathered;
pub(super) use self::http2::{Received, send_body};
pub(super) use self::masked::Masked;
pub(super) use self::paced::Paced;
pub(super) use self::revocable::{Revocable, Revocation};
pub(super) use self::upload::Upload;
pub(super) use self::whole::{NotRead, count_rewritten, read_until, read_whole};
pub(super) use self::with_slot::with_slot;
