//! A run follows its pull request, and does what its state calls for.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use ringwall_work::pipeline::RunBranch;
use ringwall_work::store::{Event, QueuePlace, Stop};
use tokio::time::Instant;

use super::status::Action;
use super::{ForgeCalls, Merger, push, queue, read};

/// The pause between two reads of a pull request starts short, for quick CI checks, and grows.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// In a merge queue, an objection counts only if it is read before the queue merges.
const LONGEST_PAUSE_IN_QUEUE: Duration = Duration::from_secs(15);

/// A queue may remove its entry just before the pull request shows as merged.
const MERGE_LAG: Duration = Duration::from_secs(3);

/// Reads the pull request again and again, until there is something to do or `patience` has run
/// out. It returns what [`ringwall_work::pipeline::Deliverer::deliver`] does.
pub(in crate::delivery) async fn follow(
    calls: ForgeCalls<'_>,
    branch: RunBranch<'_>,
    merger: &Merger<'_>,
    number: u64,
    patience: Duration,
) -> Result<Option<Stop>> {
    let ended = until_due(calls, branch, merger, number, patience).await;
    queue::withdraw(calls, QueuePlace::Withdrawn).await.and(ended)
}

async fn until_due(
    calls: ForgeCalls<'_>,
    branch: RunBranch<'_>,
    merger: &Merger<'_>,
    number: u64,
    patience: Duration,
) -> Result<Option<Stop>> {
    let log = calls.log;
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut awaited = None;
    let mut unchanged = (Action::Ended, started);
    loop {
        let status = calls.make(move |run| read::status(run, number)).await?;
        let next = status.next(started.elapsed());
        if next != unchanged.0 {
            unchanged = (next.clone(), Instant::now());
        }
        let lasted = unchanged.1.elapsed();
        // These waits are short or cannot be left, so they go on even when no patience is left.
        let insisted = match next {
            Action::Merge if lasted < status.settling() => Some("checks that have yet to report"),
            Action::Stay if lasted < calls.access.context.policy().forge.wait => {
                Some("the merge queue")
            }
            Action::Dropped if lasted < MERGE_LAG => Some("the merge queue"),
            _ => None,
        };
        let next = insisted.map_or(next, |reason| Action::Wait(reason.into()));
        if !matches!(next, Action::Wait(_)) && awaited.take().is_some() {
            log.record(Event::Working)?;
        }
        let out_of_queue = |how: &str| {
            let reason =
                format!("{} {how}; `ringwall work {}` puts it back", status.pull.url, log.id());
            Some(Stop::Parked { reason })
        };
        let reason = match next {
            Action::Ended => return merger.after_end(&status.pull).await.map(Some),
            Action::Moved => return push::after_foreign_push(calls, branch).await,
            Action::Retarget => return Ok(None),
            Action::Fix(rework) => return rework.send_back(calls, branch).await,
            Action::Park(reason) => return Ok(Some(Stop::Parked { reason })),
            Action::Merge => match merger.merge(status.pull).await? {
                ControlFlow::Break(ended) => return Ok(ended),
                ControlFlow::Continue(()) => continue,
            },
            Action::Withdraw => {
                queue::withdraw(calls, QueuePlace::Withdrawn).await?;
                continue;
            }
            Action::Stay => {
                queue::withdraw(calls, QueuePlace::Dropped).await?;
                return Ok(out_of_queue("was taken out of the merge queue when `wait` ran out"));
            }
            Action::Dropped => {
                queue::record_exit(calls, QueuePlace::Dropped)?;
                return Ok(out_of_queue("left the merge queue without a merge"));
            }
            Action::Leave => return Ok(Some(Stop::Done)),
            Action::Wait(reason) => reason,
        };
        let left = match insisted {
            Some(_) => LONGEST_PAUSE_IN_QUEUE,
            None => patience.saturating_sub(started.elapsed()),
        };
        if left.is_zero() {
            if status.merges {
                return Ok(Some(Stop::Parked { reason: status.parked_for(&reason, log.id()) }));
            }
            log.warn(format!("{} still waits for {reason}", status.pull.url))?;
            return Ok(Some(Stop::Done));
        }
        if awaited.as_ref() != Some(&reason) {
            log.record(Event::Waiting { reason: reason.clone(), until: None })?;
            awaited = Some(reason);
            pause = FIRST_PAUSE;
        }
        calls.halts.sleep(pause.min(left).max(FIRST_PAUSE)).await?;
        pause = pause.mul_f32(1.5).min(LONGEST_PAUSE);
    }
}
