//! Takes secrets out of responses, so that an origin that echoes one does not reveal it.
//!
//! A mask is as long as what it hides, so lengths and offsets stay true.

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use memchr::memmem;

/// A secret is masked only if it has this many bytes. A shorter value would turn up by chance, and
/// masking it would spoil downloads.
const MIN_BYTES: usize = 8;

#[derive(Default)]
pub(crate) struct Redactor {
    /// Each pair is one form of a secret, and the mask for it.
    hidden: Vec<(Vec<u8>, Vec<u8>)>,
    /// The end of the last chunk is held back here, since it may be the start of a secret.
    held: Vec<u8>,
}

impl Redactor {
    /// Arranges for `secret` to be shown as `stand_in`, cut or padded with stars to the same
    /// length.
    pub(crate) fn hide(&mut self, secret: &[u8], stand_in: &[u8]) {
        if secret.len() >= MIN_BYTES && !self.hidden.iter().any(|(known, _)| known == secret) {
            let mut mask = stand_in.to_vec();
            mask.resize(secret.len(), b'*');
            self.hidden.push((secret.to_vec(), mask));
        }
    }

    pub(crate) fn hides_nothing(&self) -> bool {
        self.hidden.is_empty()
    }

    pub(crate) fn mask_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            if let Some(masked) = self.masked(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
            }
        }
    }

    /// Takes the next chunk of a body, and returns the bytes that are safe to pass on.
    ///
    /// Whatever could be the start of a secret waits for the next chunk. How much waits depends on
    /// lengths alone, never on a comparison with the secret. The agent can choose a response's
    /// bytes, so the place of the cut would otherwise tell it when it had guessed a byte right. No
    /// secret has a control character, so the line end that closes an event always passes at once.
    pub(crate) fn chunk(&mut self, mut bytes: Bytes) -> Bytes {
        if !self.held.is_empty() {
            self.held.extend_from_slice(&bytes);
            bytes = self.rest();
        }
        let mut bytes = self.masked(&bytes).map_or(bytes, Bytes::from);
        let longest = self.hidden.iter().map(|(secret, _)| secret.len()).max().unwrap_or(1);
        let open = bytes
            .iter()
            .rev()
            .take(longest - 1)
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

    fn masked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut masked = None;
        for (secret, mask) in self.hidden.iter().filter(|(secret, _)| secret.len() <= bytes.len()) {
            for at in memmem::find_iter(bytes, secret) {
                masked.get_or_insert_with(|| bytes.to_vec())[at..at + mask.len()]
                    .copy_from_slice(mask);
            }
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor() -> Redactor {
        let mut redactor = Redactor::default();
        redactor.hide(b"sk-sk-real-1", b"holder");
        redactor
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
