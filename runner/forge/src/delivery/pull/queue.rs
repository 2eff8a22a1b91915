//! A run keeps its commit in a merge queue only for as long as it watches the pull request. Left
//! alone, the queue would merge in spite of a later objection.

use anyhow::{Context, Result};
use ringwall_base::git::Commit;
use ringwall_work::store::{Delivery, QueuePlace};

use super::ForgeCalls;

/// Each entry restarts the queue's CI for everyone behind it. A CI check that an entry itself starts
/// would otherwise take the commit out and put it back for ever.
pub(super) const MAX_ENTRIES: usize = 5;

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
        match (has_entered(facts), is_queued) {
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

/// Says whether the run has put a commit into the queue, and does not know it to have left.
pub(super) fn has_entered(facts: &[Delivery]) -> bool {
    matches!(latest(facts), Some((_, QueuePlace::Entered)))
}

/// Records that `commit` is about to enter the queue, or returns false if it has been taken out too
/// often. That comes first, so that a runner that is killed still knows of its entry.
pub(super) fn record_entry(calls: ForgeCalls<'_>, commit: Commit) -> Result<bool> {
    let withdrawn = Delivery::Queue { commit: commit.clone(), place: QueuePlace::Withdrawn };
    let progress = calls.log.progress();
    let is_drop =
        |fact: &&Delivery| matches!(fact, Delivery::Queue { place: QueuePlace::Dropped, .. });
    let since_drop = progress.delivery.iter().rev().take_while(|fact| !is_drop(fact));
    let may_enter = since_drop.filter(|fact| **fact == withdrawn).count() < MAX_ENTRIES;
    let place = if may_enter { QueuePlace::Entered } else { QueuePlace::Dropped };
    calls.log.record_delivery(Delivery::Queue { commit, place }).map(|()| may_enter)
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
