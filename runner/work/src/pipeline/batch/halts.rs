//! What stops all the runs of a batch.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::store::{Cause, Stop};

/// A batch is halted by a signal, by its `batch_time`, or by a merge that fails `validate`.
pub struct BatchHalts {
    signal: watch::Receiver<Option<Exit>>,
    deadline: Option<Instant>,
    blocked: OnceLock<String>,
}

impl BatchHalts {
    /// Starts the batch's clock. It also catches signals, so that they stop the runs in order.
    pub(in crate::pipeline) fn start(time: Option<Duration>) -> Result<BatchHalts> {
        let mut interrupts = Interrupts::catch()?;
        let (signalled, signal) = watch::channel(None);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    interrupt = interrupts.next() => signalled.send_replace(Some(interrupt.exit)),
                    () = signalled.closed() => break,
                };
            }
        });
        let deadline = time.and_then(|time| Instant::now().checked_add(time));
        Ok(BatchHalts { signal, deadline, blocked: OnceLock::new() })
    }

    /// Returns the exit code of the signal that was caught, if one was.
    pub fn signal(&self) -> Option<Exit> {
        *self.signal.borrow()
    }

    /// Stops every run of the batch as blocked. Only the first reason is kept.
    pub fn block(&self, reason: String) {
        self.blocked.get_or_init(|| reason);
    }

    /// Returns the reason that [`BatchHalts::block`] was given, if it was called.
    pub fn blocked(&self) -> Option<&String> {
        self.blocked.get()
    }

    /// Says how the runs stop, if the batch is blocked or out of time.
    pub(in crate::pipeline) fn stop(&self) -> Option<Stop> {
        if let Some(reason) = self.blocked() {
            return Some(Stop::Blocked { reason: reason.clone() });
        }
        self.deadline.filter(|deadline| Instant::now() >= *deadline).map(|_| Stop::Failed {
            cause: Cause::Time,
            reason: "the batch reached its `batch_time`".into(),
        })
    }
}
