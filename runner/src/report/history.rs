//! This module collects the proofs, changes of policy, held connections and grants that audit logs
//! record.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;

use jiff::Timestamp;
use ringwall_policy::diff::{Diff, Effect};
use ringwall_policy::{HostName, Policy};
use ringwall_protocol::audit::{Fields, LogEvent, PolicyEvent, ProofFields, Record};
use ringwall_protocol::page::{Report, Seen};
use serde::Serialize;

use super::LogSource;

/// A report keeps this many of the latest events. `ringwall audit --kind policy,approval` shows
/// them all.
const MAX_EVENTS: usize = 500;

#[derive(Default)]
pub(super) struct SandboxHistory {
    sandbox: String,
    /// Compose starts one sandbox many times, and proves it each time, in one log.
    restarts: bool,
    has_proof: bool,
    proof: Option<RecordedProof>,
    followed: Option<String>,
    pub(super) logins: ReadableLogins,
    /// This policy is in force in the log that is being read.
    in_force: Option<Policy>,
    events: VecDeque<SandboxEvent>,
    /// This many events came before those in `events`.
    pub(super) earlier_events: u64,
}

/// The agent could read these logins, in the latest sandbox or in any sandbox of one run.
#[derive(Default)]
pub(super) struct ReadableLogins {
    pub(super) warnings: BTreeSet<String>,
    pub(super) hosts: BTreeSet<HostName>,
}

#[derive(Serialize)]
pub(super) struct RecordedProof {
    pub(super) sandbox: String,
    time: Timestamp,
    /// Only a log's first proof is known to have ended before any untrusted code started.
    first: bool,
    #[serde(flatten)]
    pub(super) reported: Report,
    seen: Option<Box<Seen>>,
}

#[derive(Serialize)]
pub(super) struct SandboxEvent {
    time: Timestamp,
    sandbox: String,
    /// This is a word such as `widens`, `granted` or `torn`.
    what: String,
    text: String,
}

impl SandboxHistory {
    pub(super) fn start(&mut self, log: &LogSource) {
        self.sandbox.clone_from(&log.id);
        self.restarts = log.purpose.as_deref() == Some("compose");
        (self.has_proof, self.in_force) = (false, None);
    }

    /// Takes in one record. A record that does not count adds no event, but still says which policy
    /// was in force and what was proved.
    pub(super) fn add(&mut self, record: &Record, counts: bool) {
        let event = |what: &dyn Display, parts: [Option<String>; 2]| {
            vec![(what.to_string(), parts.into_iter().flatten().collect::<Vec<_>>().join(", "))]
        };
        let events = match &record.fields {
            Fields::Proof(proof) => self.prove(proof, record.time),
            Fields::Policy(change) if change.event == PolicyEvent::Applied => {
                self.apply(change.policy.as_deref())
            }
            Fields::Policy(change) => event(&change.event, [change.error.clone(), None]),
            Fields::Approval(approval) => {
                let until = approval.until.map(|until| format!("until {until:.0}"));
                event(&approval.event, [Some(approval.target.clone()), until])
            }
            Fields::Log(log) if log.event == LogEvent::Torn => {
                event(&log.event, [Some("a crash left a torn line".into()), None])
            }
            Fields::Log(log) if log.event == LogEvent::Resumed => {
                event(&log.event, [log.detail.clone(), log.count.map(|count| count.to_string())])
            }
            _ => return,
        };
        for (what, text) in events.into_iter().filter(|_| counts) {
            if self.events.len() == MAX_EVENTS {
                self.events.pop_front();
                self.earlier_events += 1;
            }
            self.events.push_back(SandboxEvent {
                time: record.time,
                sandbox: self.sandbox.clone(),
                what,
                text,
            });
        }
    }

    pub(super) fn followed(&self) -> Option<&str> {
        self.followed.as_deref()
    }

    pub(super) fn finish(self) -> (Option<RecordedProof>, Vec<SandboxEvent>) {
        (self.proof, self.events.into())
    }

    /// Takes in a proof's record. An agent can run a proof of its own and report what it likes, so
    /// a later proof does not replace a sandbox's first, except under Compose.
    fn prove(&mut self, proof: &ProofFields, time: Timestamp) -> Vec<(String, String)> {
        let reported = proof.reported.clone();
        let failed = (!reported.ok).then(|| ("failed".into(), "a proof failed".into()));
        if !self.has_proof || self.restarts {
            let sandbox = self.sandbox.clone();
            let seen = Some(proof.seen.clone());
            self.proof =
                Some(RecordedProof { sandbox, time, first: !self.has_proof, reported, seen });
        }
        self.has_proof = true;
        Vec::from_iter(failed)
    }

    fn apply(&mut self, text: Option<&str>) -> Vec<(String, String)> {
        let Some(text) = text else { return Vec::new() };
        self.followed = Some(text.to_owned());
        let Ok(policy) = Policy::parse_snapshot(text) else {
            return vec![("applied".into(), "a policy that this Ringwall cannot read".into())];
        };
        let events = match &self.in_force {
            Some(old) => (Diff::between(old, &policy).changes().iter())
                .filter(|change| change.effect != Effect::Neutral)
                .map(|change| (change.effect.to_string(), change.text.clone()))
                .collect(),
            None if policy.snapshot.learn => {
                vec![("widens".into(), "starts with public hosts open, to learn".into())]
            }
            None => Vec::new(),
        };
        self.logins.warnings.extend(policy.snapshot.warnings.get("secrets").cloned());
        self.logins.hosts.extend(policy.snapshot.any_account.iter().cloned());
        self.in_force = Some(policy);
        events
    }
}
