//! Takes secrets out of responses, so that an origin that echoes one does not reveal it.
//!
//! A mask is as long as what it hides, so lengths and offsets stay true.

use std::sync::Arc;

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::header::{self, HeaderValue};
use memchr::memmem;
use percent_encoding::percent_encode;

use super::fields::ESCAPED;
use super::messages::MessageEnds;
use super::path::ESCAPED_IN_PATH;

/// A secret is masked only if it has this many bytes. A shorter value would turn up by chance, and
/// masking it would spoil downloads.
const MIN_BYTES: usize = 8;

/// An escape has at most this many bytes for each byte of a secret.
const ESCAPE_BYTES: usize = 3;

#[derive(Default)]
pub(crate) struct Masks {
    /// Each pair is one form of a secret, and the mask for it.
    forms: Vec<(Vec<u8>, Vec<u8>)>,
    /// No form is longer than this. It follows from the secrets' lengths alone.
    longest: usize,
}

/// A redactor masks one body as it streams.
pub(crate) struct Redactor {
    masks: Arc<Masks>,
    message_ends: MessageEnds,
    /// The end of the last chunk is held back here, since it may be the start of a secret.
    held: Vec<u8>,
}

/// Says whether `text` is `stand_in` as a mask shows it.
pub(super) fn is_mask(text: &str, stand_in: &str) -> bool {
    text.len() >= MIN_BYTES && text.as_bytes() == fit(stand_in, text.len())
}

fn fit(stand_in: &str, length: usize) -> Vec<u8> {
    let mut mask = stand_in.as_bytes().to_vec();
    mask.resize(length, b'*');
    mask
}

impl Masks {
    /// Arranges for `secret` to be shown as `stand_in`, cut or padded with stars to the same
    /// length. That also covers the secret as it is written in a URL or in JSON.
    pub(crate) fn hide(&mut self, secret: &str, stand_in: &str) {
        if secret.len() < MIN_BYTES || stand_in.starts_with(secret) {
            return;
        }
        self.longest = self.longest.max(secret.len() * ESCAPE_BYTES);
        let [in_query, in_path] = [ESCAPED, ESCAPED_IN_PATH]
            .map(|set| percent_encode(secret.as_bytes(), set).to_string());
        let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
        for form in [secret.to_owned(), in_query, in_path, in_json.replace('/', "\\/"), in_json] {
            if !self.forms.iter().any(|(known, _)| known == form.as_bytes()) {
                let mask = fit(stand_in, form.len());
                self.forms.push((form.into_bytes(), mask));
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    /// Masks the headers or the trailers of a response.
    pub(crate) fn apply_to_headers(&self, headers: &mut HeaderMap) {
        if self.is_empty() {
            return;
        }
        // A cookie for a session that the secret opened would be a credential in the agent's hands.
        headers.remove(header::SET_COOKIE);
        for value in headers.values_mut() {
            if let Some(masked) = self.masked(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
            }
        }
    }

    /// Returns `bytes` with each secret masked, or `None` if they have none.
    pub(crate) fn masked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut masked = None;
        for (secret, mask) in self.forms.iter().filter(|(secret, _)| secret.len() <= bytes.len()) {
            for at in memmem::find_iter(bytes, secret) {
                masked.get_or_insert_with(|| bytes.to_vec())[at..at + mask.len()]
                    .copy_from_slice(mask);
            }
        }
        masked
    }
}

impl Redactor {
    /// Makes the redactor for the body that follows `headers`.
    pub(crate) fn new(masks: Arc<Masks>, headers: &HeaderMap) -> Self {
        Self { masks, message_ends: MessageEnds::of(headers), held: Vec::new() }
    }

    pub(crate) fn masks(&self) -> &Masks {
        &self.masks
    }

    /// Takes the next chunk of a body, and returns the bytes that are safe to pass on.
    ///
    /// Whatever could be the start of a secret waits for the next chunk. How much waits depends on
    /// lengths alone, never on a comparison with the secret. The agent can choose a response's
    /// bytes, so the place of the cut would otherwise tell it when it had guessed a byte right. No
    /// secret has a control character or spans two messages, so a whole line or message passes at once.
    pub(crate) fn chunk(&mut self, mut bytes: Bytes) -> Bytes {
        let unfinished = self.message_ends.after_last(&bytes).unwrap_or(usize::MAX);
        if !self.held.is_empty() {
            self.held.extend_from_slice(&bytes);
            bytes = self.rest();
        }
        let mut bytes = self.masks.masked(&bytes).map_or(bytes, Bytes::from);
        let open = bytes
            .iter()
            .rev()
            .take(unfinished.min(self.masks.longest.saturating_sub(1)))
            .take_while(|byte| !byte.is_ascii_control())
            .count();
        self.held = bytes.split_off(bytes.len() - open).to_vec();
        bytes
    }

    /// Returns the bytes that were held back. They are safe to pass on once the body has ended.
    pub(crate) fn rest(&mut self) -> Bytes {
        std::mem::take(&mut self.held).into()
    }

    pub(crate) fn holds_bytes(&self) -> bool {
        !self.held.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor_for(media_type: &str) -> Redactor {
        let mut masks = Masks::default();
        masks.hide("sk-sk-real-1", "holder");
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, media_type.parse().unwrap())]);
        Redactor::new(masks.into(), &headers)
    }

    fn redactor() -> Redactor {
        redactor_for("text/plain")
    }

    #[test]
    fn a_whole_message_is_never_held_back_and_its_secret_is_masked_wherever_it_is_cut() {
        for (media_type, message) in [
            ("application/grpc+proto", "\0\0\0\0\x10 a sk-sk-real-1."),
            ("application/connect+json", "\x02\0\0\0\x10 a sk-sk-real-1."),
            ("application/vnd.amazon.eventstream", "\0\0\0\x14 sk-sk-real-1CRC"),
            ("application/json", r#"{"a": "\"}]sk-sk-real-1"}"#),
        ] {
            for size in 1..=message.len() {
                let mut redactor = redactor_for(media_type);
                for _ in 0..2 {
                    let chunks = message.as_bytes().chunks(size).map(Bytes::copy_from_slice);
                    let shown: Vec<u8> = chunks.flat_map(|chunk| redactor.chunk(chunk)).collect();
                    assert_eq!(shown, message.replace("sk-sk-real-1", "holder******").as_bytes());
                }
            }
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_are_cut() {
        let body = b"sk-sk-sk-real-1 and sk-sk-real-1, sk-sk-real";
        for size in 1..=body.len() {
            let mut redactor = redactor();
            let mut shown: Vec<u8> = body
                .chunks(size)
                .flat_map(|chunk| redactor.chunk(Bytes::copy_from_slice(chunk)))
                .collect();
            shown.extend(redactor.rest());
            assert_eq!(shown, b"sk-holder****** and holder******, sk-sk-real");
        }
    }

    #[test]
    fn a_right_guess_at_a_secrets_start_is_cut_like_a_wrong_one() {
        let cuts = ["a line\nsk-sk-r", "a line\nsk-sk-x", "a line\nxxxxxxx"]
            .map(|body| redactor().chunk(body.into()));
        assert_eq!(cuts, ["a line\n"; 3]);
    }

    #[test]
    fn a_whole_event_is_never_held_back() {
        let event = Bytes::from_static(b"data: sk-sk\n\n");
        assert_eq!(redactor().chunk(event.clone()), event);
    }
}
