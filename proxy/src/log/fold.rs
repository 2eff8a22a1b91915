//! Folds a flood of refusals or look-ups into counts. They cost an agent nothing, so it could
//! otherwise fill the disk with their records.

use std::collections::HashMap;
use std::time::Instant;

use ringwall_protocol::audit::{DecisionFields, Fields, Kind, Record, Verdict};

use crate::quota::Rate;

/// This many records are written one by one before folding starts. A page full of trackers causes
/// fewer.
const BURST: u32 = 1000;
const PER_SECOND: u32 = 10;

/// This many different decisions are counted apart between two flushes.
const MAX_FOLDS: usize = 32;

/// Any further decisions are counted under this host.
const OTHER_HOSTS: &str = "*";

pub(super) struct Folds {
    /// Each verdict has its own rate, so that a busy install's look-ups do not fold a refusal.
    allowed: Rate,
    refused: Rate,
    counts: HashMap<FoldKey, Record>,
}

/// Decisions that agree in these fields are counted together.
#[derive(PartialEq, Eq, Hash)]
struct FoldKey {
    kind: Kind,
    host: String,
    port: u16,
    verdict: Verdict,
    reason: String,
    rule: Option<String>,
}

impl Default for Folds {
    fn default() -> Self {
        Self {
            allowed: Rate::new(BURST, PER_SECOND),
            refused: Rate::new(BURST, PER_SECOND),
            counts: HashMap::new(),
        }
    }
}

impl Folds {
    /// Adds `record` to a count, or gives it back if it should be written at once.
    pub(super) fn offer(&mut self, mut record: Record) -> Option<Record> {
        let Some(decision) = record.decision() else { return Some(record) };
        let rate = match decision.verdict {
            Verdict::Allow => &mut self.allowed,
            Verdict::Deny => &mut self.refused,
        };
        if rate.try_take(Instant::now()) {
            return Some(record);
        }
        let mut key = FoldKey {
            kind: record.kind(),
            host: decision.host.clone(),
            port: decision.port,
            verdict: decision.verdict,
            reason: decision.reason.clone(),
            rule: decision.rule.clone(),
        };
        if self.counts.len() >= MAX_FOLDS && !self.counts.contains_key(&key) {
            key = FoldKey { host: OTHER_HOSTS.to_owned(), port: 0, rule: None, ..key };
            keep_only(&key, &mut record.fields);
        }
        count_one_more(&mut self.counts.entry(key).or_insert(record).fields);
        None
    }

    /// Returns one record for each count, with the time of the first decision in it.
    pub(super) fn drain(&mut self) -> Vec<Record> {
        let mut records: Vec<_> = self.counts.drain().map(|(_, record)| record).collect();
        records.sort_by_key(|record| record.time);
        records
    }
}

/// Makes a decision say no more than `key` does, so that it can stand for any host.
fn keep_only(key: &FoldKey, fields: &mut Fields) {
    match fields {
        Fields::Tls(tls) => (tls.ech, tls.inspected) = (false, false),
        Fields::Http(http) => {
            (http.inspected, http.secret, http.content) = (false, None, Default::default())
        }
        _ => {}
    }
    if let Some(decision) = decision_mut(fields) {
        *decision = DecisionFields {
            host: key.host.clone(),
            port: key.port,
            verdict: key.verdict,
            reason: key.reason.clone(),
            rule: key.rule.clone(),
            detail: None,
            target: None,
            count: None,
            proof: false,
            address: None,
            error: None,
        };
    }
}

/// Raises a decision's count. A count may include other requests than the first, and the agent's
/// traffic as well as the proof's, so it names no request and is never marked as the proof's.
fn count_one_more(fields: &mut Fields) {
    if let Fields::Http(http) = fields {
        (http.method, http.path) = (None, None);
    }
    if let Some(decision) = decision_mut(fields) {
        decision.proof = false;
        *decision.count.get_or_insert(0) += 1;
    }
}

fn decision_mut(fields: &mut Fields) -> Option<&mut DecisionFields> {
    match fields {
        Fields::Dns(decision) | Fields::Tcp(decision) => Some(decision),
        Fields::Tls(tls) => Some(&mut tls.decision),
        Fields::Http(http) => Some(&mut http.decision),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Makes the record of a refused request to the `number`th host.
    fn refusal(number: usize) -> Record {
        let host = format!("{number}.test");
        let record = json!({ "seq": 0, "time": "2026-01-31T09:00:00Z", "kind": "http",
            "host": host, "port": 443, "verdict": "deny", "reason": "denied", "rule": "*.test",
            "detail": "why", "target": host, "proof": true, "inspected": true,
            "method": "GET", "path": "/", "secret": "KEY" });
        serde_json::from_value(record).unwrap()
    }

    #[test]
    fn a_flood_of_distinct_names_becomes_few_records_whose_counts_add_up() {
        let mut folds = Folds::default();
        let whole = (0..20_000).filter_map(|number| folds.offer(refusal(number))).count() as u64;
        let counts = folds.drain();
        assert!(whole >= BURST.into());
        assert_eq!(counts.len(), MAX_FOLDS + 1);
        let folded: u64 =
            counts.iter().map(|record| record.decision().unwrap().count.unwrap()).sum();
        assert_eq!(whole + folded, 20_000);
    }

    #[test]
    fn a_count_keeps_only_what_holds_for_all_of_its_decisions() {
        let mut folds = Folds { refused: Rate::new(0, 0), ..Folds::default() };
        for number in 0..MAX_FOLDS + 2 {
            assert_eq!(folds.offer(refusal(number)), None);
        }
        let counts: Vec<Value> = folds.drain().iter().map(|record| json!(record.fields)).collect();
        for expected in [
            json!({ "kind": "http", "host": "0.test", "port": 443, "verdict": "deny",
                "reason": "denied", "rule": "*.test", "detail": "why", "target": "0.test",
                "count": 1, "inspected": true, "secret": "KEY" }),
            json!({ "kind": "http", "host": "*", "port": 0, "verdict": "deny", "reason": "denied",
                "rule": null, "count": 2 }),
        ] {
            assert!(counts.contains(&expected), "{expected} is not in {counts:?}");
        }
    }
}
