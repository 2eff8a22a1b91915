//! Reads and writes the heads of WebSocket frames (RFC 6455, section 5.2), with no extension.

pub(crate) const CONTINUATION: u8 = 0;
pub(crate) const TEXT: u8 = 1;
pub(crate) const CLOSE: u8 = 8;

const IS_LAST: u8 = 0x80;
const IS_MASKED: u8 = 0x80;
const OPCODE: u8 = 0x0f;

/// A length below the first of these is in the second byte itself.
const TWO_BYTE_LENGTH: u8 = 126;
const EIGHT_BYTE_LENGTH: u8 = 127;

#[derive(Debug, PartialEq)]
pub(crate) struct FrameHead {
    pub(crate) is_last: bool,
    pub(crate) opcode: u8,
    pub(crate) mask: Option<[u8; 4]>,
    pub(crate) length: u64,
}

impl FrameHead {
    /// Returns how many more bytes a head has that starts with these two.
    pub(crate) fn rest_length([_, second]: [u8; 2]) -> usize {
        let mask = if second & IS_MASKED == 0 { 0 } else { 4 };
        match second & !IS_MASKED {
            TWO_BYTE_LENGTH => mask + 2,
            EIGHT_BYTE_LENGTH => mask + 8,
            _ => mask,
        }
    }

    /// Refuses a head with an extension's bits, and a control frame that is split or too long.
    pub(crate) fn read([first, second]: [u8; 2], rest: &[u8]) -> Option<Self> {
        let (length, mask) = match second & IS_MASKED {
            0 => (rest, None),
            _ => rest.split_last_chunk().map(|(length, mask)| (length, Some(*mask)))?,
        };
        let length = match length {
            [] => (second & !IS_MASKED).into(),
            bytes => bytes.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)),
        };
        let head = Self { is_last: first & IS_LAST != 0, opcode: first & OPCODE, mask, length };
        let fits = !head.is_control() || head.is_last && length < TWO_BYTE_LENGTH.into();
        (fits && first & !(IS_LAST | OPCODE) == 0).then_some(head)
    }

    pub(crate) fn is_control(&self) -> bool {
        self.opcode >= CLOSE
    }

    pub(crate) fn write(&self) -> Vec<u8> {
        let (short, long) = match self.length {
            length if length < TWO_BYTE_LENGTH.into() => (length as u8, 0),
            ..0x1_0000 => (TWO_BYTE_LENGTH, 2),
            _ => (EIGHT_BYTE_LENGTH, 8),
        };
        let mut bytes = vec![
            if self.is_last { IS_LAST | self.opcode } else { self.opcode },
            if self.mask.is_some() { IS_MASKED | short } else { short },
        ];
        bytes.extend(&self.length.to_be_bytes()[8 - long..]);
        bytes.extend(self.mask.iter().flatten());
        bytes
    }

    /// Masks a frame's whole payload, or unmasks it.
    pub(crate) fn toggle_mask(&self, payload: &mut [u8]) {
        let Some(mask) = self.mask else { return };
        for word in payload.chunks_mut(mask.len()) {
            word.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_is_read_as_it_was_written_and_an_extension_is_refused() {
        for length in [0, 125, 126, 65_535, 65_536, 1 << 40] {
            for mask in [None, Some([1, 2, 3, 4])] {
                let head = FrameHead { is_last: true, opcode: TEXT, mask, length };
                let bytes = head.write();
                let (&start, rest) = bytes.split_first_chunk().unwrap();
                assert_eq!(FrameHead::rest_length(start), rest.len());
                assert_eq!(FrameHead::read(start, rest), Some(head));
                assert_eq!(FrameHead::read([start[0] | 0x40, start[1]], rest), None);
            }
        }
    }
}
