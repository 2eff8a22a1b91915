//! The first step of admission puts a question to the policy, and yields a [`Decided`].

use ringwall_policy::{Decision, Permit, Question, Route, Target};

use super::ask::HeldConnections;
use super::cause::{Cause, Refused};
use super::decision_log::{DecisionLog, Recorded};
use super::subject::{Notes, Subject};
use crate::log::Log;
use crate::policy::PolicyInForce;
use crate::quota::Uploads;

/// The policy in force allows this connection or request. Only this file can make one.
#[derive(Clone)]
pub(crate) struct Decided {
    permit: Permit,
    pub(crate) notes: Notes,
    /// An inspected request came on the connection that this record allowed.
    pub(crate) hello: Option<Recorded>,
    /// The decision has this record already. A request has one when it is tried a second time.
    pub(super) recorded: Option<Recorded>,
}

impl Decided {
    fn new(permit: Permit, notes: Notes) -> Self {
        Self { permit, notes, hello: None, recorded: None }
    }

    pub(crate) fn permit(&self) -> &Permit {
        &self.permit
    }

    pub(super) fn into_permit(self) -> Permit {
        self.permit
    }

    /// Returns the subject for a refusal that comes after the policy's yes.
    pub(crate) fn subject(&self) -> Subject {
        Subject::of(self.permit.target()).with(self.notes.clone())
    }
}

pub(crate) struct Decider {
    policy: &'static PolicyInForce,
    held: &'static HeldConnections,
    uploads: &'static Uploads,
    log: &'static Log,
    decisions: &'static DecisionLog,
}

impl Decider {
    pub(crate) fn new(
        policy: &'static PolicyInForce,
        held: &'static HeldConnections,
        uploads: &'static Uploads,
        log: &'static Log,
        decisions: &'static DecisionLog,
    ) -> Self {
        Self { policy, held, uploads, log, decisions }
    }

    pub(super) async fn decide(
        &self,
        question: Question<'_>,
        notes: Notes,
    ) -> Result<Decided, Refused> {
        let (Question::Connection(target) | Question::Request { target, .. }) = question;
        let decision = self.policy.borrow().policy.decide(question);
        let permit = match decision {
            Decision::Allow(permit) => Ok(permit),
            Decision::Deny(refusal) => Err(refusal.into()),
            Decision::Ask => Box::pin(self.held.wait_for_answer(target, question)).await,
        };
        match permit.and_then(|permit| self.check_can_proceed(permit)) {
            Ok(permit) => Ok(Decided::new(permit, notes)),
            Err(cause) => Err(self.decisions.refuse(Subject::of(target).with(notes), cause)),
        }
    }

    /// Decides on a host that the proof wants to try. It leaves out services and the canary. The
    /// upload limits do not apply, since such a try sends none of the agent's bytes.
    pub(super) fn decide_for_proof(&self, target: &Target) -> Option<Decided> {
        match self.policy.borrow().policy.decide(Question::Connection(target)) {
            Decision::Allow(permit) if *permit.route() == Route::Named => {
                Some(Decided::new(permit, Notes { is_from_proof: true, ..Notes::default() }))
            }
            _ => None,
        }
    }

    /// Refuses, before any name is resolved, what could not be recorded or could send nothing.
    fn check_can_proceed(&self, permit: Permit) -> Result<Permit, Cause> {
        self.log.check().map_err(|_| Cause::Unwritable)?;
        self.uploads.check(&self.policy.borrow().policy, &permit)?;
        Ok(permit)
    }
}
