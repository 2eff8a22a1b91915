//! What follows the landing: the push, the pull request, its CI checks and reviews, and the merge.
//!
//! Nothing here remembers what it was doing. Each pass reads the run's events and the forge, and
//! does what is missing, so a runner can be killed at any point.

mod calls;
pub(super) mod ci;
mod merge;
pub(super) mod proposal;
mod push;
pub(super) mod read;
mod remote_branch;
mod rework;
mod stack;
pub(super) mod status;
pub(super) mod threads;
pub(super) mod validate;

use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_work::pipeline::{Halt, Progress, ProtectedPaths, RunBranch};
use ringwall_work::store::{Delivery, Event, Stop};
use tokio::time::Instant;

pub(super) use self::calls::{ForgeCalls, RunView};
pub(super) use self::merge::Merger;
use self::status::Action;
use super::review::post_own_review;
use crate::forge::{Forge, Pull, PullState};

/// The pause between two reads of a pull request starts short, for quick CI checks, and grows.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Takes in what has happened on the forge. It halts the run if its pull request is over.
pub(super) async fn catch_up(calls: ForgeCalls<'_>, merger: &Merger<'_>) -> Result<()> {
    let pull = calls.make(|run| own_pull(run.forge, run.progress)).await?;
    if let Some(pull) = pull.filter(|pull| pull.state != PullState::Open) {
        bail!(Halt(merger.after_end(&pull).await?));
    }
    calls.make(|run| run.remote_branch().refresh_start(run.progress.tips.is_some())).await?;
    push::take_in(calls).await
}

/// Pushes the work, opens or updates its pull request, and returns the number of that. `None`
/// means that the pipeline has more to do first.
pub(super) async fn publish(
    calls: ForgeCalls<'_>,
    branch: RunBranch<'_>,
    protected: ProtectedPaths<'_>,
) -> Result<Option<u64>> {
    if branch.follow()? || !push::push(calls, branch, protected).await? {
        return Ok(None);
    }
    let Pull { number, url, .. } = calls.make(proposal::propose).await?;
    calls.log.record_delivery(Delivery::Opened { number, url })?;
    let posted = calls.make(move |RunView { context, forge, progress, .. }| {
        let reviewed = post_own_review(forge, &context.repository, progress, number);
        reviewed.and(threads::answer_all(forge, progress, number))
    });
    posted.await.map(|()| Some(number))
}

/// Reads the pull request again and again, until there is something to do or `patience` has run
/// out. It returns what [`ringwall_work::pipeline::Deliverer::deliver`] does.
pub(super) async fn follow(
    calls: ForgeCalls<'_>,
    branch: RunBranch<'_>,
    merger: &Merger<'_>,
    number: u64,
    patience: Duration,
    returns: &mut u32,
) -> Result<Option<Stop>> {
    let log = calls.log;
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut awaited = None;
    let mut green_since = None;
    loop {
        let status = calls.make(move |run| read::status(run, number)).await?;
        let mut next = status.next(started.elapsed());
        green_since = (next == Action::Merge).then(|| green_since.unwrap_or_else(Instant::now));
        if green_since.is_some_and(|since| since.elapsed() < status.settling()) {
            next = Action::Wait("checks that have yet to report".into());
        }
        if !matches!(next, Action::Wait(_)) && awaited.take().is_some() {
            log.record(Event::Working)?;
        }
        let reason = match next {
            Action::Ended => return merger.after_end(&status.pull).await.map(Some),
            Action::Moved => return push::after_foreign_push(calls, branch).await,
            Action::Retarget => return Ok(None),
            Action::Fix(rework) => return rework.send_back(calls, branch, returns).await,
            Action::Park(reason) => return Ok(Some(Stop::Parked { reason })),
            Action::Merge => return merger.merge(status.pull).await,
            Action::Leave => return Ok(Some(Stop::Done)),
            Action::Wait(reason) => reason,
        };
        let left = patience.saturating_sub(started.elapsed());
        if left.is_zero() && green_since.is_none() {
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

/// Reads the run's pull request from the forge, if the run has one.
fn own_pull(forge: &Forge, progress: &Progress) -> Result<Option<Pull>> {
    progress.pull().map(|(number, _)| forge.require_pull(number)).transpose()
}
