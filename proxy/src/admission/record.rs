//! The last step of admission writes the audit record, and yields an [`Admitted`].

use std::mem;
use std::net::SocketAddr;

use ringwall_policy::Route;

use super::cause::Refused;
use super::decide::Decided;
use super::decision_log::{DecisionLog, Recorded};
use super::flow::{Accounts, Flow};
use super::plan::Plan;
use super::subject::Notes;
use super::vet::Vetted;

/// A connection is allowed, vetted and on record. Only this file can make one, and the dialler
/// takes nothing else.
pub(crate) struct Admitted {
    plan: Plan,
    flow: Flow,
    recorded: Recorded,
}

impl Admitted {
    pub(crate) fn recorded(&self) -> Recorded {
        self.recorded
    }

    /// Returns the address that will be dialled, if there is no choice.
    pub(crate) fn only_address(&self) -> Option<SocketAddr> {
        self.plan.only_address()
    }

    pub(crate) fn into_parts(self) -> (Plan, Flow) {
        (self.plan, self.flow)
    }
}

pub(crate) struct Recorder {
    decisions: &'static DecisionLog,
    accounts: &'static Accounts,
}

impl Recorder {
    pub(crate) fn new(decisions: &'static DecisionLog, accounts: &'static Accounts) -> Self {
        Self { decisions, accounts }
    }

    pub(super) fn record(&self, vetted: Vetted) -> Result<Admitted, Refused> {
        let (mut decided, plan) = vetted.into_parts();
        // The notes move into the record. The closing record needs only to know who caused it.
        let remaining = Notes { is_from_proof: decided.notes.is_from_proof, ..Notes::default() };
        let notes =
            Notes { address: plan.only_address(), ..mem::replace(&mut decided.notes, remaining) };
        let recorded = self.write(&decided, notes)?;
        Ok(Admitted { plan, flow: self.open_flow(decided, recorded), recorded })
    }

    /// Records `decided` and marks it, so that admitting it later writes no second record.
    pub(super) fn record_once(&self, decided: &mut Decided) -> Result<Recorded, Refused> {
        let recorded = self.write(decided, decided.notes.clone())?;
        decided.recorded = Some(recorded);
        Ok(recorded)
    }

    /// Opens a connection's account. The closing record of an inspected request's origin refers to
    /// the hello's record, and any other refers to the decision's own.
    pub(super) fn open_flow(&self, decided: Decided, recorded: Recorded) -> Flow {
        let allowed_by = decided.hello.unwrap_or(recorded);
        let is_from_proof =
            decided.notes.is_from_proof || *decided.permit().route() == Route::Canary;
        Flow::new(self.accounts, decided.into_permit(), allowed_by, is_from_proof)
    }

    fn write(&self, decided: &Decided, notes: Notes) -> Result<Recorded, Refused> {
        decided.recorded.map_or_else(|| self.decisions.allow(decided.permit(), notes, None), Ok)
    }
}
