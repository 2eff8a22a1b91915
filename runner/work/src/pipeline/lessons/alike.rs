//! This module tells when two failures, or two findings, are the same but for their details.

use std::collections::{BTreeMap, BTreeSet};

use ringwall_base::excerpt::clip;

use crate::store::RunId;

/// This many lines are enough to know an error by. The agent can run the gate for the rest.
const MAX_LINES: usize = 8;
const MAX_LINE_BYTES: usize = 160;

/// If no line speaks of an error, the cause is most likely in this many at the end.
const LAST_LINES: usize = 3;

const TROUBLE: [&str; 12] = [
    "error",
    "fail",
    "panic",
    "expect",
    "assert",
    "cannot",
    "not ",
    "missing",
    "warning",
    "denied",
    "exception",
    "timed out",
];

/// A finding says what is wrong in its first sentences.
const COMPARED_BYTES: usize = 400;

const FILLERS: &str =
    "the and for not but that this with has have are was its from when should which into does";

/// Returns the lines that the outputs of two or more runs share, as the latest of those runs has
/// them.
pub(super) fn shared_lines(outputs: &[(RunId, &str)]) -> Vec<String> {
    let outputs: Vec<_> =
        outputs.iter().map(|(run, it)| (run, console::strip_ansi_codes(it))).collect();
    let mut runs: BTreeMap<String, BTreeSet<RunId>> = BTreeMap::new();
    for (run, output) in &outputs {
        for line in output.lines() {
            runs.entry(shape(line)).or_default().insert(**run);
        }
    }
    runs.retain(|shape, runs| runs.len() > 1 && shape.contains(char::is_alphabetic));
    let mut lines = Vec::new();
    for (_, output) in outputs.iter().rev() {
        let own = output.lines().filter(|line| runs.remove(&shape(line)).is_some());
        lines.splice(..0, own.map(|line| clip(line.trim(), MAX_LINE_BYTES)).collect::<Vec<_>>());
    }
    let is_trouble = |line: &String| {
        let line = line.to_lowercase();
        TROUBLE.iter().any(|word| line.contains(word)) && !line.ends_with(" ok")
    };
    let kept = if lines.iter().any(is_trouble) {
        lines.retain(is_trouble);
        MAX_LINES
    } else {
        LAST_LINES
    };
    lines.split_off(lines.len().saturating_sub(kept))
}

/// Returns a line without its details. Times, counts, line numbers and ids differ from run to run,
/// and all have a digit.
fn shape(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_number = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            || word.len() > 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    words.map(|word| if is_number(word) { "0" } else { word }).collect::<Vec<_>>().join(" ")
}

/// The words of a finding that carry its meaning.
#[derive(Debug, Default)]
pub(super) struct Gist(BTreeSet<String>);

impl Gist {
    pub(super) fn of(summary: &str) -> Gist {
        let text = clip(summary, COMPARED_BYTES).to_lowercase();
        let words = text.split(|c: char| !c.is_alphabetic());
        let words = words
            .filter(|word| word.len() > 2 && !FILLERS.split(' ').any(|filler| filler == *word));
        Gist(words.map(|word| word.trim_end_matches('s').to_owned()).collect())
    }

    /// Says whether more than half of the words of the two are in both.
    pub(super) fn is_like(&self, other: &Gist) -> bool {
        4 * self.0.intersection(&other.0).count() > self.0.len() + other.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(outputs: &[(&str, &str)]) -> Vec<String> {
        shared_lines(
            &outputs.iter().map(|(run, it)| (run.parse().unwrap(), *it)).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn lines_recur_across_runs_whatever_their_numbers_and_colours() {
        let first = "Compiling app\ntest errors ... ok\nerror: unused import at a.rs:10\nerror[E0308]: types";
        let second = "Compiling app\ntest errors ... ok\n\x1b[31merror\x1b[0m: unused import at a.rs:77\nerror[E0599]: types";
        assert_eq!(shared(&[("r1", first), ("r2", second)]), ["error: unused import at a.rs:77"]);
        assert!(shared(&[("r1", first), ("r1", first), ("r2", "other\n---")]).is_empty());
        assert_eq!(shared(&[("r1", "wanted 42, found 41"), ("r2", "wanted 42, found 7")]).len(), 1);
    }

    #[test]
    fn findings_are_alike_by_their_words() {
        let gist = Gist::of("The new function parse() has no doc comment.");
        assert!(gist.is_like(&Gist::of("New function `render` lacks doc comments")));
        assert!(!gist.is_like(&Gist::of("The new function leaks a file descriptor.")));
        assert!(!Gist::of("").is_like(&Gist::of("")));
    }
}
