//! This module bounds how often the forge can make a run push again. The count is in the event log,
//! so it also holds from one poll of `ringwall watch` to the next.

use std::fmt::Display;

use anyhow::Result;
use ringwall_work::store::{Cause, Delivery, Stop};

use super::ForgeCalls;

/// A pull request rarely needs a third of this. Past it, two programs are answering each other, or
/// the reference branch moves faster than CI.
pub(in crate::delivery) const MAX_ROUNDS: u32 = 25;

/// This says why the run must push again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::delivery) enum Round {
    /// A person asked for a change.
    Asked,
    /// A CI check, a conflict or a bot needs one.
    Unasked,
    /// The work only has to catch up with its base, or with what others pushed.
    Update,
}

impl Round {
    /// Returns the count after this round, or the limit that the round would pass. `max_unasked` is
    /// how many rounds there may be with no word from a person.
    pub(in crate::delivery) fn count(
        self,
        facts: &[Delivery],
        max_unasked: u32,
    ) -> Result<Delivery, u32> {
        let latest = facts.iter().rev().find_map(|fact| match fact {
            Delivery::Rounds { all, unasked } => Some((*all, *unasked)),
            _ => None,
        });
        let (all, unasked) = latest.unwrap_or_default();
        let unasked = match self {
            Round::Asked => 0,
            Round::Unasked => unasked + 1,
            Round::Update => unasked,
        };
        match MAX_ROUNDS.max(max_unasked) {
            _ if unasked > max_unasked => Err(max_unasked),
            limit if all >= limit => Err(limit),
            _ => Ok(Delivery::Rounds { all: all + 1, unasked }),
        }
    }

    /// Counts this round, or fails the run if none is left. A failed run waits for a person, whose
    /// next command starts a new count.
    pub(super) fn take(self, calls: ForgeCalls<'_>, need: impl Display) -> Result<Option<Stop>> {
        let log = calls.log;
        match self.count(&log.progress().delivery, calls.access.context.pipeline().rounds) {
            Ok(count) => log.record_delivery(count).map(|()| None),
            Err(limit) => {
                log.record_delivery(Delivery::Rounds { all: 0, unasked: 0 })?;
                let reason = format!("no round is left of {limit}: {need}");
                Ok(Some(Stop::Failed { cause: Cause::Rounds, reason }))
            }
        }
    }
}
