//! A batch is all the runs that one command works on.

mod display;
mod halts;
mod lanes;
mod sandboxes;
mod schedule;

use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use ringwall_base::ui;
use ringwall_sandbox::Launcher;

pub(super) use self::display::ProgressDisplay;
pub use self::halts::BatchHalts;
pub use self::sandboxes::BatchSandboxes;
pub use self::schedule::{rank, work};
use super::prune::prune_if_due;
use super::{Deliverer, Job, ProjectContext};
use crate::store::{Phase, Store};

/// Holds the parts that the runs of one command share.
pub struct Batch {
    pub context: Arc<ProjectContext>,
    pub store: Store,
    /// A second connection to the event log, which only reads. A write may wait for another
    /// process while it holds `store`, and that must not hold up the reads of other steps.
    pub(super) reader: Store,
    pub sandboxes: BatchSandboxes,
    pub halts: BatchHalts,
    pub(super) deliverer: Box<dyn Deliverer>,
    pub(super) display: Arc<ProgressDisplay>,
    pub(super) spending: BatchSpending,
    /// Whether a run asks the user before each step but its first.
    pub(super) stepwise: bool,
    /// Each command that has runs shares this lock, so that the last to end can tell that it is.
    command_lock: File,
}

/// What a batch has cost so far, in dollars.
#[derive(Default)]
pub(super) struct BatchSpending(Mutex<f64>);

impl Batch {
    /// Checks that `jobs` could run and be delivered, and readies the engine and the image for
    /// them. Once it has returned, a signal stops the runs in order.
    pub async fn new(
        context: Arc<ProjectContext>,
        deliverer: impl Deliverer + 'static,
        launcher: Launcher,
        jobs: &[Job],
        stepwise: bool,
    ) -> Result<Arc<Batch>> {
        let mut stages: Vec<_> = jobs.iter().flat_map(|job| job.stages.clone()).collect();
        stages.sort_by(|one, other| one.role.cmp(&other.role));
        stages.dedup();
        deliverer.check(jobs)?;
        context.roles().check(&stages)?;
        if stages.iter().any(|stage| stage.phase == Phase::Land) {
            context.repository.check_signing()?;
        }
        let store = Store::open()?;
        let sandboxes = BatchSandboxes::prepare(&context, launcher, &stages).await?;
        Ok(Arc::new(Batch {
            halts: BatchHalts::start(context.pipeline().batch_time)?,
            command_lock: store.lock_for_command()?,
            reader: Store::open()?,
            deliverer: Box::new(deliverer),
            display: Arc::default(),
            spending: BatchSpending::default(),
            context,
            store,
            sandboxes,
            stepwise,
        }))
    }
}

/// A command prunes the history when its runs are over, so that it neither waits for the pruning
/// nor loses one of its runs to it.
impl Drop for Batch {
    fn drop(&mut self) {
        // Another command may have yet to report a run that is over, so only the last one prunes.
        let lock = &self.command_lock;
        let is_last = lock.unlock().is_ok() && lock.try_lock().is_ok() && lock.unlock().is_ok();
        if is_last
            && self.halts.signal().is_none()
            && let Err(error) = prune_if_due(&self.store, &self.context.history)
        {
            ui::warn(format_args!("cannot prune old runs: {error:#}"));
        }
    }
}

impl BatchSpending {
    pub(super) fn add(&self, dollars: f64) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) += dollars;
    }

    pub(super) fn total(&self) -> f64 {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
