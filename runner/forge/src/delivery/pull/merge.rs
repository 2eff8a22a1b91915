//! A run merges its pull request, and has the merge validated.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use ringwall_work::pipeline::{Batch, Run, RunBranch, commits};
use ringwall_work::store::{Delivery, Stop, Subject};
use ringwall_work::workspace;
use tokio::sync::{Mutex, MutexGuard};

use super::status::Action;
use super::{ForgeCalls, read, validate};
use crate::forge::{MergeResult, Pull, PullState};

/// Merges one run's pull request. The merges of a batch happen one at a time, and each is validated
/// before the next.
pub(in crate::delivery) struct Merger<'a> {
    calls: ForgeCalls<'a>,
    branch: RunBranch<'a>,
    subject: &'a Subject,
    /// The batch in which `validate` runs.
    batch: &'a Arc<Batch>,
    merging: &'a Mutex<()>,
}

impl<'a> Merger<'a> {
    pub(in crate::delivery) fn new(
        calls: ForgeCalls<'a>,
        run: &'a Run,
        merging: &'a Mutex<()>,
    ) -> Merger<'a> {
        Merger {
            calls,
            branch: run.branch(),
            subject: &run.job.subject,
            batch: &run.batch,
            merging,
        }
    }

    /// Merges the pull request, and says how the run stops. `None` means that there is more to do
    /// first.
    pub(super) async fn merge(&self, pull: Pull) -> Result<Option<Stop>> {
        let turn = self.wait_for_turn().await?;
        // The last validation may have failed, or a runner may have been killed just after a merge.
        if validate::is_due(self.batch)?
            && let Some(stop) = validate::run(self.batch, self.calls.access).await?
        {
            return Ok(Some(stop));
        }
        let refusal = match self.merge_if_still_due(pull.number).await? {
            MergeResult::Refused(refusal) => refusal,
            MergeResult::Withheld => return Ok(None),
            MergeResult::Done => {
                self.report_late_holds(pull).await?;
                return self.after_merge().await.map(Some);
            }
        };
        drop(turn);
        // Protected branches often take only work that is up to date with them.
        let repository = &self.batch.context.repository;
        let head = self.calls.log.tips()?.head;
        let base = self.batch.context.upstream.tip()?;
        let branch = &self.subject.branch;
        let updated =
            commits::merge(repository, &head, &base, &format!("Bring {branch} up to date"))?;
        // No push helps with these refusals, and a push could dismiss the approvals that there are.
        let message = refusal.to_lowercase();
        let may_help = !["401", "403", "409", "approv"].iter().any(|sign| message.contains(sign));
        if let Some(updated) = updated.filter(|updated| may_help && *updated != head) {
            workspace::land(repository, branch, &updated, &[])?;
            if self.branch.follow()? {
                return Ok(None);
            }
        }
        Ok(Some(Stop::Parked {
            reason: format!("the forge will not merge {}: {refusal}", pull.url),
        }))
    }

    /// Merges, after reading the pull request once more, since the wait for a turn may have been
    /// long.
    async fn merge_if_still_due(&self, number: u64) -> Result<MergeResult> {
        let is_halted = Arc::new(AtomicBool::new(false));
        let sees_halt = is_halted.clone();
        let mut merging = pin!(self.calls.make_even_if_halted(move |run| {
            let is_wanted = || {
                let next = read::status(run, number)?.next(Default::default());
                Ok(next == Action::Merge && !sees_halt.load(Ordering::Relaxed))
            };
            run.forge.merge(
                number,
                &run.progress.require_tips()?.head,
                run.context.policy().forge.method.unwrap_or(ringwall_policy::MergeMethod::Merge),
                is_wanted,
            )
        }));
        let halt = match self.calls.halts.unless_halted(async { Ok(merging.as_mut().await) }).await
        {
            Ok(ended) => return ended,
            Err(halt) => halt,
        };
        // A cancel must wait for this, or the merge could happen with nobody to validate it.
        is_halted.store(true, Ordering::Relaxed);
        match merging.await? {
            MergeResult::Done => Ok(MergeResult::Done),
            _ => Err(halt),
        }
    }

    /// Warns of holds that came too late. No forge can merge on the condition that nobody has
    /// commented since the pull request was last read.
    async fn report_late_holds(&self, pull: Pull) -> Result<()> {
        let url = pull.url.clone();
        match self.calls.make(move |run| run.forge.holds(&pull)).await {
            Ok(holds) => holds.iter().try_for_each(|hold| {
                self.calls
                    .log
                    .warn(format!("{} commented just as it was merged; see {url}", hold.login))
            }),
            Err(error) => {
                self.calls.log.warn(format!("cannot tell whether {url} has new comments: {error}"))
            }
        }
    }

    /// Says how the run stops, given that its pull request has been closed or merged.
    pub(super) async fn after_end(&self, pull: &Pull) -> Result<Stop> {
        if pull.state == PullState::Closed {
            self.calls.log.record_delivery(Delivery::Closed)?;
            return Ok(Stop::Parked {
                reason: format!("{} was closed; reopen it to go on", pull.url),
            });
        }
        if !self.subject.is_whole_pipeline() {
            return Ok(Stop::Done);
        }
        let _turn = self.wait_for_turn().await?;
        self.after_merge().await
    }

    async fn after_merge(&self) -> Result<Stop> {
        self.calls.make_even_if_halted(|run| run.forge.fetch_base()).await?;
        self.calls.log.record_delivery(Delivery::Merged)?;
        Ok(validate::run(self.batch, self.calls.access).await?.unwrap_or(Stop::Done))
    }

    async fn wait_for_turn(&self) -> Result<MutexGuard<'a, ()>> {
        self.calls.halts.unless_halted(async { Ok(self.merging.lock().await) }).await
    }
}
