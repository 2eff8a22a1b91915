//! Makes the hash that ties each line of the log to the one before it.
//!
//! A line ends with `,"hash":"HEX"}`. That hash is the SHA-256 of the previous record's hash,
//! followed by the line's bytes up to that ending. The previous hash is taken as 64 hexadecimal
//! digits, which are all zero before the first record. A reader can therefore check a line without
//! parsing its JSON and writing it again.

use std::fmt;
use std::str::FromStr;

use ring::digest::{Context, SHA256};
use serde_with::{DeserializeFromStr, SerializeDisplay};

const HASH_OPENING: &[u8] = b",\"hash\":\"";
const HASH_CLOSING: &[u8] = b"\"}";

/// A head is the number and hash of a log's last record, and is written `SEQ:HEX`. The default is
/// the head of an empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Head {
    pub seq: u64,
    pub hash: [u8; 32],
}

impl Head {
    /// Ends the JSON object in `line` with its hash and a line end, and returns the head after it.
    pub(super) fn seal(&self, line: &mut Vec<u8>) -> Head {
        // The object's closing brace comes back after the hash.
        line.pop();
        let next = self.after(line);
        line.extend_from_slice(HASH_OPENING);
        line.extend_from_slice(&next.digits());
        line.extend_from_slice(HASH_CLOSING);
        line.push(b'\n');
        next
    }

    /// Returns the head after a line whose hashed part is `body`.
    pub fn after(&self, body: &[u8]) -> Head {
        let mut context = Context::new(&SHA256);
        context.update(&self.digits());
        context.update(body);
        let mut hash = [0; 32];
        hash.copy_from_slice(context.finish().as_ref());
        Head { seq: self.seq + 1, hash }
    }

    fn digits(&self) -> [u8; 64] {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.hash, &mut digits).expect("two digits a byte");
        digits
    }
}

/// Splits a line, without its line end, into the hashed part and the hash that it claims.
pub fn split_line(line: &[u8]) -> Option<(&[u8], [u8; 32])> {
    let (rest, digits) = line.strip_suffix(HASH_CLOSING)?.split_last_chunk::<64>()?;
    let mut hash = [0; 32];
    hex::decode_to_slice(digits, &mut hash).ok()?;
    // A hash has only one spelling. Otherwise a change to a digit's case would go unseen.
    let is_lower_case = !digits.iter().any(u8::is_ascii_uppercase);
    is_lower_case.then_some((rest.strip_suffix(HASH_OPENING)?, hash))
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, hex::encode(self.hash))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a head is a record's number, a colon and its 64-digit hash")]
pub struct BadHead;

impl FromStr for Head {
    type Err = BadHead;

    fn from_str(text: &str) -> Result<Self, BadHead> {
        let (seq, digits) = text.trim().split_once(':').ok_or(BadHead)?;
        let mut hash = [0; 32];
        hex::decode_to_slice(digits, &mut hash).map_err(|_| BadHead)?;
        Ok(Head { seq: seq.parse().map_err(|_| BadHead)?, hash })
    }
}
