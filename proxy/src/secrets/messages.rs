//! Finds where the messages of a streamed body end, so that masking holds back none that is whole.
//!
//! Formats whose messages end in a line break need nothing here.

use hyper::HeaderMap;

use crate::wire::head;

/// This follows one body through its chunks.
pub(super) enum MessageEnds {
    Unknown,
    /// Each message starts with its length.
    Counted(Counted),
    /// An object or an array ends at a bracket outside any string.
    Json {
        is_in_string: bool,
        is_escaped: bool,
    },
}

pub(super) struct Counted {
    /// A message's prefix has this many bytes, of which the last four are the length.
    prefix_bytes: usize,
    /// The length includes this many bytes of the prefix.
    counted_prefix: usize,
    prefix: Vec<u8>,
    /// This many bytes of the present message are still to come after its prefix.
    left: usize,
}

impl MessageEnds {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let counted = |prefix_bytes, counted_prefix| {
            Self::Counted(Counted { prefix_bytes, counted_prefix, prefix: Vec::new(), left: 0 })
        };
        let media_type = head::media_type(headers).unwrap_or_default();
        match media_type.split('+').next().unwrap_or_default() {
            "application/grpc" | "application/grpc-web" | "application/connect" => counted(5, 0),
            "application/vnd.amazon.eventstream" => counted(4, 4),
            _ if head::is_json(headers) => Self::Json { is_in_string: false, is_escaped: false },
            _ => Self::Unknown,
        }
    }

    /// Takes the next chunk. If a message ends in it, returns the number of bytes after the last one.
    pub(super) fn after_last(&mut self, chunk: &[u8]) -> Option<usize> {
        match self {
            Self::Unknown => None,
            Self::Counted(counted) => counted.after_last(chunk).unwrap_or_else(|NotCounted| {
                *self = Self::Unknown;
                None
            }),
            Self::Json { is_in_string, is_escaped } => {
                let mut after = None;
                for (index, &byte) in chunk.iter().enumerate() {
                    match byte {
                        _ if *is_escaped => *is_escaped = false,
                        b'\\' => *is_escaped = true,
                        b'"' => *is_in_string = !*is_in_string,
                        b'}' | b']' if !*is_in_string => after = Some(chunk.len() - index - 1),
                        _ => {}
                    }
                }
                after
            }
        }
    }
}

/// The body is not in the format that its type names.
struct NotCounted;

impl Counted {
    fn after_last(&mut self, mut chunk: &[u8]) -> Result<Option<usize>, NotCounted> {
        let mut after = None;
        while let Some((&byte, rest)) = chunk.split_first() {
            if self.left > 0 {
                let taken = self.left.min(chunk.len());
                self.left -= taken;
                chunk = &chunk[taken..];
            } else if self.prefix.is_empty() && (b' '..0x80).contains(&byte) {
                // No flag is a printable character, and no length is that large.
                return Err(NotCounted);
            } else {
                self.prefix.push(byte);
                chunk = rest;
                if let Some(&length) =
                    self.prefix.last_chunk().filter(|_| self.prefix.len() == self.prefix_bytes)
                {
                    self.left =
                        (u32::from_be_bytes(length) as usize).saturating_sub(self.counted_prefix);
                    self.prefix.clear();
                }
            }
            if self.left == 0 && self.prefix.is_empty() {
                after = Some(chunk.len());
            }
        }
        Ok(after)
    }
}
