//! Swaps a placeholder in one segment of a path, and refuses any other credential there.

use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, percent_encode};

use super::fields::{ESCAPED, decode_text, lists, stands_for};
use super::host::{HostSecrets, Place, Swaps};
use crate::wire::error::WireError;

/// A colon needs no escape in a path, and Telegram's tokens have one.
pub(super) const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b':');

/// Returns the path that the origin gets.
pub(super) fn swap<'a>(
    host: &HostSecrets<'a>,
    head: &Parts,
    swaps: &mut Swaps<'a>,
) -> Result<String, WireError> {
    let mut segments: Vec<_> = head.uri.path().split('/').map(str::to_owned).collect();
    let sent = segments.clone();
    let mut unknown = Vec::new();
    for secret in &host.secrets {
        for place in &secret.settings.path {
            let is_listed = lists(std::slice::from_ref(&place.request), head);
            // Fixed text, such as `bot`, marks a segment as a credential in any request.
            let segment =
                sent.get(place.index).filter(|_| is_listed || !place.segment.before.is_empty());
            let Some(segment) = segment.map(|segment| decode_text(segment)) else { continue };
            let Some(inside) = place.segment.inside(&segment) else { continue };
            if let Some(real) = stands_for(inside, secret).filter(|_| is_listed && host.is_tls) {
                let real = place.segment.around(&swaps.put(real, inside, Place::Other));
                segments[place.index] =
                    percent_encode(real.as_bytes(), ESCAPED_IN_PATH).to_string();
            } else if host.may_be_credential(inside) {
                unknown.push(place.index);
            }
        }
    }
    // Two secrets may share a place, so a segment is foreign only if it was nobody's.
    if unknown.into_iter().any(|index| segments[index] == sent[index]) {
        return Err(
            host.foreign("its path".to_owned(), "narrow the entry of `path` that matches it")
        );
    }
    Ok(segments.join("/"))
}
