//! Records each yes and each no, counts it in the metrics, and remembers the latest refusals.

use std::collections::VecDeque;
use std::sync::Mutex;

use ringwall_policy::{HostName, LookupPermit, Permit, RecordsPermit, Refusal, reserved};
use ringwall_protocol::audit::{Fields, Verdict};

use super::cause::{Cause, Refused};
use super::proofs::RunningProofs;
use super::subject::{Notes, RequestLine, Ruling, Subject};
use crate::lock::lock;
use crate::log::Log;
use crate::metrics::Metrics;

/// The page in the cell shows this many refusals.
const MAX_RECENT: usize = 20;

/// A look-up is allowed for this reason when a person will be asked about the connection.
const ASKING: &str = "asking";

/// A question is sent to a real DNS server for this reason.
const SRV: &str = "srv";

pub(crate) struct DecisionLog {
    log: &'static Log,
    metrics: &'static Metrics,
    proofs: &'static RunningProofs,
    /// The latest refusals are kept in words, with the newest first.
    recent: Mutex<VecDeque<String>>,
}

/// This shows that a yes is in the audit log. Only a write that succeeded makes one.
#[derive(Clone, Copy)]
pub(crate) struct Recorded {
    seq: u64,
}

impl Recorded {
    /// Returns the number of the record.
    pub(crate) fn seq(self) -> u64 {
        self.seq
    }
}

impl DecisionLog {
    pub(crate) fn new(
        log: &'static Log,
        metrics: &'static Metrics,
        proofs: &'static RunningProofs,
    ) -> Self {
        Self { log, metrics, proofs, recent: Mutex::default() }
    }

    /// Records a refusal, and returns what the client may be told.
    pub(crate) fn refuse(&self, mut subject: Subject, cause: impl Into<Cause>) -> Refused {
        let cause = cause.into();
        let explanation = explain(&subject, &cause);
        // A proof sees a refusal only while the refusal can be recorded.
        if self.log.check().is_ok() && self.proofs.note_refusal(subject.kind, &subject.host) {
            subject.notes.is_from_proof = true;
        } else {
            self.remember(&explanation);
        }
        let ruling = Ruling {
            verdict: Verdict::Deny,
            reason: cause.code(),
            rule: match &cause {
                Cause::Policy(refusal) => refusal.rule().map(ToString::to_string),
                _ => None,
            },
            detail: Some(cause.to_string()),
            error: None,
        };
        tracing::debug!("{explanation}");
        self.log.note_or_fold(self.count(subject, ruling));
        Refused { explanation, cause }
    }

    /// Records that a look-up was answered. In `ask` mode, a name that no rule lists has no permit.
    pub(crate) fn allow_lookup(&self, name: &HostName, permit: Option<&LookupPermit>) {
        let notes = Notes { is_from_proof: reserved::contains(name), ..Notes::default() };
        let ruling = Ruling {
            verdict: Verdict::Allow,
            reason: permit.map_or(ASKING, LookupPermit::code),
            rule: permit.and_then(LookupPermit::rule).map(ToString::to_string),
            detail: None,
            error: None,
        };
        let subject = Subject::of_lookup(name.as_str().as_bytes()).with(notes);
        self.log.note_or_fold(self.count(subject, ruling));
    }

    /// Records a question for SRV or TXT records. It leaves the sandbox, so it is never folded.
    pub(crate) fn allow_records(&self, permit: &RecordsPermit) -> Result<(), Refused> {
        let rule = Some(permit.rule().to_string());
        let ruling =
            Ruling { verdict: Verdict::Allow, reason: SRV, rule, detail: None, error: None };
        let subject = || Subject::of_lookup(permit.name().as_str().as_bytes());
        let written = self.log.write(self.count(subject(), ruling));
        written.map(drop).map_err(|_| self.refuse(subject(), Cause::Unwritable))
    }

    /// Records a yes, with the `error` that keeps it from being dialled if there is one. The record
    /// takes its host from the permit. A yes that cannot be written becomes a no.
    pub(super) fn allow(
        &self,
        permit: &Permit,
        notes: Notes,
        error: Option<String>,
    ) -> Result<Recorded, Refused> {
        let ruling = Ruling {
            verdict: Verdict::Allow,
            reason: permit.code(),
            rule: permit.rule().map(ToString::to_string),
            detail: None,
            error,
        };
        let written = self.log.write(self.count(Subject::of(permit.target()).with(notes), ruling));
        match written {
            Ok(seq) => Ok(Recorded { seq }),
            Err(_) => Err(self.refuse(Subject::of(permit.target()), Cause::Unwritable)),
        }
    }

    /// Returns the explanations of the latest refusals, with the newest first.
    pub(crate) fn recent_refusals(&self) -> Vec<String> {
        lock(&self.recent).iter().cloned().collect()
    }

    /// Counts a decision in the metrics, and returns the fields of its record.
    fn count(&self, subject: Subject, ruling: Ruling) -> Fields {
        let verdict = match ruling.verdict {
            Verdict::Allow => "allow",
            Verdict::Deny => "deny",
        };
        let labels = [subject.kind.label(), verdict, ruling.reason];
        self.metrics.decisions.with_label_values(&labels).inc();
        subject.into_fields(ruling)
    }

    fn remember(&self, explanation: &str) {
        let mut recent = lock(&self.recent);
        recent.retain(|earlier| earlier != explanation);
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(explanation.to_owned());
    }
}

fn explain(subject: &Subject, cause: &Cause) -> String {
    let name = subject.name();
    let mut explanation = match &subject.notes.request {
        Some(RequestLine { method, path, .. }) => {
            format!("Ringwall refused {method} {path} to {name}: {cause}.")
        }
        None => format!("Ringwall refused {name}: {cause}."),
    };
    if matches!(cause, Cause::Policy(Refusal::NotListed | Refusal::OtherPort(_))) {
        explanation.push_str(&format!(
            " Only a person can allow it, outside the sandbox: ringwall allow {name}"
        ));
    }
    explanation
}
