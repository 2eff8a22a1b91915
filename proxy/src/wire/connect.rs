//! Reads the head of a CONNECT request, with which a client that has a proxy setting begins.

use hyper::http::uri::Authority;

use super::error::WireError;
use super::head::{MAX_HEAD_BYTES, MAX_HEADERS};

/// Every CONNECT request starts with these bytes.
pub(crate) const PREFIX: &[u8] = b"CONNECT ";

/// Removes a whole head from the start of `bytes`, and returns the host and port that it asks for.
/// Returns `None` if more bytes are needed.
pub(crate) fn take_head(bytes: &mut Vec<u8>) -> Result<Option<Authority>, WireError> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes).map_err(|_| WireError::Malformed("it is not HTTP"))? {
        httparse::Status::Complete(length) => {
            let authority = request.path.and_then(|path| path.parse().ok());
            bytes.drain(..length);
            authority.map(Some).ok_or(WireError::Malformed("CONNECT needs a host and a port"))
        }
        httparse::Status::Partial if bytes.len() > MAX_HEAD_BYTES => {
            Err(WireError::Malformed("its head is too large"))
        }
        httparse::Status::Partial => Ok(None),
    }
}
