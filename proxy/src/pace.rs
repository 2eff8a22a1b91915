//! Makes a large transfer give way while other connections have small exchanges.
//!
//! The proxy has one thread. Long turns are what make a transfer cheap, but each keeps everything else
//! waiting. So turns are short only for a while after another connection has exchanged something.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// Fewer bytes than this, such as a request or a model's next words, are an exchange.
const EXCHANGE_BYTES: usize = 4 << 10;

/// A transfer that is alone moves this many bytes before others get their turn.
const LONG_TURN_BYTES: usize = 256 << 10;

/// Moving this many bytes takes about as long as one round trip through the proxy.
const SHORT_TURN_BYTES: usize = 64 << 10;

/// A short turn takes about this much of the CPU's time.
const SHORT_TURN_CPU: Duration = Duration::from_micros(20);

/// After another's exchange, this many turns are short. At full speed they last some 30 ms.
const SHORT_TURNS: u16 = 512;

/// If giving up the CPU takes longer than this, it has gone to a busy program, such as a compiler.
const LONG_ABSENCE: Duration = Duration::from_millis(1);

/// This counts the small exchanges of all connections, and wraps.
static EXCHANGES: AtomicU32 = AtomicU32::new(0);

/// This paces one connection, or one body.
pub(crate) struct Pace {
    /// [`EXCHANGES`] would have this value if there had been no others since the last turn.
    expected: u32,
    short_turns: u16,
    /// The CPU is not given up for this many short turns.
    selfish_turns: u16,
    bytes: usize,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self { expected: EXCHANGES.load(Relaxed), short_turns: 0, selfish_turns: 0, bytes: 0 }
    }

    /// Notes that this many bytes have moved at once. A few are an exchange, to which others give way.
    pub(crate) fn note(&mut self, bytes: usize) {
        self.bytes += bytes;
        if bytes < EXCHANGE_BYTES {
            EXCHANGES.fetch_add(1, Relaxed);
            self.expected = self.expected.wrapping_add(1);
        }
    }

    /// Returns the most that one system call should move, if others are waiting.
    pub(crate) fn limit(&self) -> Option<usize> {
        (self.short_turns > 0).then_some(SHORT_TURN_BYTES)
    }

    /// Is ready unless this turn is over. The task is then woken once the others have had theirs.
    pub(crate) fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.bytes < self.limit().unwrap_or(LONG_TURN_BYTES) {
            return Poll::Ready(());
        }
        self.start_turn(EXCHANGES.load(Relaxed));
        if self.limit().is_some() {
            self.offer_cpu(|| {
                let left = Instant::now();
                std::thread::yield_now();
                left.elapsed()
            });
        }
        pin!(tokio::task::yield_now()).poll(cx)
    }

    /// The programs at the ends of the small exchanges may be waiting for this very CPU. But a busy
    /// program would take a whole time slice at every turn, so after one has, the CPU is kept for as
    /// long as it was gone.
    fn offer_cpu(&mut self, give_up: impl FnOnce() -> Duration) {
        if self.selfish_turns > 0 {
            self.selfish_turns -= 1;
        } else if let absence = give_up()
            && absence > LONG_ABSENCE
        {
            let turns = absence.as_micros() / SHORT_TURN_CPU.as_micros();
            self.selfish_turns = turns.min(SHORT_TURNS.into()) as u16;
        }
    }

    fn start_turn(&mut self, exchanges: u32) {
        let is_alone = std::mem::replace(&mut self.expected, exchanges) == exchanges;
        self.short_turns = if is_alone { self.short_turns.saturating_sub(1) } else { SHORT_TURNS };
        self.bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_short_for_a_while_after_another_s_exchange_and_not_after_its_own() {
        let mut pace = Pace { expected: u32::MAX, short_turns: 0, selfish_turns: 0, bytes: 0 };
        pace.note(64);
        pace.start_turn(0);
        assert_eq!(pace.limit(), None);
        for _ in 0..SHORT_TURNS {
            pace.start_turn(1);
            assert_eq!(pace.limit(), Some(SHORT_TURN_BYTES));
        }
        pace.start_turn(1);
        assert_eq!(pace.limit(), None);
    }

    #[test]
    fn the_cpu_is_offered_at_every_turn_unless_a_busy_program_takes_it() {
        let offers = |absence: Duration| {
            let (mut pace, mut offers) = (Pace::new(), 0);
            for _ in 0..2 * SHORT_TURNS {
                pace.offer_cpu(|| {
                    offers += 1;
                    absence
                });
            }
            offers
        };
        assert_eq!([100, 3000, 900_000].map(Duration::from_micros).map(offers), [1024, 7, 2]);
    }
}
