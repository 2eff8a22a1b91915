//! This module joins text that comes in pieces, such as a test runner's dots, into whole lines.

use super::activity::{MAX_ACTIVITY_BYTES, excerpt};

#[derive(Debug, Default)]
pub(super) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Adds `bytes`, and returns the lines that they complete as one text. An unfinished line is
    /// returned too once it is long enough to fill an activity.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Option<String> {
        self.unfinished.extend_from_slice(bytes);
        let end = self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let is_long = self.unfinished.len() - end >= MAX_ACTIVITY_BYTES;
        self.take(if is_long { self.unfinished.len() } else { end })
    }

    /// Returns the unfinished line, if there is one.
    pub(super) fn rest(&mut self) -> Option<String> {
        self.take(self.unfinished.len())
    }

    fn take(&mut self, count: usize) -> Option<String> {
        let bytes: Vec<_> = self.unfinished.drain(..count).collect();
        Some(excerpt(&String::from_utf8_lossy(&bytes))).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_become_lines_and_an_endless_line_is_not_held() {
        let mut lines = Lines::default();
        let joined: Vec<_> =
            "..é ok\nnext".bytes().filter_map(|byte| lines.push(&[byte])).collect();
        assert_eq!((joined, lines.rest()), (vec!["..é ok".into()], Some("next".into())));
        assert_eq!(lines.rest(), None);
        let dots = (0..3 * MAX_ACTIVITY_BYTES).filter_map(|_| lines.push(b".")).collect::<Vec<_>>();
        assert_eq!(dots, vec![".".repeat(MAX_ACTIVITY_BYTES); 3]);
    }
}
