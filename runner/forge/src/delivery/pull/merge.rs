//! A run merges its pull request, and has the merge validated.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use ringwall_work::pipeline::{Batch, Run, RunBranch, commits};
use ringwall_work::store::{Delivery, QueuePlace, Stop, Subject};
use ringwall_work::workspace;
use tokio::sync::{Mutex, MutexGuard};

use super::rounds::Round;
use super::threads::Conversation;
use super::{ForgeCalls, RunView, queue, read, validate};
use crate::delivery::rules;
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

    /// Merges the pull request. It continues if that is now in the merge queue. Otherwise it breaks
    /// with how the run stops, or with `None` if there is more to do first.
    pub(super) async fn merge(&self, pull: Pull) -> Result<ControlFlow<Option<Stop>>> {
        let turn = self.wait_for_turn().await?;
        // The last validation may have failed, or a runner may have been killed just after a merge.
        if validate::is_due(self.batch)?
            && let Some(stop) = validate::run(self.batch, self.calls.access).await?
        {
            return Ok(ControlFlow::Break(Some(stop)));
        }
        let own = pull.clone();
        self.calls.make(move |run| resolve_settled(run, &own)).await?;
        let ended = match self.merge_if_still_due(pull.number).await? {
            MergeResult::Queued => return Ok(ControlFlow::Continue(())),
            MergeResult::Done => {
                self.report_late_holds(pull).await?;
                Some(self.after_merge().await?)
            }
            MergeResult::Withheld => None,
            MergeResult::Behind => {
                drop(turn);
                self.bring_up_to_date(&pull)?
            }
            // No push helps with any other refusal, and a push could dismiss approvals.
            MergeResult::Refused(refusal) => Some(refused(&pull, &refusal)),
        };
        Ok(ControlFlow::Break(ended))
    }

    /// Merges the reference branch into the work, which the pipeline then takes up again.
    fn bring_up_to_date(&self, pull: &Pull) -> Result<Option<Stop>> {
        const BEHIND: &str = "it is behind its base";
        let repository = &self.batch.context.repository;
        let head = self.calls.log.tips()?.head;
        let base = self.batch.context.upstream.tip()?;
        let branch = &self.subject.branch;
        let updated =
            commits::merge(repository, &head, &base, &format!("Bring {branch} up to date"))?;
        let Some(updated) = updated.filter(|updated| *updated != head) else {
            return Ok(Some(refused(pull, BEHIND)));
        };
        if let Some(stop) = Round::Update.take(self.calls, BEHIND)? {
            return Ok(Some(stop));
        }
        workspace::land(repository, branch, &updated, &[])?;
        Ok((!self.branch.follow()?).then(|| refused(pull, BEHIND)))
    }

    /// Merges, after reading the pull request once more, since the wait for a turn may have been
    /// long.
    async fn merge_if_still_due(&self, number: u64) -> Result<MergeResult> {
        if self.calls.make(|run| Ok(run.forge.rules()?.has_queue)).await?
            && !queue::record_entry(self.calls, self.calls.log.tips()?.head)?
        {
            let times = queue::MAX_ENTRIES;
            return Ok(MergeResult::Refused(format!("it had to leave the queue {times} times")));
        }
        let may_be_sent = Arc::new(AtomicBool::new(false));
        let sends = may_be_sent.clone();
        let is_halted = Arc::new(AtomicBool::new(false));
        let sees_halt = is_halted.clone();
        let mut merging = pin!(self.calls.make_even_if_halted(move |run| {
            let is_wanted = || {
                let is_due =
                    read::status(run, number)?.may_merge() && !sees_halt.load(Ordering::Relaxed);
                sends.fetch_or(is_due, Ordering::Relaxed);
                Ok(is_due)
            };
            let method = rules::method(run.forge.rules()?, &run.context.policy().forge);
            run.forge.merge(number, &run.progress.require_tips()?.head, method, is_wanted)
        }));
        let (result, halt) =
            match self.calls.halts.unless_halted(async { Ok(merging.as_mut().await) }).await {
                Ok(ended) => (ended, None),
                // A cancel must wait for this, or the merge could happen with nobody to validate it.
                Err(halt) => {
                    is_halted.store(true, Ordering::Relaxed);
                    (merging.await, Some(halt))
                }
            };
        let may_be_queued = match &result {
            Ok(result) => matches!(result, MergeResult::Done | MergeResult::Queued),
            Err(_) => may_be_sent.load(Ordering::Relaxed),
        };
        if !may_be_queued {
            queue::record_exit(self.calls, QueuePlace::Withdrawn)?;
        }
        let result = result?;
        halt.filter(|_| result != MergeResult::Done).map_or(Ok(result), Err)
    }

    /// Warns of holds that came too late. No forge can merge on the condition that nobody has
    /// commented since the pull request was last read.
    async fn report_late_holds(&self, pull: Pull) -> Result<()> {
        let url = pull.url.clone();
        let holds = move |run: RunView| {
            Conversation::empty(run.forge, &run.context.policy().forge, &pull).holds()
        };
        match self.calls.make(holds).await {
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
        if queue::latest(&self.calls.log.progress().delivery).is_some() {
            self.report_late_holds(pull.clone()).await?;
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

/// Resolves the threads in which nothing is left to do, if the rules want every thread resolved.
fn resolve_settled(run: RunView, pull: &Pull) -> Result<()> {
    let forge = run.forge;
    if !forge.rules()?.wants_resolved_threads {
        return Ok(());
    }
    let conversation = Conversation::read(forge, &run.context.policy().forge, pull)?;
    conversation.settled().try_for_each(|thread| forge.resolve(pull.number, thread))
}

fn refused(pull: &Pull, why: &str) -> Stop {
    Stop::Parked { reason: format!("the forge will not merge {}: {why}", pull.url) }
}
