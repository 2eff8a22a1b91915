//! Limits how often something happens, with a token bucket.

use std::time::Instant;

pub(crate) struct Rate {
    burst: f64,
    per_second: f64,
    tokens: f64,
    refilled_at: Instant,
}

impl Rate {
    pub(crate) fn new(burst: u32, per_second: u32) -> Self {
        Self {
            burst: burst.into(),
            per_second: per_second.into(),
            tokens: burst.into(),
            refilled_at: Instant::now(),
        }
    }

    /// Takes a token if there is one, and says whether there was.
    pub(crate) fn try_take(&mut self, now: Instant) -> bool {
        self.tokens = self.burst.min(
            self.tokens + now.duration_since(self.refilled_at).as_secs_f64() * self.per_second,
        );
        self.refilled_at = now;
        let has_token = self.tokens >= 1.0;
        self.tokens -= f64::from(has_token);
        has_token
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_burst_is_admitted_then_the_steady_rate() {
        let mut rate = Rate::new(5, 2);
        let start = Instant::now();
        let mut admitted = |seconds| {
            (0..100).filter(|_| rate.try_take(start + Duration::from_secs(seconds))).count()
        };
        assert_eq!([admitted(0), admitted(1), admitted(1), admitted(100)], [5, 2, 0, 5]);
    }
}
