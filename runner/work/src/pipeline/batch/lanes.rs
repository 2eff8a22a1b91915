//! Runs the gates of a batch side by side, as far as the machine has CPUs for them.

use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use anyhow::{Context, Result};
use tokio::runtime::Handle;

use crate::pipeline::own_thread::STACK_BYTES;

/// A lane is a thread that runs one gate after another.
pub(in crate::pipeline) struct Lanes {
    cpus: usize,
    busy: AtomicUsize,
}

impl Lanes {
    pub(super) fn of_machine() -> Lanes {
        let cpus = thread::available_parallelism().map_or(1, NonZero::get);
        Lanes { cpus, busy: AtomicUsize::new(0) }
    }

    /// Runs `lane` up to `wanted` times at once, and blocks until each has ended. One lane starts even
    /// if no CPU is free, since `--parallel` has said how many runs may work at once.
    pub(in crate::pipeline) fn run(
        &self,
        wanted: usize,
        lane: impl AsyncFn() + Sync,
    ) -> Result<()> {
        let free = |busy: usize| self.cpus.saturating_sub(busy).min(wanted).max(1);
        let (Ok(busy) | Err(busy)) =
            self.busy.fetch_update(SeqCst, SeqCst, |busy| Some(busy + free(busy)));
        let runtime = Handle::current();
        let work = || {
            runtime.block_on(lane());
            self.busy.fetch_sub(1, SeqCst);
        };
        thread::scope(|scope| {
            let start =
                |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            let started: Vec<_> = (0..free(busy)).map(start).collect();
            let ended = started.into_iter().map(|thread| {
                thread.context("cannot start a thread")?.join().ok().context("a gate panicked")
            });
            ended.fold(Ok(()), Result::and)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_step_gets_the_free_cpus_and_at_least_one_lane() {
        for (busy, wanted, expected) in [(0, 9, 4), (0, 2, 2), (1, 9, 3), (4, 9, 1), (6, 1, 1)] {
            let lanes = Lanes { cpus: 4, busy: AtomicUsize::new(busy) };
            let (at_once, count) = (Barrier::new(expected), AtomicUsize::new(0));
            let lane = async || {
                if count.fetch_add(1, SeqCst) < expected {
                    at_once.wait();
                }
            };
            lanes.run(wanted, lane).unwrap();
            assert_eq!((count.into_inner(), lanes.busy.into_inner()), (expected, busy));
        }
    }
}
