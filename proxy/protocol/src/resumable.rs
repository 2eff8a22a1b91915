//! Defines how init passes a command's output to the runner, so that a cut connection loses none of
//! it.
//!
//! Init sends frames: a [`Kind`] in one byte, a length in four, and that many bytes. It keeps each
//! frame until the runner has confirmed it. An *offset* counts the bytes of all frames so far.
//!
//! The runner starts every connection with a greeting: the offset that it has reached, the length of
//! the command's input, and that input. After that it sends only offsets, each of which confirms all
//! before it. Offsets and the input's length have eight bytes. Every number is big-endian.
//!
//! Init starts the command at the first whole greeting, so no command gets only a part of its input.

pub const HEADER_BYTES: usize = 5;

/// A frame holds at most this much output, which is what a pipe holds.
pub const MAX_FRAME_BYTES: usize = 64 << 10;

/// Init stops reading from the command while this much is unconfirmed, so the command then waits.
pub const WINDOW_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stdout = 1,
    Stderr = 2,
    /// This frame is empty, and is the last. Init exits once it is confirmed.
    End = 3,
}

/// Holds the start of a connection, as init reads it.
#[derive(Debug, PartialEq, Eq)]
pub struct Greeting<'a> {
    pub offset: u64,
    pub input: &'a [u8],
    /// These are the bytes that follow the greeting.
    pub rest: &'a [u8],
}

pub fn frame(kind: Kind, bytes: &[u8]) -> Vec<u8> {
    [&[kind as u8][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Gives a frame's kind and length, or `None` if these bytes are no header.
pub fn read_header(&[kind, length @ ..]: &[u8; HEADER_BYTES]) -> Option<(Kind, usize)> {
    let kind =
        [Kind::Stdout, Kind::Stderr, Kind::End].into_iter().find(|own| *own as u8 == kind)?;
    let length = u32::from_be_bytes(length) as usize;
    (length <= MAX_FRAME_BYTES).then_some((kind, length))
}

pub fn greeting(offset: u64, input: &[u8]) -> Vec<u8> {
    [&offset.to_be_bytes()[..], &(input.len() as u64).to_be_bytes(), input].concat()
}

/// Gives the greeting at the start of `bytes`, once all of it is there.
pub fn read_greeting(bytes: &[u8]) -> Option<Greeting<'_>> {
    let (offset, rest) = read_offset(bytes)?;
    let (length, rest) = read_offset(rest)?;
    let (input, rest) = rest.split_at_checked(length.try_into().ok()?)?;
    Some(Greeting { offset, input, rest })
}

pub fn confirmation(offset: u64) -> [u8; 8] {
    offset.to_be_bytes()
}

/// Gives the offset at the start of `bytes`, and what follows it.
pub fn read_offset(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (offset, rest) = bytes.split_first_chunk()?;
    Some((u64::from_be_bytes(*offset), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_that_was_cut_anywhere_is_not_yet_a_greeting() {
        let whole = greeting(7, b"input");
        assert!((0..whole.len()).all(|length| read_greeting(&whole[..length]).is_none()));
        assert_eq!(read_greeting(&whole), Some(Greeting { offset: 7, input: b"input", rest: b"" }));
    }

    #[test]
    fn an_engines_complaint_is_not_taken_for_a_frame() {
        let header = |bytes: &[u8]| read_header(bytes.first_chunk().unwrap());
        assert_eq!(header(&frame(Kind::Stderr, b"abc")), Some((Kind::Stderr, 3)));
        assert_eq!(header(b"OCI runtime exec failed"), None);
    }
}
