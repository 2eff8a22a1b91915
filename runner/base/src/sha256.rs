//! This module computes SHA-256 digests in hexadecimal.

use ring::digest::{SHA256, digest};

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest(&SHA256, bytes.as_ref()))
}

/// Returns the first `digits` digits of the digest, for use in a name.
pub fn short(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    hex(bytes)[..digits].to_owned()
}
