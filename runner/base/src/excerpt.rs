//! This module cuts text and lists of any length down to a bounded size, and marks each cut.

/// A tail keeps the last bytes of a stream.
#[derive(Clone, Debug)]
pub struct Tail {
    bytes: Vec<u8>,
    limit: usize,
    is_cut: bool,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Tail { bytes: Vec::new(), limit, is_cut: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.is_cut |= self.bytes.len() > self.limit;
        // Cutting only at twice the limit keeps the average cost of each byte constant.
        if self.bytes.len() > 2 * self.limit {
            self.bytes.drain(..self.bytes.len() - self.limit);
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.is_cut = false;
    }

    /// Returns the bytes that were kept, after an ellipsis if earlier ones were dropped.
    pub fn text(&self) -> String {
        let kept = &self.bytes[self.bytes.len().saturating_sub(self.limit)..];
        format!("{}{}", if self.is_cut { "…" } else { "" }, String::from_utf8_lossy(kept))
    }
}

/// Returns at most `limit` bytes of `text`, followed by an ellipsis if there were more.
pub fn clip(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

/// Returns the first `limit` items, followed by one that says how many were left out.
pub fn listed(items: impl IntoIterator<Item = String>, limit: usize) -> Vec<String> {
    let mut items = items.into_iter();
    let mut kept: Vec<_> = items.by_ref().take(limit).collect();
    if let more @ 1.. = items.count() {
        kept.push(format!("and {more} more"));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cut_is_marked_and_what_fits_is_not() {
        let mut tail = Tail::new(3);
        let texts = ["abc", "d", "efghijk"].map(|more| {
            tail.push(more.as_bytes());
            tail.text()
        });
        assert_eq!(texts, ["abc", "…bcd", "…ijk"]);
        tail.clear();
        assert_eq!(tail.text(), "");
        assert_eq!([clip("abc", 3), clip("abcd", 3)], ["abc", "abc…"]);
        let list = |limit| listed(["a", "b", "c"].map(String::from), limit).join(", ");
        assert_eq!([list(3), list(1)], ["a, b, c", "a, and 2 more"]);
    }
}
