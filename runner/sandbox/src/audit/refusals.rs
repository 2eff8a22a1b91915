//! This module counts what the agent was refused, and says what would allow it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::text::Table;
use ringwall_policy::{Decision, Entry, Policy, Question, Refusal, receivers};
use ringwall_protocol::audit::{FOLDED, Record, Refused};
use serde::Serialize;

use super::{AuditReader, count};

/// An agent can invent names without end. Past this many, the others are one count.
const MAX_DISTINCT: usize = 10_000;

/// A person sees this many rows when a sandbox ends. `ringwall audit --denied` has the rest.
const SUMMARY_ROWS: usize = 12;

#[derive(Default)]
pub struct Refusals {
    rows: HashMap<(String, Option<String>, String), RefusedTarget>,
    others: u64,
}

/// This is one target or request that was refused, however often.
#[derive(Clone, Debug, Serialize)]
pub struct RefusedTarget {
    pub host: String,
    /// The target is written as an allow entry, if its name is valid. A look-up counts as TLS on
    /// port 443.
    pub target: String,
    /// This holds the method and path, if the request was refused and not its host.
    pub request: Option<String>,
    pub reason: String,
    pub detail: String,
    pub count: u64,
    pub last: Timestamp,
    /// This entry would allow the target, if any would.
    pub allow: Option<String>,
    /// This is the command that allows the target, or the reason why none does.
    pub remedy: String,
    /// This says why that command opens more than it seems to, and what would be narrower.
    pub caution: Option<String>,
}

impl Refusals {
    pub fn read(path: &Path) -> Result<Self> {
        let mut reader = AuditReader::open(path);
        let mut refusals = Self::default();
        while let Some(record) = reader.next_record()? {
            refusals.add(&record);
        }
        Ok(refusals)
    }

    /// Counts `record` if it refuses something that the agent tried.
    pub fn add(&mut self, record: &Record) {
        let Some(Refused { decision, target, request }) = Refused::of(record) else { return };
        let key = (target.clone(), request.clone(), decision.reason.clone());
        if self.rows.len() >= MAX_DISTINCT && !self.rows.contains_key(&key) {
            self.others = self.others.saturating_add(count(record));
            return;
        }
        let row = self.rows.entry(key).or_insert_with(|| RefusedTarget {
            host: decision.host.clone(),
            target,
            request,
            reason: decision.reason.clone(),
            detail: decision.detail.clone().unwrap_or_else(|| decision.reason.clone()),
            count: 0,
            last: record.time,
            allow: None,
            remedy: String::new(),
            caution: None,
        });
        row.count = row.count.saturating_add(count(record));
        row.last = row.last.max(record.time);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Returns the refusals, the most frequent first, each with its remedy under `policy`.
    pub fn list(&self, policy: &Policy) -> Vec<RefusedTarget> {
        let mut rows: Vec<_> = self.rows.values().map(|row| row.with_remedy(policy)).collect();
        rows.sort_by_cached_key(|row| {
            (Reverse(row.count), row.target.clone(), row.request.clone(), row.reason.clone())
        });
        rows
    }

    /// Returns a few lines to show when a sandbox ends.
    pub fn summary(&self, policy: &Policy) -> String {
        let rows = self.list(policy);
        let mut text = table(&rows[..rows.len().min(SUMMARY_ROWS)]).to_string();
        if let Some(more @ 1..) = rows.len().checked_sub(SUMMARY_ROWS) {
            text.push_str(&format!("\nand {more} more: see `ringwall audit --denied`"));
        }
        text
    }

    /// Returns a table of all the refusals.
    pub fn table(&self, policy: &Policy) -> Table<3> {
        let mut table = table(&self.list(policy));
        if self.others > 0 {
            table.row([&"(others)", &self.others, &"too many different ones to list"]);
        }
        table
    }
}

fn table(rows: &[RefusedTarget]) -> Table<3> {
    let mut table = Table::new(["REFUSED", "TIMES", "TO ALLOW IT"]);
    for row in rows {
        let request = row.request.as_ref().map_or(String::new(), |request| format!(" {request}"));
        table.row([&format!("{}{request}", row.target), &row.count, &row.remedy]);
        if let Some(caution) = &row.caution {
            table.row([&"", &"", &format!("but {caution}")]);
        }
    }
    table
}

impl RefusedTarget {
    fn with_remedy(&self, policy: &Policy) -> Self {
        let (allow, remedy) = match self.entry(policy) {
            // A name may start with a dash, and must not become a flag in a command that is pasted.
            Ok(entry) if entry.starts_with('-') => {
                (Some(entry.clone()), format!("ringwall allow https://{entry}"))
            }
            Ok(entry) => (Some(entry.clone()), format!("ringwall allow {entry}")),
            Err(why) => (None, why),
        };
        let caution = allow.as_ref().and_then(|entry| receivers::advice(&entry.parse().ok()?));
        Self { allow, remedy, caution, ..self.clone() }
    }

    /// Returns the entry that would allow this target, or the reason why none would.
    fn entry(&self, policy: &Policy) -> Result<String, String> {
        let no_entry = |why: &dyn std::fmt::Display| format!("no entry would: {why}");
        match &*self.reason {
            _ if self.host == FOLDED => {
                return Err("different names in a flood, counted together".to_owned());
            }
            "request-not-listed" => return Err("add it to that host's `requests`".to_owned()),
            // The words of these name the key that would permit the request.
            "not-inference" | "not-understood" | "provider-fetch" | "model-not-allowed"
            | "no-price" | "budget" | "ref-not-allowed" => return Err(self.detail.clone()),
            "not-listed" | "declined" | "unanswered" | "held-limit" => {}
            _ => return Err(no_entry(&self.detail)),
        }
        let entry: Entry = self.target.parse().map_err(|invalid| no_entry(&invalid))?;
        let target = entry.target().ok_or_else(|| no_entry(&self.detail))?;
        let question = Question::Connection(&target);
        match policy.decide(question) {
            Decision::Allow(_) => Err("it is allowed now".to_owned()),
            _ if policy.proof.blocked.contains(&target.host) => {
                Err(no_entry(&"it is in `[proof] blocked`"))
            }
            Decision::Ask | Decision::Deny(Refusal::NotListed | Refusal::OtherPort(_)) => {
                Ok(entry.to_string())
            }
            Decision::Deny(refusal) => Err(no_entry(&refusal)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_refusal_has_the_line_that_allows_it_or_the_reason_why_none_does() {
        let mut refusals = Refusals::default();
        for (kind, host, reason, extra) in [
            ("dns", "a.test", "not-listed", json!({ "count": 4 })),
            ("tls", "a.test", "not-listed", json!({ "target": "a.test" })),
            ("tcp", "b.test", "not-listed", json!({ "target": "tcp://b.test:22" })),
            ("dns", "--yes", "not-listed", json!({})),
            ("dns", "denied.test", "not-listed", json!({})),
            ("dns", "now.test", "not-listed", json!({})),
            ("dns", "x;\u{1b}[2J", "bad-name", json!({ "detail": "not a name" })),
            ("dns", "probe.test", "not-listed", json!({ "proof": true })),
        ] {
            let mut record = json!({ "seq": 1, "time": "2026-01-01T00:00:00Z", "kind": kind,
                "host": host, "port": 443, "verdict": "deny", "reason": reason });
            record.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
            refusals.add(&serde_json::from_value(record).unwrap());
        }
        let policy = "version = 1\nnetwork = { allow = ['now.test'], deny = ['denied.test'] }";
        assert_eq!(
            refusals.summary(&Policy::parse(policy).unwrap()),
            r#"REFUSED          TIMES  TO ALLOW IT
a.test           5      ringwall allow a.test
--yes            1      ringwall allow https://--yes
denied.test      1      no entry would: the deny rule "denied.test" matches it
now.test         1      it is allowed now
tcp://b.test:22  1      ringwall allow tcp://b.test:22
x;\u{1b}[2J      1      no entry would: not a name"#
        );
    }
}
