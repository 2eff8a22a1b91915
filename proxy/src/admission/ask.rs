//! In `ask` mode, a connection to a host that no rule names waits here for a person.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use jiff::Timestamp;
use ringwall_policy::{Decision, Permit, Question, Target};
use ringwall_protocol::audit::{ApprovalEvent, ApprovalFields, Fields};
use ringwall_protocol::control::Held;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::cause::Cause;
use crate::lock::lock;
use crate::log::Log;
use crate::policy::PolicyInForce;

/// This many targets may wait at once. A person would dismiss a longer list without reading it.
const MAX_TARGETS: usize = 32;

/// This many connections may wait at once. A browser or an installer opens many to one host.
const MAX_CONNECTIONS: usize = 256;

pub(crate) struct HeldConnections {
    policy: &'static PolicyInForce,
    log: &'static Log,
    waiting: Mutex<BTreeMap<Target, Held>>,
    /// A person's no is remembered, so that a client's retries do not ask again.
    declined: watch::Sender<HashSet<Target>>,
}

/// One connection has this place among those that wait. Dropping it leaves the queue.
struct Place<'a> {
    waiting: &'a Mutex<BTreeMap<Target, Held>>,
    target: &'a Target,
}

impl HeldConnections {
    pub(crate) fn new(policy: &'static PolicyInForce, log: &'static Log) -> Self {
        Self { policy, log, waiting: Mutex::default(), declined: watch::Sender::default() }
    }

    /// Waits until the policy has an answer, a person says no, or the time is up. A person's yes
    /// arrives as a grant, so the policy's own decision is still the only source of a permit.
    pub(super) async fn wait_for_answer(
        &self,
        target: &Target,
        question: Question<'_>,
    ) -> Result<Permit, Cause> {
        let mut policy = self.policy.subscribe();
        let mut declined = self.declined.subscribe();
        let deadline = Instant::now().checked_add(policy.borrow().policy.network.ask_timeout);
        let mut place = None;
        loop {
            match policy.borrow_and_update().policy.decide(question) {
                Decision::Allow(permit) => return Ok(permit),
                Decision::Deny(refusal) => return Err(refusal.into()),
                Decision::Ask if declined.borrow_and_update().contains(target) => {
                    return Err(Cause::Declined);
                }
                Decision::Ask => {}
            }
            if place.is_none() {
                place = Some(self.join_queue(target)?);
            }
            tokio::select! {
                _ = policy.changed() => {}
                _ = declined.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    drop(place);
                    if !self.is_held(target) {
                        self.log.note(approval(ApprovalEvent::Expired, target));
                    }
                    return Err(Cause::Unanswered);
                }
            }
        }
    }

    fn join_queue<'a>(&'a self, target: &'a Target) -> Result<Place<'a>, Cause> {
        let mut waiting = lock(&self.waiting);
        let is_new = !waiting.contains_key(target);
        let connections: usize = waiting.values().map(|held| held.connections).sum();
        if connections >= MAX_CONNECTIONS || is_new && waiting.len() >= MAX_TARGETS {
            return Err(Cause::TooManyHeld);
        }
        if is_new {
            self.log.write(approval(ApprovalEvent::Held, target)).map_err(|_| Cause::Unwritable)?;
            tracing::info!("{target} waits for an answer: ringwall inbox");
        }
        let held = || Held { target: target.to_string(), connections: 0, since: Timestamp::now() };
        waiting.entry(target.clone()).or_insert_with(held).connections += 1;
        Ok(Place { waiting: &self.waiting, target })
    }

    pub(crate) fn list(&self) -> Vec<Held> {
        lock(&self.waiting).values().cloned().collect()
    }

    pub(crate) fn is_held(&self, target: &Target) -> bool {
        lock(&self.waiting).contains_key(target)
    }

    /// Records a person's no, and refuses the connections to `target` that wait or come later.
    pub(crate) fn decline(&self, target: Target) {
        self.log.note(approval(ApprovalEvent::Refused, &target));
        self.declined.send_if_modified(|declined| declined.insert(target));
    }

    pub(crate) fn forget_declined(&self) {
        self.declined.send_modify(HashSet::clear);
    }
}

fn approval(event: ApprovalEvent, target: &Target) -> Fields {
    Fields::Approval(ApprovalFields::new(event, target))
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut waiting = lock(self.waiting);
        match waiting.get_mut(self.target) {
            Some(held) if held.connections > 1 => held.connections -= 1,
            _ => drop(waiting.remove(self.target)),
        }
    }
}
