//! Fetches the SRV and TXT records of the names that a rule with `srv` allows.
//!
//! These are the only questions from the cell that reach a real DNS server. The agent chooses their
//! names, so each one has a record of its own before it is sent.

use std::sync::Mutex;
use std::time::Instant;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{RData, RecordType};
use ringwall_policy::{HostName, RecordsPermit};

use crate::admission::{Cause, DecisionLog, Subject};
use crate::lock::lock;
use crate::policy::PolicyInForce;
use crate::quota::Rate;
use crate::wire::dns::Asked;

/// Questions may go out at this rate. A database's driver asks two at its start, and one a minute.
const BURST: u32 = 200;
const PER_SECOND: u32 = 5;

pub(super) struct RecordFetcher {
    policy: &'static PolicyInForce,
    decisions: &'static DecisionLog,
    rate: Mutex<Rate>,
}

/// The policy lets this question out.
pub(super) struct RecordQuestion(RecordsPermit, RecordType);

impl RecordFetcher {
    pub(super) fn new(policy: &'static PolicyInForce, decisions: &'static DecisionLog) -> Self {
        Self { policy, decisions, rate: Mutex::new(Rate::new(BURST, PER_SECOND)) }
    }

    pub(super) fn permit(&self, asked: &Asked) -> Option<RecordQuestion> {
        let record_type = asked.record_type()?;
        let name = HostName::from_labels(asked.name()?.iter()).ok()?;
        Some(RecordQuestion(
            self.policy.borrow().policy.index().decide_records(&name)?,
            record_type,
        ))
    }

    pub(super) async fn fetch(
        &self,
        RecordQuestion(permit, record_type): RecordQuestion,
    ) -> Result<Vec<RData>, ResponseCode> {
        if !lock(&self.rate).try_take(Instant::now()) {
            let subject = Subject::of_lookup(permit.name().as_str().as_bytes());
            self.decisions.refuse(subject, Cause::TooManyLookups(PER_SECOND));
            return Err(ResponseCode::Refused);
        }
        self.decisions.allow_records(&permit).map_err(|_| ResponseCode::ServFail)?;
        self.policy.get().resolver.fetch_records(&permit, record_type).await
    }
}
