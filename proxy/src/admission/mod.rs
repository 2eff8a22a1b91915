//! Admits a connection: decides, resolves the name, vets the address and writes the audit record,
//! in that order.
//!
//! Each step yields a value that the next one needs. The value's fields are private to the step's
//! file, so code that skips a step does not compile.
//!
//! | Step | File | Takes | Yields |
//! |---|---|---|---|
//! | Decide | `decide.rs` | a question | [`Decided`] |
//! | Resolve and vet | `vet.rs` | [`Decided`] | `Vetted` |
//! | Record | `record.rs` | `Vetted` | [`Admitted`], which is all that the dialler takes |
//!
//! Relayed connections, the origins of plain and inspected requests, and the proof's tries all go
//! through [`Admission::admit`]. Every refusal goes through [`DecisionLog::refuse`].

mod ask;
mod cause;
mod decide;
mod decision_log;
mod flow;
mod nearby;
mod plan;
mod proofs;
mod record;
mod subject;
mod vet;

use ringwall_policy::{Question, Target};

pub(crate) use self::ask::HeldConnections;
pub(crate) use self::cause::{Cause, Refused, Stopped};
pub(crate) use self::decide::{Decided, Decider};
pub(crate) use self::decision_log::{DecisionLog, Recorded};
pub(crate) use self::flow::{Accounts, Flow};
pub(crate) use self::nearby::{NearbyAddresses, NeverAddress};
pub(crate) use self::plan::{ConnectTo, Dialled, Plan, UpstreamHop};
pub(crate) use self::proofs::{MAX_SIGHTINGS, Nonce, RunningProofs};
pub(crate) use self::record::{Admitted, Recorder};
pub(crate) use self::subject::{DecisionKind, Notes, Subject};
pub(crate) use self::vet::Vetter;

/// The rest of the proxy reaches the three steps only through this.
pub(crate) struct Admission {
    decider: Decider,
    vetter: Vetter,
    recorder: Recorder,
}

impl Admission {
    pub(crate) fn new(decider: Decider, vetter: Vetter, recorder: Recorder) -> Self {
        Self { decider, vetter, recorder }
    }

    /// Puts `question` to the policy. In `ask` mode this waits for a person, and nothing is
    /// resolved or dialled meanwhile.
    pub(crate) async fn decide(
        &self,
        question: Question<'_>,
        notes: Notes,
    ) -> Result<Decided, Refused> {
        self.decider.decide(question, notes).await
    }

    /// Decides on a host that the proof wants to try. This never asks a person or records a
    /// refusal.
    pub(crate) fn decide_for_proof(&self, target: &Target) -> Option<Decided> {
        self.decider.decide_for_proof(target)
    }

    /// Resolves and vets what was decided, and then records it.
    pub(crate) async fn admit(&self, decided: Decided) -> Result<Admitted, Stopped> {
        let vetted = self.vetter.vet(decided).await?;
        Ok(self.recorder.record(vetted)?)
    }

    /// Admits a request that may be tried again, and marks it so that it gets no second record.
    pub(crate) async fn admit_for_try(&self, decided: &mut Decided) -> Result<Admitted, Stopped> {
        let admitted = self.admit(decided.clone()).await?;
        decided.recorded = Some(admitted.recorded());
        Ok(admitted)
    }

    /// Records a decision that needs no new connection: a hello that is inspected, or a request for
    /// an origin that is connected already. The result cannot be dialled.
    pub(crate) fn record_without_dial(&self, decided: &mut Decided) -> Result<Recorded, Refused> {
        self.recorder.record_once(decided)
    }

    /// Records the end of a connection that failed before anything was dialled for it.
    pub(crate) fn close_without_dial(&self, decided: Decided, recorded: Recorded, error: &str) {
        self.recorder.open_flow(decided, recorded).fail(&error);
    }
}
