//! This module counts the proxy's decisions over time, in intervals that grow with the period.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

/// A phone can show this many columns apart.
const MAX_INTERVALS: i64 = 72;

/// The widths are in seconds. Each divides the next, so that counts can be merged. Past the last
/// one, the width doubles.
const WIDTHS: [i64; 13] = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 86_400, 604_800];

pub(super) struct Timeline {
    width: i64,
    /// This maps each interval's number since the epoch to its allowed and refused counts.
    counts: BTreeMap<i64, [u64; 2]>,
}

#[derive(Serialize)]
pub(super) struct Intervals {
    step_seconds: i64,
    steps: Vec<Interval>,
}

#[derive(Serialize)]
struct Interval {
    start: Timestamp,
    allowed: u64,
    refused: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { width: WIDTHS[0], counts: BTreeMap::new() }
    }
}

impl Timeline {
    pub(super) fn add(&mut self, time: Timestamp, allowed: u64, refused: u64) {
        self.count(time.as_second(), [allowed, refused]);
        while self.span().count() as i64 > MAX_INTERVALS {
            let narrow = self.width;
            self.width = WIDTHS.into_iter().find(|&width| width > narrow).unwrap_or(narrow * 2);
            for (step, counts) in std::mem::take(&mut self.counts) {
                self.count(step * narrow, counts);
            }
        }
    }

    pub(super) fn steps(&self) -> Intervals {
        let steps = self.span().map(|step| {
            let [allowed, refused] = self.counts.get(&step).copied().unwrap_or_default();
            let start = Timestamp::from_second(step * self.width).unwrap_or(Timestamp::MIN);
            Interval { start, allowed, refused }
        });
        Intervals { step_seconds: self.width, steps: steps.collect() }
    }

    fn count(&mut self, second: i64, more: [u64; 2]) {
        let counts = self.counts.entry(second.div_euclid(self.width)).or_default();
        *counts = [0, 1].map(|series| counts[series].saturating_add(more[series]));
    }

    fn span(&self) -> std::ops::Range<i64> {
        let ends = self.counts.keys().next().zip(self.counts.keys().next_back());
        ends.map_or(0..0, |(first, last)| *first..last + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_widen_with_the_period_and_no_count_is_lost() {
        let mut timeline = Timeline::default();
        for (second, width) in [(0, 1), (71, 1), (72, 5), (40_000, 600), (-100_000_000, 2_419_200)]
        {
            timeline.add(Timestamp::from_second(second).unwrap(), 2, 1);
            assert_eq!(timeline.width, width);
        }
        let steps = timeline.steps().steps;
        assert_eq!(
            steps
                .iter()
                .fold((0, 0), |sum, interval| (sum.0 + interval.allowed, sum.1 + interval.refused)),
            (10, 5)
        );
    }
}
