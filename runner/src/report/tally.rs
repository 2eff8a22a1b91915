//! This module gathers what audit logs show, in one pass and in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::state::SandboxFolder;
use ringwall_policy::{Decision, Policy, Question};
use ringwall_protocol::audit::{Fields, Head, Record};
use ringwall_sandbox::audit::{
    self, AuditReader, Integrity, Refusals, RefusedTarget, Spent, count, is_refusal,
};
use serde::Serialize;

use super::history::{ReadableLogins, RecordedProof, SandboxEvent, SandboxHistory};
use super::timeline::{Intervals, Timeline};

/// Under a wildcard an agent can invent names without end. Targets past this many share one row.
const MAX_TARGETS: usize = 10_000;
const OTHER_TARGETS: &str = "(others)";

/// This many addresses are enough to show where a name led. A CDN gives new addresses for ever.
const MAX_ADDRESSES: usize = 8;

/// This is one audit log to report on.
#[derive(Clone, Debug, Serialize)]
pub struct LogSource {
    pub id: String,
    pub purpose: Option<String>,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    pub head: Option<Head>,
}

#[derive(Default)]
pub struct LogTally {
    logs: Vec<VerifiedLog>,
    traffic: HashMap<String, Traffic>,
    uses: HashMap<String, u64>,
    refusals: Refusals,
    totals: Totals,
    timeline: Timeline,
    history: SandboxHistory,
    spent: Spent,
}

#[derive(Serialize)]
pub struct LogSummary {
    pub(super) proof: Option<RecordedProof>,
    totals: Totals,
    traffic: Vec<Traffic>,
    refused: Vec<RefusedTarget>,
    timeline: Intervals,
    events: Vec<SandboxEvent>,
    /// This many events came before those in `events`, and are only in the logs.
    earlier_events: u64,
    /// The proxies have measured this of the calls to models.
    spent: Option<Spent>,
    /// This is `spent` in words.
    spent_summary: Option<String>,
    /// These name the credentials that an agent could read.
    #[serde(skip)]
    pub(super) readable: BTreeSet<String>,
    pub logs: Vec<VerifiedLog>,
}

#[derive(Serialize)]
pub struct VerifiedLog {
    #[serde(flatten)]
    pub log: LogSource,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    records: u64,
    pub integrity: Integrity,
}

#[derive(Default, Serialize)]
struct Totals {
    bytes_sent: u64,
    bytes_received: u64,
    connections: u64,
    refused: u64,
    /// The wall rejected this many UDP, ICMP and IPv6 packets.
    rejected_packets: u64,
    /// This many allowed connections have no record of their end, so their bytes are in no figure.
    unfinished: u64,
}

/// This counts what crossed between the proxy and one target, including TLS and headers.
#[derive(Default, Serialize)]
struct Traffic {
    target: String,
    host: String,
    rule: Option<String>,
    /// The policy under review allows the target. If it does not, a grant or an earlier policy may
    /// have.
    allowed_now: bool,
    connections: u64,
    requests: u64,
    failures: u64,
    bytes_sent: u64,
    bytes_received: u64,
    addresses: BTreeSet<SocketAddr>,
    /// The log has more addresses than `addresses` lists.
    has_more_addresses: bool,
    secrets: BTreeSet<String>,
}

impl LogSource {
    pub fn of_sandbox(folder: &SandboxFolder) -> Result<LogSource> {
        let record = folder.record()?;
        let id = folder.id().to_owned();
        let path = folder.audit_path();
        Ok(LogSource { id, purpose: Some(record.purpose), path, head: record.head })
    }
}

impl LogTally {
    /// Verifies and reads a project's `logs`, which has the latest first. Records from before `since`
    /// are verified but not counted.
    pub fn read(logs: Vec<LogSource>, since: Option<Timestamp>) -> Result<LogTally> {
        let mut tally = LogTally::default();
        for log in logs.into_iter().rev() {
            // A login that an earlier sandbox had says nothing of the next one.
            tally.history.logins = ReadableLogins::default();
            let integrity = audit::verify(&log.path, log.head)?;
            tally.read_log(log, integrity, since)?;
        }
        tally.logs.reverse();
        Ok(tally)
    }

    /// Reads the logs of one sandbox or one run, oldest first, which the caller has verified.
    pub fn read_checked(
        logs: Vec<(LogSource, Integrity)>,
        since: Option<Timestamp>,
    ) -> Result<LogTally> {
        let mut tally = LogTally::default();
        for (log, integrity) in logs {
            tally.read_log(log, integrity, since)?;
        }
        tally.logs.reverse();
        Ok(tally)
    }

    pub(super) fn logins(&self) -> &ReadableLogins {
        &self.history.logins
    }

    /// Returns the text of the last policy that was applied.
    pub(super) fn followed(&self) -> Option<&str> {
        self.history.followed()
    }

    pub(super) fn has_traffic(&self) -> bool {
        !self.traffic.is_empty()
    }

    /// Returns how many connections and requests this rule allowed, or `None` if no traffic is on
    /// record.
    pub(super) fn uses(&self, rule: &str) -> Option<u64> {
        self.has_traffic().then(|| self.uses.get(rule).copied().unwrap_or(0))
    }

    pub(super) fn finish(self, policy: &Policy) -> LogSummary {
        let mut traffic: Vec<_> = self.traffic.into_values().collect();
        for row in &mut traffic {
            let decision =
                row.target.parse().map(|target| policy.decide(Question::Connection(&target)));
            row.allowed_now = matches!(decision, Ok(Decision::Allow(_)));
        }
        traffic.sort_by_cached_key(|row| (Reverse(row.bytes_sent), row.target.clone()));
        let readable = self.history.logins.warnings.clone();
        let spent = self.spent.if_any();
        let earlier_events = self.history.earlier_events;
        let (proof, events) = self.history.finish();
        LogSummary {
            proof,
            totals: self.totals,
            traffic,
            refused: self.refusals.list(policy),
            timeline: self.timeline.steps(),
            events,
            earlier_events,
            spent_summary: spent.as_ref().map(Spent::to_string),
            spent,
            readable,
            logs: self.logs,
        }
    }

    fn read_log(
        &mut self,
        log: LogSource,
        integrity: Integrity,
        since: Option<Timestamp>,
    ) -> Result<()> {
        let mut reader = AuditReader::open(&log.path);
        let mut verified = VerifiedLog { log, first: None, last: None, records: 0, integrity };
        let mut open = HashSet::new();
        self.history.start(&verified.log);
        loop {
            let record = match reader.next_record() {
                Ok(Some(record)) => record,
                Ok(None) => break,
                // The report says that this log was altered, and shows what can be read of it.
                Err(_) if !verified.integrity.ok => break,
                Err(error) => return Err(error),
            };
            verified.first.get_or_insert(record.time);
            verified.last = Some(record.time);
            verified.records += 1;
            let counts = since.is_none_or(|since| record.time >= since);
            self.history.add(&record, counts);
            if counts && !record.is_from_proof() {
                self.add(&record, &mut open);
            }
        }
        self.totals.unfinished += open.len() as u64;
        if !verified.integrity.ok || verified.last >= since {
            self.logs.push(verified);
        }
        Ok(())
    }

    /// Counts one record. The set `open` holds the numbers of the decisions whose connections have
    /// not ended.
    fn add(&mut self, record: &Record, open: &mut HashSet<u64>) {
        self.spent.add(record);
        let times = count(record);
        match (&record.fields, record.decision()) {
            _ if is_refusal(record) => {
                self.refusals.add(record);
                self.timeline.add(record.time, 0, times);
                grow(&mut self.totals.refused, times);
            }
            (Fields::Packets(packets), _) => grow(&mut self.totals.rejected_packets, packets.count),
            (Fields::Tls(_) | Fields::Tcp(_) | Fields::Http(_), Some(decision)) => {
                self.timeline.add(record.time, times, 0);
                if let Some(rule) = &decision.rule {
                    grow(self.uses.entry(rule.clone()).or_default(), times);
                }
                let row = self.row(record.target(), decision.address, decision.error.is_some());
                row.rule = decision.rule.clone().or(row.rule.take());
                if let Fields::Http(request) = &record.fields {
                    row.secrets.extend(request.secret.clone());
                    grow(&mut row.requests, times);
                } else if decision.error.is_none() {
                    open.insert(record.seq);
                }
            }
            (Fields::Close(close), _) => {
                open.remove(&close.of);
                grow(&mut self.totals.bytes_sent, close.bytes_sent);
                grow(&mut self.totals.bytes_received, close.bytes_received);
                let was_made =
                    close.address.is_some() || close.error.is_none() || close.bytes_sent > 0;
                grow(&mut self.totals.connections, was_made.into());
                let row = self.row(record.target(), close.address, close.error.is_some());
                grow(&mut row.bytes_sent, close.bytes_sent);
                grow(&mut row.bytes_received, close.bytes_received);
                grow(&mut row.connections, was_made.into());
            }
            _ => {}
        }
    }

    /// Returns the row of `target`, after noting one record's address and failure in it.
    fn row(
        &mut self,
        target: Option<&str>,
        address: Option<SocketAddr>,
        has_failed: bool,
    ) -> &mut Traffic {
        let has_room =
            |target: &&str| self.traffic.len() < MAX_TARGETS || self.traffic.contains_key(*target);
        let target = target.filter(has_room).unwrap_or(OTHER_TARGETS);
        let row = self.traffic.entry(target.to_owned()).or_insert_with(|| Traffic {
            target: target.to_owned(),
            host: target.parse().map_or(target.to_owned(), |target: ringwall_policy::Target| {
                target.host.to_string()
            }),
            ..Traffic::default()
        });
        match address {
            Some(address) if row.addresses.len() < MAX_ADDRESSES => {
                row.addresses.insert(address);
            }
            Some(address) => row.has_more_addresses |= !row.addresses.contains(&address),
            None => {}
        }
        grow(&mut row.failures, has_failed.into());
        row
    }
}

/// Adds without overflow, because a log from elsewhere may hold any number.
fn grow(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}
