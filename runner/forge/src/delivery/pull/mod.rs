//! What follows the landing: the push, the pull request, its CI checks and reviews, and the merge.
//!
//! Nothing here remembers what it was doing. Each pass reads the run's events and the forge, and
//! does what is missing, so a runner can be killed at any point.

mod answers;
mod calls;
pub(super) mod ci;
mod follow;
mod merge;
pub(super) mod proposal;
mod push;
pub(super) mod queue;
pub(super) mod read;
mod remote_branch;
pub(super) mod request;
mod rework;
mod rounds;
mod stack;
pub(super) mod status;
mod template;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
pub(super) mod threads;
pub(super) mod validate;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_work::pipeline::{Halt, Progress, ProtectedPaths, RunBranch};
use ringwall_work::store::{Delivery, QueuePlace};

pub(super) use self::calls::{ForgeCalls, RunView};
pub(super) use self::follow::follow;
pub(super) use self::merge::Merger;
use super::review::post_own_review;
use crate::forge::{Forge, Pull, PullState};

/// Takes in what has happened on the forge. It halts the run if its pull request is over.
pub(super) async fn catch_up(calls: ForgeCalls<'_>, merger: &Merger<'_>) -> Result<()> {
    let pull = calls.make(|run| own_pull(run.forge, run.progress)).await?;
    if let Some(pull) = pull.filter(|pull| pull.state != PullState::Open) {
        bail!(Halt(merger.after_end(&pull).await?));
    }
    // A runner that was killed may have left its commit in the queue.
    queue::withdraw(calls, QueuePlace::Withdrawn).await?;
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
    let pull = calls.make(proposal::propose).await?;
    let number = pull.number;
    calls.log.record_delivery(Delivery::Opened { number, url: pull.url.clone() })?;
    let posted = calls.make(move |run| {
        let reviewed = post_own_review(run.forge, &run.context.repository, run.progress, number);
        reviewed.and(answers::answer_all(run, &pull))
    });
    posted.await.map(|()| Some(number))
}

/// Reads the run's pull request from the forge, if the run has one.
fn own_pull(forge: &Forge, progress: &Progress) -> Result<Option<Pull>> {
    own_number(forge, progress)?.map(|number| forge.require_pull(number)).transpose()
}

/// Returns the number of the run's pull request, unless the checkout's remotes have changed what
/// that number means.
pub(super) fn own_number(forge: &Forge, progress: &Progress) -> Result<Option<u64>> {
    let Some((number, url)) = progress.pull() else { return Ok(None) };
    if let Some(fork) = forge.fork_that_has(url) {
        let message = format!("{url} is in the fork, and not in {}", forge.about.name);
        let hint = format!("to go on with it, set repository = \"{fork}\" under [forge]");
        bail!(Failure::decide(message).hint(hint));
    }
    Ok(Some(number))
}
