//! Checks a log's chain, one line at a time.
//!
//! The chain has no key, so whoever can write the file can make a whole new chain. It therefore
//! proves something only up to a [`Head`] that was kept where that writer could not reach.

use serde::Deserialize;

use super::head::{Head, split_line};

/// A chain holds what is known of a log while its lines are checked.
#[derive(Debug, Default)]
pub struct Chain {
    kept: Option<Head>,
    start: Option<Head>,
    head: Head,
    torn_bytes: Option<usize>,
    repairs: u64,
}

/// This describes a log in which no fault was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Intact {
    /// The first record at hand continues from this head, which is the default for a whole log.
    pub start: Head,
    pub head: Head,
    /// The last line was never finished, and has this length.
    pub torn_bytes: Option<usize>,
    /// The proxy found and recorded such a line at this many of its starts.
    pub repairs: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainFault {
    #[error("record {0} was edited: its hash does not follow from its text and the record before")]
    Edited(u64),
    #[error("record {found} stands where {expected} should: records were removed or moved")]
    Missing { expected: u64, found: u64 },
    #[error("record {found} stands where {expected} should: it was repeated or moved")]
    OutOfOrder { expected: u64, found: u64 },
    #[error("what stands where record {0} should is not a record")]
    NotARecord(u64),
    #[error("the file was saved again as text, with CRLF or a byte-order mark; copy it as it is")]
    Converted,
    #[error("the log ends at record {last}, and the kept head is record {kept}: its tail was cut")]
    Cut { last: u64, kept: u64 },
    #[error("record {0} is not the kept head: the log was written again, or is another one")]
    Rewritten(u64),
    #[error("the log has no records")]
    Empty,
}

/// These fields tie a record to its place. They are read alone, so that the chain can be checked
/// whatever else a record holds.
#[derive(Deserialize)]
struct Link {
    seq: u64,
    previous: Option<Head>,
    event: Option<String>,
}

impl Chain {
    /// Starts a check. `kept` is a head that the log must reach.
    pub fn new(kept: Option<Head>) -> Self {
        Self { kept, ..Self::default() }
    }

    /// Takes the next line, with its line end if it has one.
    pub fn push(&mut self, line: &[u8]) -> Result<(), ChainFault> {
        let expected = self.head.seq.saturating_add(1);
        if self.torn_bytes.is_some() {
            return Err(ChainFault::NotARecord(expected));
        }
        if line.ends_with(b"}\r\n") || line.starts_with("\u{feff}".as_bytes()) {
            return Err(ChainFault::Converted);
        }
        let line = match line.split_last() {
            Some((b'\n', line)) => line,
            // A crash leaves the start of a line, never a whole one with something else after it.
            Some((_, line)) if split_line(line).is_some() => {
                return Err(ChainFault::Edited(expected));
            }
            _ => {
                self.torn_bytes = Some(line.len());
                return Ok(());
            }
        };
        let (body, claimed) = split_line(line).ok_or(ChainFault::NotARecord(expected))?;
        let link: Link =
            serde_json::from_slice(line).map_err(|_| ChainFault::NotARecord(expected))?;
        if self.start.is_none() {
            self.head = link.previous.filter(|head| head.seq < u64::MAX).unwrap_or_default();
            self.start = Some(self.head);
            self.meet_kept()?;
        }
        let (expected, found) =
            (self.head.seq.checked_add(1).ok_or(ChainFault::Edited(link.seq))?, link.seq);
        if found > expected {
            return Err(ChainFault::Missing { expected, found });
        } else if found < expected {
            return Err(ChainFault::OutOfOrder { expected, found });
        }
        self.head = self.head.after(body);
        if self.head.hash != claimed {
            return Err(ChainFault::Edited(found));
        }
        self.repairs += u64::from(link.event.as_deref() == Some("torn"));
        self.meet_kept()
    }

    pub fn finish(self) -> Result<Intact, ChainFault> {
        let Self { kept, start, head, torn_bytes, repairs } = self;
        match (kept, start) {
            (Some(kept), _) if kept.seq > head.seq => {
                Err(ChainFault::Cut { last: head.seq, kept: kept.seq })
            }
            // A head from before the first record at hand proves nothing about these records.
            (Some(kept), Some(start)) if kept.seq < start.seq => {
                Err(ChainFault::Missing { expected: kept.seq, found: start.seq + 1 })
            }
            (_, Some(start)) => Ok(Intact { start, head, torn_bytes, repairs }),
            (_, None) => Err(ChainFault::Empty),
        }
    }

    fn meet_kept(&self) -> Result<(), ChainFault> {
        match self.kept {
            Some(kept) if kept.seq == self.head.seq && kept != self.head => {
                Err(ChainFault::Rewritten(kept.seq))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::audit::record::{Fields, LogEvent, LogFields, Record};

    fn log(details: &[String]) -> (Vec<Vec<u8>>, Head) {
        let mut head = Head::default();
        let seal = |detail: &String| {
            let fields =
                LogFields { detail: Some(detail.clone()), ..LogFields::new(LogEvent::Started) };
            let mut record =
                Record { seq: 0, time: Default::default(), fields: Fields::Log(fields) };
            let mut line = Vec::new();
            head = record.seal(head, &mut line).unwrap();
            line
        };
        (details.iter().map(seal).collect(), head)
    }

    fn check(bytes: &[u8], kept: Option<Head>) -> Result<Intact, ChainFault> {
        let mut chain = Chain::new(kept);
        bytes.split_inclusive(|&byte| byte == b'\n').try_for_each(|line| chain.push(line))?;
        chain.finish()
    }

    #[test]
    fn each_kind_of_change_is_named() {
        let (lines, head) = log(&["a", "b", "c"].map(String::from));
        let (others, _) = log(&["a", "x", "c"].map(String::from));
        let [a, b, c] = [0, 1, 2].map(|index| &lines[index][..]);
        for (changed, fault) in [
            ([a, &others[1], c].concat(), ChainFault::Edited(3)),
            ([a, c].concat(), ChainFault::Missing { expected: 2, found: 3 }),
            ([a, b, b, c].concat(), ChainFault::OutOfOrder { expected: 3, found: 2 }),
            ([a, b"\n", b, c].concat(), ChainFault::NotARecord(2)),
            ([a, b].concat(), ChainFault::Cut { last: 2, kept: 3 }),
            ([&a[..a.len() - 1], b"\r\n"].concat(), ChainFault::Converted),
            (others.concat(), ChainFault::Rewritten(3)),
        ] {
            assert_eq!(check(&changed, Some(head)), Err(fault));
        }
        assert_eq!(check(b"", None), Err(ChainFault::Empty));
    }

    #[test]
    fn a_line_torn_at_any_byte_is_reported_as_torn() {
        let (lines, _) = log(&["a", "b"].map(String::from));
        for length in 1..lines[1].len() {
            let intact = check(&[&lines[0], &lines[1][..length]].concat(), None).unwrap();
            assert_eq!((intact.head.seq, intact.torn_bytes), (1, Some(length)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_single_change_to_a_log_is_found(
            details in prop::collection::vec(".{0,8}", 2..6),
            (change, at, to, byte) in (0..7, any::<Index>(), any::<Index>(), any::<u8>()),
        ) {
            let (mut lines, head) = log(&details);
            let original = lines.concat();
            prop_assert_eq!(check(&original, Some(head)).map(|intact| intact.head), Ok(head));

            let mut bytes = original.clone();
            let (place, line, other) = (at.index(bytes.len()), at.index(lines.len()), to.index(lines.len()));
            match change {
                0 => bytes[place] = byte,
                1 => bytes.insert(place, byte),
                2 => _ = bytes.remove(place),
                3 => bytes.truncate(place),
                4 => _ = lines.remove(line),
                5 => lines.swap(line, other),
                _ => lines.insert(other, lines[line].clone()),
            }
            let changed = if change < 4 { bytes } else { lines.concat() };
            if changed != original {
                prop_assert!(check(&changed, Some(head)).is_err());
                // Without the head, only the loss of a tail goes unseen.
                prop_assert!(check(&changed, None).is_err() || original.starts_with(&changed));
            }
        }
    }
}
