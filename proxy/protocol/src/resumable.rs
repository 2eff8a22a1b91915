//! Defines how init passes a command's output and exit code to the runner, so that a cut connection
//! loses neither. Every number is big-endian.
//!
//! 1. The runner sends a [`Request`] on init's standard input.
//! 2. Init sends [`Frame`]s: a kind in one byte, a length in four, and that many bytes. It keeps each
//!    until the runner has confirmed it.
//! 3. The runner confirms by sending an *offset*, in eight bytes, which counts the bytes of all the
//!    frames that it has. It starts each later connection with the [`ResumeKey`] and an offset.
//!
//! Init starts the command only when [`Frame::Ready`] is confirmed. So a cut never leaves a command
//! with a part of its input, and a runner that has not seen that frame knows that the command has not run.

use std::io::{self, Read};

const HEADER_BYTES: usize = 5;

/// A frame holds at most this much output, which is what a pipe holds.
pub const MAX_FRAME_BYTES: usize = 64 << 10;

/// Init stops reading from the command while this much is unconfirmed, so the command then waits.
pub const WINDOW_BYTES: usize = 1 << 20;

/// A random value that init gives back only if the command exits with 0.
///
/// A later connection goes through a socket that the agent could take over. The agent never sees the
/// request, so it cannot make a command that failed look as if it had succeeded.
pub type SuccessToken = [u8; 16];

/// A random value without which init serves no later connection. So the agent cannot wake an init
/// that the runner has given up, and have the command run a second time.
pub type ResumeKey = [u8; 16];

/// Each init gets a token and a key of its own.
pub struct Request {
    pub token: SuccessToken,
    pub key: ResumeKey,
    /// This is all of the command's standard input.
    pub input: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// This is the first frame: init has the whole request.
    Ready,
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    /// This or [`Frame::Failed`] is the last frame. Init exits once it is confirmed.
    Succeeded(&'a SuccessToken),
    Failed(std::num::NonZeroU8),
}

#[derive(Debug, PartialEq, Eq)]
pub struct NotAFrame;

impl Request {
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.token[..], &self.key, &(self.input.len() as u64).to_be_bytes(), &self.input].concat()
    }

    /// Reads a request. It is an error if `source` ends before the request does.
    pub fn read(mut source: impl Read) -> io::Result<Request> {
        let mut token = SuccessToken::default();
        let mut key = ResumeKey::default();
        let mut length = [0; 8];
        source.read_exact(&mut token)?;
        source.read_exact(&mut key)?;
        source.read_exact(&mut length)?;
        let length = u64::from_be_bytes(length);
        let mut input = Vec::new();
        if source.take(length).read_to_end(&mut input)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Request { token, key, input })
    }
}

impl Frame<'_> {
    pub fn to_bytes(self) -> Vec<u8> {
        let (kind, bytes): (u8, &[u8]) = match self {
            Frame::Ready => (0, &[]),
            Frame::Stdout(bytes) => (1, bytes),
            Frame::Stderr(bytes) => (2, bytes),
            Frame::Succeeded(token) => (3, token),
            Frame::Failed(code) => (4, &[code.get()]),
        };
        [&[kind][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    /// Gives the frame at the start of `bytes` and its size, once all of it is there.
    pub fn read(bytes: &[u8]) -> Result<Option<(Frame<'_>, usize)>, NotAFrame> {
        let Some(([kind, length @ ..], rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(NotAFrame);
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        // Output is never empty, so each frame of it counts towards the runner's limit on output.
        let frame = match (kind, body) {
            (0, []) => Frame::Ready,
            (1, [_, ..]) => Frame::Stdout(body),
            (2, [_, ..]) => Frame::Stderr(body),
            (3, _) => Frame::Succeeded(body.try_into().map_err(|_| NotAFrame)?),
            (4, &[code]) => Frame::Failed(code.try_into().map_err(|_| NotAFrame)?),
            _ => return Err(NotAFrame),
        };
        Ok(Some((frame, HEADER_BYTES + length)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_was_cut_anywhere_is_refused() {
        let whole = Request { token: [7; 16], key: [8; 16], input: b"input".into() }.to_bytes();
        assert!((0..whole.len()).all(|length| Request::read(&whole[..length]).is_err()));
        let request = Request::read(&whole[..]).unwrap();
        assert_eq!(
            (request.token, request.key, request.input),
            ([7; 16], [8; 16], b"input".into())
        );
    }

    #[test]
    fn a_frame_is_read_only_when_it_is_whole() {
        let failed = Frame::Failed(7.try_into().unwrap());
        for frame in [Frame::Ready, Frame::Stderr(b"abc"), Frame::Succeeded(&[1; 16]), failed] {
            let whole = frame.to_bytes();
            assert!((0..whole.len()).all(|length| Frame::read(&whole[..length]) == Ok(None)));
            assert_eq!(Frame::read(&whole), Ok(Some((frame, whole.len()))));
        }
    }

    #[test]
    fn an_engines_complaint_empty_output_and_a_failure_with_code_0_are_no_frames() {
        for bytes in [&b"OCI runtime exec failed"[..], b"\x01\0\0\0\0", b"\x04\0\0\0\x01\0"] {
            assert_eq!(Frame::read(bytes), Err(NotAFrame));
        }
    }
}
