//! This module sums one sandbox's audit log by host.

use std::collections::BTreeMap;

use anyhow::Result;
use ringwall_base::state::SandboxFolder;
use ringwall_policy::Target;
use ringwall_protocol::audit::{Fields, PolicyEvent, Record, Verdict};
use ringwall_sandbox::audit::{AuditReader, Spent, count};

use crate::store::EgressSummary;

/// An agent can ask for any number of names, so only this many are listed. The audit log has them
/// all.
const MAX_HOSTS: usize = 200;

/// A tally reads each record once, however often it is asked.
pub struct EgressTally {
    folder: SandboxFolder,
    reader: AuditReader,
    egress: EgressSummary,
    spent: Spent,
}

impl EgressTally {
    pub fn of(folder: &SandboxFolder) -> EgressTally {
        EgressTally {
            reader: AuditReader::open(&folder.audit_path()),
            egress: EgressSummary { sandbox: folder.id().to_owned(), ..EgressSummary::default() },
            folder: folder.clone(),
            spent: Spent::default(),
        }
    }

    /// Returns what the audit log shows so far.
    pub fn read(&mut self) -> Result<EgressSummary> {
        while let Some(record) = self.reader.next_record()? {
            self.add(&record);
        }
        let record = self.folder.record()?;
        let setup = record.purpose == crate::setup::PURPOSE;
        Ok(EgressSummary {
            audit_head: record.head,
            setup,
            spent: self.spent.clone().if_any(),
            ..self.egress.clone()
        })
    }

    fn add(&mut self, record: &Record) {
        self.spent.add(record);
        let egress = &mut self.egress;
        match (&record.fields, record.decision()) {
            // Only the first proof is kept, since a later one is the agent's own word.
            (Fields::Proof(proof), _) => {
                egress.proof.get_or_insert_with(|| proof.reported.clone());
            }
            (Fields::Policy(change), _) if change.event == PolicyEvent::Applied => {
                egress.policy_digest.clone_from(&change.digest);
            }
            _ if record.is_from_proof() => {}
            (Fields::Close(close), _) => {
                let Ok(target) = close.target.parse::<Target>() else { return };
                let host = target.host.to_string();
                grow(&mut egress.sent, &host, close.bytes_sent);
                grow(&mut egress.received, &host, close.bytes_received);
            }
            (_, Some(decision)) if decision.verdict == Verdict::Deny => {
                grow(&mut egress.refused, &decision.host, count(record));
            }
            (Fields::Dns(_), _) | (_, None) => {}
            (_, Some(decision)) => grow(&mut egress.contacted, &decision.host, count(record)),
        }
    }
}

fn grow(hosts: &mut BTreeMap<String, u64>, host: &str, more: u64) {
    let has_room = hosts.len() < MAX_HOSTS || hosts.contains_key(host);
    let total = hosts.entry(if has_room { host } else { "(others)" }.to_owned()).or_default();
    *total = total.saturating_add(more);
}
