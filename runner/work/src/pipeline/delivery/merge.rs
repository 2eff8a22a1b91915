//! The merge, and the `validate` command after it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use ringwall_base::git::Branch;
use ringwall_policy::{GATES_ROLE, Gate};

use super::sight::Next;
use crate::forge::{MergeResult, Pull, PullState};
use crate::pipeline::{Job, Progress, Run, Tips, history};
use crate::store::{Cause, Delivery, Move, Phase, RunFilter, RunState, Stage, Stop, Subject};
use crate::workspace;

/// The name of the command's run, its stage and its one gate.
const VALIDATE: &str = "validate";

/// Every run needs a branch. One whose name starts like this exists only while its run does.
pub(in crate::pipeline) const SCRATCH: &str = "ringwall.scratch/";

impl Run {
    /// Merges happen one at a time, and each is validated before the next.
    pub(super) async fn merge_pull(&self, pull: Pull) -> Result<Option<Stop>> {
        let turn = self.unless_halted(async { Ok(self.bench.merging.lock().await) }).await?;
        // The last one may have failed, or a runner may have been killed just after a merge.
        if self.has_merged_before()?
            && let Some(stop) = self.validate().await?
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
        let (repository, head, base) =
            (&self.crew().repository, self.tips()?.head, self.upstream()?);
        let branch = &self.job.subject.branch;
        let updated =
            history::merge(repository, &head, &base, &format!("Bring {branch} up to date"))?;
        // No push helps with these, and it could dismiss the approvals that there are.
        let words = refusal.to_lowercase();
        let may_help = !["401", "403", "409", "approv"].iter().any(|it| words.contains(it));
        if let Some(updated) = updated.filter(|updated| may_help && *updated != head) {
            workspace::land(repository, branch, &updated, &[])?;
            if self.follow_branch()? {
                return Ok(None);
            }
        }
        Ok(Some(Stop::Parked {
            reason: format!("the forge will not merge {}: {refusal}", pull.url),
        }))
    }

    /// Looks once more, since the turn may have been long in coming, and merges.
    async fn merge_if_still_due(&self, number: u64) -> Result<MergeResult> {
        let is_halted = Arc::new(AtomicBool::new(false));
        let sees_halt = is_halted.clone();
        let mut merging = pin!(self.insist(move |case| {
            let is_wanted = || {
                let next = case.look(number)?.next(Default::default());
                Ok(next == Next::Merge && !sees_halt.load(Ordering::Relaxed))
            };
            case.forge.merge(number, &case.tips()?.head, case.crew.policy().forge.method, is_wanted)
        }));
        let halt = match self.unless_halted(async { Ok(merging.as_mut().await) }).await {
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

    /// No forge can merge on the condition that nobody has commented since the last look.
    async fn report_late_holds(&self, pull: Pull) -> Result<()> {
        let url = pull.url.clone();
        match self.ask(move |case| case.forge.holds(&pull)).await {
            Ok(holds) => holds.iter().try_for_each(|hold| {
                self.warn(format!("{} commented just as it was merged; see {url}", hold.login))
            }),
            Err(error) => self.warn(format!("cannot tell whether {url} has new comments: {error}")),
        }
    }

    pub(super) async fn ended(&self, pull: &Pull) -> Result<Stop> {
        if pull.state == PullState::Closed {
            self.note(Delivery::Closed)?;
            return Ok(Stop::Parked {
                reason: format!("{} was closed; reopen it to go on", pull.url),
            });
        }
        if !self.job.subject.is_whole_pipeline() {
            return Ok(Stop::Done);
        }
        let _turn = self.unless_halted(async { Ok(self.bench.merging.lock().await) }).await?;
        self.after_merge().await
    }

    async fn after_merge(&self) -> Result<Stop> {
        self.insist(|case| case.forge.fetch_base()).await?;
        self.note(Delivery::Merged)?;
        Ok(self.validate().await?.unwrap_or(Stop::Done))
    }

    /// Runs the command on the reference branch, unless it has judged that commit. If it does not
    /// pass, the batch starts no further step.
    async fn validate(&self) -> Result<Option<Stop>> {
        let Some(command) = self.crew().policy().forge.validate.clone() else { return Ok(None) };
        let tip = self.upstream()?;
        let stage = Stage {
            name: VALIDATE.into(),
            role: GATES_ROLE.into(),
            phase: Phase::Gates,
            terms: vec![command],
        };
        let passed = self.last_validation()?.filter(|(state, last)| {
            *state == RunState::Done
                && last.tips.as_ref().is_some_and(|it| it.head == tip)
                && last.stages == [stage.clone()]
        });
        if passed.is_some() {
            return Ok(None);
        }
        let (branch, base): (Branch, _) =
            (format!("{SCRATCH}{VALIDATE}").parse()?, &self.crew().forge()?.base);
        let title = format!("{base} at {}", tip.short());
        let subject = Subject {
            command: VALIDATE.into(),
            unit: None,
            variant: None,
            title,
            branch,
            task: None,
        };
        let run = Run::queue(
            &self.bench,
            Job { subject, stages: vec![stage], after: Vec::new(), run: None },
        )?;
        let stop = run.drive_at(Tips { base: tip.clone(), head: tip.clone() }).await;

        let (id, stop) = (run.progress().id, stop?);
        let Stop::Failed { cause, .. } = stop else {
            return Ok(Some(stop).filter(|it| *it != Stop::Done));
        };
        // A fault of the machine stops the batch too, since the merge is still not judged.
        let (cause, outcome) = match cause {
            Cause::Rounds => (Cause::Validate, "fails"),
            other => (other, "could not be run"),
        };
        let reason = format!(
            "`validate` {outcome} on {base} at {}; see `ringwall status {id}`",
            tip.short()
        );
        self.bench.broken.get_or_init(|| reason.clone());
        Ok(Some(Stop::Failed { cause, reason }))
    }

    /// The gates of a run that validates, in place of the project's.
    pub(in crate::pipeline) fn validation(&self) -> Option<Vec<Gate>> {
        let gate = |run: &String| Gate {
            name: VALIDATE.into(),
            run: run.clone(),
            owner: None,
            time: None,
        };
        let commands = self.job.stages.iter().flat_map(|stage| &stage.terms);
        (self.job.subject.command == VALIDATE).then(|| commands.map(gate).collect())
    }

    fn has_merged_before(&self) -> Result<bool> {
        if self.crew().policy().forge.validate.is_none() {
            return Ok(false);
        }
        let (store, project) = (&self.bench.store, Some(self.crew().project.key()));
        for run in store.runs(&RunFilter { project, ..RunFilter::default() })? {
            if run.command == VALIDATE
                || Progress::load(store, run.id)?.delivery.contains(&Delivery::Merged)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn last_validation(&self) -> Result<Option<(RunState, Progress)>> {
        let (store, project) = (&self.bench.store, Some(self.crew().project.key()));
        let branch = format!("{SCRATCH}{VALIDATE}");
        let filter =
            RunFilter { project, branch: Some(&branch), limit: Some(1), ..RunFilter::default() };
        let last = store.runs(&filter)?.pop();
        last.map(|run| Ok((run.state, Progress::load(store, run.id)?))).transpose()
    }

    /// Drives a run that only reads, on these commits.
    pub(super) fn drive_at(&self, tips: Tips) -> futures_util::future::BoxFuture<'_, Result<Stop>> {
        Box::pin(async move {
            let branch = &self.job.subject.branch;
            let is_scratch = branch.as_str().starts_with(SCRATCH);
            if is_scratch {
                let put = self.crew().repository.git([
                    "branch",
                    "--force",
                    branch.as_str(),
                    tips.head.as_str(),
                ]);
                put.run().with_context(|| format!("cannot make {branch}"))?;
            }
            if self.progress().tips.is_none() {
                self.moved(tips, Move::Commits)?;
            }
            let stop = self.drive().await;
            if is_scratch {
                self.crew().repository.git(["update-ref", "-d", &branch.reference()]).run()?;
            }
            stop
        })
    }
}
