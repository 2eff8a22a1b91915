//! Notices a request that has both Content-Length and Transfer-Encoding, which hyper does not show.
//!
//! Hyper refuses lengths that differ or are not numbers, and a last coding other than `chunked`.
//! But when a request has both headers, hyper removes Content-Length before the proxy sees the
//! head, and serves the request. It has no setting that makes it refuse instead. (This is
//! `Server::parse` in `proto/h1/role.rs`, as of hyper 1.13.)
//!
//! That is safe, since the proxy writes each request anew. But no honest client sends both headers,
//! so the proxy refuses and records such a request, and for that it must see the raw head. This
//! scan looks for the two names and parses nothing else. It misses a head that came in one read
//! with the request before it. Such a request is only written anew.

use super::head::MAX_HEAD_BYTES;

/// A scan goes line by line through one head, and ignores all that follows it.
#[derive(Default)]
pub(crate) struct FramingScan {
    has_begun: bool,
    has_ended: bool,
    line: Vec<u8>,
    has_length: bool,
    has_coding: bool,
}

impl FramingScan {
    /// Takes the next bytes that the client sent.
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        let mut pieces = bytes.split_inclusive(|&byte| byte == b'\n');
        while !self.has_ended
            && let Some(piece) = pieces.next()
        {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() > MAX_HEAD_BYTES {
                self.end_line();
            }
        }
    }

    /// Says whether the head had both headers.
    pub(crate) fn is_conflicting(&self) -> bool {
        self.has_length && self.has_coding
    }

    fn end_line(&mut self) {
        let starts_with = |name: &[u8]| {
            self.line.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        self.has_length |= starts_with(b"content-length:");
        self.has_coding |= starts_with(b"transfer-encoding:");
        // A blank line ends the head, but blank lines may also come before a request.
        let is_blank = self.line.trim_ascii().is_empty();
        self.has_ended = is_blank && self.has_begun;
        self.has_begun |= !is_blank;
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_headers_are_noticed_in_a_head_however_it_is_split_and_not_in_a_body() {
        for (rest, is_conflicting) in [
            ("Content-Length: 3\r\ntransfer-encoding: chunked\r\n\r\n", true),
            ("TRANSFER-ENCODING: chunked\r\nContent-Length: 3\r\n\r\n", true),
            ("Transfer-Encoding: chunked\r\n\r\n13\r\nContent-Length: 3\r\n", false),
        ] {
            let request = format!("\r\nPOST / HTTP/1.1\r\n{rest}");
            for size in 1..=request.len() {
                let mut scan = FramingScan::default();
                request.as_bytes().chunks(size).for_each(|bytes| scan.feed(bytes));
                assert_eq!(scan.is_conflicting(), is_conflicting, "{rest:?} in reads of {size}");
            }
        }
    }
}
