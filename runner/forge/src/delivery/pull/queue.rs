//! A run keeps its commit in a merge queue only for as long as it watches the pull request. Left
//! alone, the queue would merge in spite of a later objection.

use anyhow::{Context, Result};
use ringwall_base::git::Commit;
use ringwall_work::store::{Delivery, QueuePlace};

use super::ForgeCalls;

/// This says where a pull request stands with the merge queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    Outside,
    /// The run has put it there.
    Own,
    /// A person has put it there, which is as much their decision as a merge by hand.
    Others,
    /// The run had put it there, and the forge or a person has taken it out.
    Dropped,
}

impl Queue {
    pub(super) fn of(facts: &[Delivery], is_queued: bool) -> Queue {
        match (matches!(latest(facts), Some((_, QueuePlace::Entered))), is_queued) {
            (false, false) => Queue::Outside,
            (false, true) => Queue::Others,
            (true, true) => Queue::Own,
            (true, false) => Queue::Dropped,
        }
    }
}

/// Returns the last commit that the run put into the queue, and what became of it.
pub(in crate::delivery) fn latest(facts: &[Delivery]) -> Option<(&Commit, QueuePlace)> {
    facts.iter().rev().find_map(|fact| match fact {
        Delivery::Queue { commit, place } => Some((commit, *place)),
        _ => None,
    })
}

/// Records what became of the commit that the run has put into the queue, if it has put one there.
pub(super) fn record_exit(calls: ForgeCalls<'_>, place: QueuePlace) -> Result<()> {
    match latest(&calls.log.progress().delivery) {
        Some((commit, QueuePlace::Entered)) => {
            calls.log.record_delivery(Delivery::Queue { commit: commit.clone(), place })
        }
        _ => Ok(()),
    }
}

/// Takes the run's commit out of the queue, if the run has it there. No signal stops this.
pub(super) async fn withdraw(calls: ForgeCalls<'_>, place: QueuePlace) -> Result<()> {
    let progress = calls.log.progress();
    let (Some((_, QueuePlace::Entered)), Some((number, url))) =
        (latest(&progress.delivery), progress.pull())
    else {
        return Ok(());
    };
    let leave = calls.make_even_if_halted(move |run| {
        let was_queued = run.forge.is_queued(number)?;
        if was_queued { run.forge.leave_queue(number).map(|()| true) } else { Ok(false) }
    });
    let was_queued = (leave.await)
        .with_context(|| format!("{url} may still be in the merge queue; take it out by hand"))?;
    if was_queued { record_exit(calls, place) } else { Ok(()) }
}
