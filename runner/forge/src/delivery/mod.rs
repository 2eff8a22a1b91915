//! Delivery joins the pipeline to a forge.
//!
//! [`ForgeDelivery`] is the pipeline's [`Deliverer`]: it pushes landed work, and sees its pull
//! request through to the merge. The other parts bring work in from a forge:
//!
//! - [`Intake`] makes units of issues, for `ringwall work`.
//! - [`PendingReview`] reviews a branch or a pull request, for `ringwall review`.
//! - [`RequestedChanges`] works on a pull request's review threads, for `ringwall address`.
//! - [`WatchQueue`] finds what is due, for `ringwall watch`.

mod access;
mod address;
mod intake;
mod issue_notices;
mod pull;
mod review;
mod rules;
mod watch;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use ringwall_policy::{Gate, PathPattern};
use ringwall_work::pipeline::{Deliverer, Job, Run};
use ringwall_work::store::Stop;
use tokio::sync::Mutex;

use self::access::goes_to_forge;
pub use self::access::{ForgeAccess, choose_delivery};
pub use self::address::RequestedChanges;
pub use self::intake::Intake;
pub use self::pull::request::ThreadRequest;
use self::pull::{ForgeCalls, Merger};
pub use self::review::{FinishedReview, PendingReview};
pub use self::watch::WatchQueue;
use crate::api;
use crate::forge::TokenUse;

/// Takes the work of one batch to pull requests. Work that is not meant for the forge stays on its
/// local branch.
pub struct ForgeDelivery {
    access: ForgeAccess,
    /// How long a run waits for CI checks and for people.
    patience: Duration,
    /// A run holds this from its merge until that merge is validated.
    merging: Mutex<()>,
}

impl ForgeDelivery {
    /// Makes a delivery whose runs wait for the forge as long as `wait` under `[forge]` says.
    pub fn new(access: &ForgeAccess) -> ForgeDelivery {
        let patience = access.context.policy().forge.wait;
        ForgeDelivery { access: access.clone(), patience, merging: Mutex::new(()) }
    }

    /// Makes a delivery whose runs stop when they would have to wait for the forge.
    pub fn without_waiting(access: &ForgeAccess) -> ForgeDelivery {
        ForgeDelivery { patience: Duration::ZERO, ..ForgeDelivery::new(access) }
    }

    fn merger<'a>(&'a self, run: &'a Run) -> Merger<'a> {
        Merger::new(ForgeCalls::new(&self.access, run), run, &self.merging)
    }
}

#[async_trait(?Send)]
impl Deliverer for ForgeDelivery {
    fn check(&self, jobs: &[Job]) -> Result<()> {
        let context = &self.access.context;
        let mut delivered = Vec::new();
        for job in jobs {
            delivered.extend(goes_to_forge(context, job)?.then_some(&job.subject));
        }
        if delivered.is_empty() {
            return Ok(());
        }
        if delivered.iter().any(|subject| subject.is_whole_pipeline()) {
            self.access.require_delivery()?;
        } else {
            self.access.follow_forge()?.require(TokenUse::Push)?;
        }
        let forge = self.access.forge()?;
        let settings = &context.policy().forge;
        delivered.iter().try_for_each(|subject| rules::check_push(forge, settings, &subject.branch))
    }

    async fn prepare(&self, run: &Run) -> Result<()> {
        if !goes_to_forge(&self.access.context, &run.job)? {
            return Ok(());
        }
        let calls = ForgeCalls::new(&self.access, run);
        pull::catch_up(calls, &self.merger(run)).await?;
        issue_notices::tell(calls, None).await
    }

    async fn deliver(&self, run: &Run) -> Result<Option<Stop>> {
        if !goes_to_forge(&self.access.context, &run.job)? {
            return Ok(Some(Stop::Done));
        }
        self.prepare(run).await?;
        let calls = ForgeCalls::new(&self.access, run);
        let Some(number) = pull::publish(calls, run.branch(), run.protected_paths()).await? else {
            return Ok(None);
        };
        pull::follow(calls, run.branch(), &self.merger(run), number, self.patience).await
    }

    async fn report(&self, run: &Run, stop: &Stop) -> Result<()> {
        if !goes_to_forge(&self.access.context, &run.job)? {
            return Ok(());
        }
        issue_notices::tell(ForgeCalls::new(&self.access, run), Some(stop)).await
    }

    fn protected_paths(&self, job: &Job) -> Result<Vec<PathPattern>> {
        if !goes_to_forge(&self.access.context, job)? {
            return Ok(Vec::new());
        }
        let ci_file = self.access.connected().and_then(|forge| forge.about.ci_file.as_deref());
        Ok(pull::ci::patterns(ci_file))
    }

    fn own_gates(&self, job: &Job) -> Option<Vec<Gate>> {
        pull::validate::gates(job)
    }

    fn planning_prompt(&self, job: &Job) -> Option<&'static str> {
        address::planning_prompt(job)
    }

    fn is_forge_error(&self, error: &anyhow::Error) -> bool {
        error.is::<api::RequestError>()
    }
}
