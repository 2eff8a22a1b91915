//! What stops a run from outside: a signal, a request to cancel, or its batch.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use jiff::Timestamp;
use ringwall_sandbox::waiting::Onlooker;
use tokio::time::sleep;

use super::{Run, RunLog};
use crate::pipeline::BatchHalts;
use crate::store::{Event, Stop};

/// A signal or a request to cancel is noticed within this time.
pub(in crate::pipeline) const CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// This error ends a run at once. A step that was under way is resumed when the run is.
#[derive(Debug, thiserror::Error)]
#[error("the run stopped")]
pub struct Halt(pub Stop);

/// Looks out for everything that halts one run, and reports it as a [`Halt`].
#[derive(Clone, Copy)]
pub struct Halts<'a> {
    pub(super) batch: &'a BatchHalts,
    pub(super) log: &'a RunLog,
}

impl Halts<'_> {
    /// Does `work`, unless the run is halted first.
    pub async fn unless_halted<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let halted = async {
            loop {
                self.check()?;
                sleep(CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            halt = halted => halt,
            done = work => done,
        }
    }

    /// Waits for `time`, unless the run is halted first.
    pub async fn sleep(self, time: Duration) -> Result<()> {
        self.unless_halted(sleep(time).map(Ok)).await
    }

    /// Sleeps, and records why. The wait uses no retry and none of the run's time.
    pub(in crate::pipeline) async fn wait(self, reason: &str, time: Duration) -> Result<()> {
        let until = Timestamp::now().checked_add(time).ok();
        self.log.record(Event::Waiting { reason: reason.to_owned(), until })?;
        self.sleep(time).await?;
        self.log.record(Event::Working)
    }

    /// Fails if the run is to halt.
    pub(super) fn check(self) -> Result<()> {
        let stop = if self.batch.signal().is_some() {
            Some(Stop::Interrupted)
        } else if self.log.is_cancel_requested()? {
            Some(Stop::Cancelled)
        } else {
            self.batch.stop()
        };
        match stop {
            Some(stop) => bail!(Halt(stop)),
            None => Ok(()),
        }
    }
}

impl Onlooker for Run {
    fn note(&self, reason: Option<&str>) -> Result<()> {
        let waiting = |reason: &str| Event::Waiting { reason: reason.to_owned(), until: None };
        self.log.record(reason.map_or(Event::Working, waiting))
    }

    fn check(&self) -> Result<()> {
        self.halts().check()
    }
}
