//! How the pipeline hands its work on. The pipeline itself knows no forge.

use anyhow::Result;
use async_trait::async_trait;
use ringwall_policy::{Gate, PathPattern};

use super::{Job, Run};
use crate::store::Stop;

/// A deliverer takes work further than its local branch, such as to a pull request.
///
/// Each run has a thread of its own, so these methods may block.
#[async_trait(?Send)]
pub trait Deliverer: Send + Sync {
    /// Fails if one of these jobs could not be delivered when it is done. The batch calls this
    /// before it starts anything.
    fn check(&self, jobs: &[Job]) -> Result<()>;

    /// Catches up with what has happened elsewhere, so that no model is paid for stale work. A run
    /// calls this before its first step.
    async fn prepare(&self, run: &Run) -> Result<()>;

    /// Delivers a run whose stages have all passed, and says how the run stops. `None` means that
    /// the pipeline has more to do.
    async fn deliver(&self, run: &Run) -> Result<Option<Stop>>;

    /// Tells whoever asked for the work that its run has stopped.
    async fn report(&self, run: &Run, stop: &Stop) -> Result<()>;

    /// Returns the paths that are protected in this job, besides those that the policy lists.
    fn protected_paths(&self, job: &Job) -> Result<Vec<PathPattern>>;

    /// Returns the gates that this job runs in place of the project's, if it has its own.
    fn own_gates(&self, job: &Job) -> Option<Vec<Gate>>;

    /// Returns more text for the role's prompt, if this job asks its reviewer for a plan. The
    /// reviewer's findings are then the items of that plan, and do not send the work back.
    fn planning_prompt(&self, job: &Job) -> Option<&'static str>;

    /// Says whether `error` comes from a call to a forge.
    fn is_forge_error(&self, error: &anyhow::Error) -> bool;
}

/// This deliverer leaves all work on its local branch.
pub struct LeaveOnBranch;

#[async_trait(?Send)]
impl Deliverer for LeaveOnBranch {
    fn check(&self, _: &[Job]) -> Result<()> {
        Ok(())
    }

    async fn prepare(&self, _: &Run) -> Result<()> {
        Ok(())
    }

    async fn deliver(&self, _: &Run) -> Result<Option<Stop>> {
        Ok(Some(Stop::Done))
    }

    async fn report(&self, _: &Run, _: &Stop) -> Result<()> {
        Ok(())
    }

    fn protected_paths(&self, _: &Job) -> Result<Vec<PathPattern>> {
        Ok(Vec::new())
    }

    fn own_gates(&self, _: &Job) -> Option<Vec<Gate>> {
        None
    }

    fn planning_prompt(&self, _: &Job) -> Option<&'static str> {
        None
    }

    fn is_forge_error(&self, _: &anyhow::Error) -> bool {
        false
    }
}
