//! Gives a piece of work a thread of its own, so that it may block.
//!
//! Git, SQLite and file locks all block their caller. Work that shared a task or a worker thread
//! with that caller would stand still, while its limits on time and silence went on running. So
//! each run of a batch and each step of a run has a thread. The runtime's workers are left to
//! drive timers and sockets, however few of them there are.

use std::thread;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// This is what the main thread usually has. A debug build's futures need much of it.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// Starts `work` at once on a new thread, and returns a future of its result.
///
/// All that `work` owns is dropped before the result arrives. If the returned future is dropped,
/// `work` is dropped too, at the next point where it awaits something.
pub(super) fn on_own_thread<T, W>(work: W) -> impl Future<Output = Result<T>> + use<T, W>
where
    T: Send + 'static,
    W: AsyncFnOnce() -> Result<T> + Send + 'static,
{
    let runtime = Handle::current();
    let (mut sender, receiver) = oneshot::channel();
    // Tokio's pool for blocking calls has a fixed size, and a run waits for its steps, so runs
    // that filled the pool would wait for ever.
    let started = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let result = runtime.block_on(async {
            tokio::select! {
                biased;
                () = sender.closed() => None,
                result = work() => Some(result),
            }
        });
        if let Some(result) = result {
            // The send fails only if nobody waits for the result any more.
            let _ = sender.send(result);
        }
    });
    async {
        started.context("cannot start a thread")?;
        receiver.await.context("a thread of the pipeline panicked")?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use futures_util::future::try_join_all;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn more_pieces_of_work_than_workers_can_block_at_once() {
        let all_block = Arc::new(Barrier::new(3));
        let pieces = (0..3).map(|number| {
            let all_block = all_block.clone();
            on_own_thread(async move || {
                tokio::task::yield_now().await;
                all_block.wait();
                Ok(number)
            })
        });
        assert_eq!(try_join_all(pieces).await.unwrap(), [0, 1, 2]);
    }

    #[tokio::test]
    async fn work_is_dropped_when_nobody_waits_for_it() {
        let (owned, was_dropped) = oneshot::channel::<()>();
        drop(on_own_thread(async move || {
            let _owned = owned;
            std::future::pending::<Result<()>>().await
        }));
        assert!(was_dropped.await.is_err());
    }

    #[tokio::test]
    async fn a_panic_is_an_error() {
        let result: Result<()> = on_own_thread(async || panic!("on purpose")).await;
        assert!(result.unwrap_err().to_string().contains("panicked"));
    }
}
