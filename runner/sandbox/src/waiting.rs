//! Lets an engine say why it waits, to whoever has asked it for something.
//!
//! A wait can begin in any call, far below the run that it holds up. So the onlooker belongs to the
//! task. Where there is none, the user is told.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use ringwall_base::error::Failure;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::ui;

/// Several tasks often wait for one thing, so a reason is not given again within this time.
const REPEAT: Duration = Duration::from_secs(60);

static LAST_NOTE: Mutex<Option<(String, Instant)>> = Mutex::new(None);

tokio::task_local! {
    static ONLOOKER: Arc<dyn Onlooker>;
}

pub trait Onlooker: Send + Sync {
    /// Takes note of what is waited for, or that the wait is over.
    fn note(&self, reason: Option<&str>) -> Result<()>;

    /// Fails if the wait is to be given up.
    fn check(&self) -> Result<()>;
}

/// Does `work`, and tells `onlooker` of each wait in it.
pub async fn watched<T>(onlooker: Arc<dyn Onlooker>, work: impl Future<Output = T>) -> T {
    ONLOOKER.scope(onlooker, work).await
}

/// One wait, which ends when this is dropped.
#[derive(Default)]
pub struct Wait {
    reason: Option<String>,
    /// With no onlooker, a signal ends the wait.
    interrupts: Option<Interrupts>,
}

impl Wait {
    /// Call this about once a second. `reason` completes "waits for". An error must end the wait.
    pub fn tell(&mut self, reason: &str) -> Result<()> {
        let is_new = self.reason.replace(reason.to_owned()).is_none_or(|last| last != reason);
        let told = ONLOOKER.try_with(|onlooker| {
            onlooker.check()?;
            if is_new { onlooker.note(Some(reason)) } else { Ok(()) }
        });
        told.unwrap_or_else(|_| self.tell_user(reason, is_new))
    }

    fn tell_user(&mut self, reason: &str, is_new: bool) -> Result<()> {
        if is_new {
            let mut last = LAST_NOTE.lock().unwrap_or_else(PoisonError::into_inner);
            if !last.as_ref().is_some_and(|(said, at)| said == reason && at.elapsed() < REPEAT) {
                ui::note(format_args!("Waiting for {reason}."));
                *last = Some((reason.to_owned(), Instant::now()));
            }
        }
        if self.interrupts.is_none() {
            self.interrupts = Interrupts::if_caught()?;
        }
        let interrupt = self.interrupts.as_mut().and_then(|caught| caught.next().now_or_never());
        interrupt.map_or(Ok(()), |interrupt| Err(Failure::interrupted(interrupt).into()))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if self.reason.is_some() {
            // A log that cannot be written fails the work at its next record.
            let _ = ONLOOKER.try_with(|onlooker| onlooker.note(None));
        }
    }
}
