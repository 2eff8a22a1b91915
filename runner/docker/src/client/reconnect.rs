//! Outlasts a cut connection to the engine, as when a proxy in front of its socket restarts.

use std::io;
use std::sync::PoisonError;
use std::time::Duration;

use bollard::errors::Error;
use ringwall_sandbox::engine::Fault;
use tokio::time::{Instant, sleep};

use super::Client;

/// An engine that has not answered for this long is given up, and calls fail at once until it does.
const PATIENCE: Duration = Duration::from_secs(30);

const PAUSE: Duration = Duration::from_millis(100);

/// A call that is cut this often in a row, each time within [`SOON`], is given up.
const MAX_QUICK_CUTS: u32 = 50;
const SOON: Duration = Duration::from_secs(2);

impl Client {
    /// Makes a call, and makes it again whenever its connection is cut. Use this only for a call
    /// that does no harm if it has already had its effect.
    pub(super) async fn repeating<T, Call: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> Call,
    ) -> Result<T, Error> {
        let mut quick_cuts = 0;
        loop {
            let started = Instant::now();
            let result = call().await;
            quick_cuts = if started.elapsed() < SOON { quick_cuts + 1 } else { 0 };
            if !result.as_ref().is_err_and(is_cut) {
                *self.silent_since.lock().unwrap_or_else(PoisonError::into_inner) = None;
                return result;
            }
            if quick_cuts > MAX_QUICK_CUTS || !self.reconnect().await {
                return result;
            }
        }
    }

    /// Waits until the engine answers again, and says whether it did.
    pub(crate) async fn reconnect(&self) -> bool {
        loop {
            sleep(PAUSE).await;
            let is_silent = self.docker.ping().await.is_err_and(|error| is_cut(&error));
            let mut since = self.silent_since.lock().unwrap_or_else(PoisonError::into_inner);
            *since = is_silent.then(|| since.unwrap_or_else(Instant::now));
            match *since {
                None => return true,
                Some(since) if since.elapsed() > PATIENCE => return false,
                Some(_) => {}
            }
        }
    }
}

/// Whether `error` comes from a call to the engine, and how that failed.
pub(crate) fn fault_of(error: &anyhow::Error) -> Option<Fault> {
    let error = error.chain().find_map(|cause| cause.downcast_ref::<Error>())?;
    Some(if is_cut(error) { Fault::Cut } else { Fault::Refused })
}

/// Marks `error`, from a stream of the engine's, as a [`Fault::Cut`].
pub(crate) fn cut(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> anyhow::Error {
    Error::from(io::Error::other(error)).into()
}

fn is_cut(error: &Error) -> bool {
    matches!(
        error,
        Error::IOError { .. } | Error::HyperResponseError { .. } | Error::HyperLegacyError { .. }
    )
}
