//! These tests check, from the origin's end, what leaves a sandbox and what does not.

mod ask;
mod audit_log;
mod clients;
mod connections;
mod hellos;
mod http;
mod limits;
mod metrics;
mod names;
mod programs;
mod reload;
mod web_project;
mod wire;

use std::path::Path;

use ringwall_lab::{Hosts, Origin, Program};
use ringwall_protocol::audit::{Fields, Kind, Record, Verdict};

fn is_refusal(record: &Record, kind: Kind, host: &str) -> bool {
    record.kind() == kind && is_denied(record) && record.decision().unwrap().host == host
}

fn is_denied(record: &Record) -> bool {
    record.decision().is_some_and(|decision| decision.verdict == Verdict::Deny)
}

fn is_event(record: &Record, kind: Kind, event: &str) -> bool {
    let found = match &record.fields {
        Fields::Policy(change) => change.event.to_string(),
        Fields::Approval(approval) => approval.event.to_string(),
        Fields::Log(log) => log.event.to_string(),
        _ => return false,
    };
    record.kind() == kind && found == event
}

fn reason(record: &Record) -> &str {
    record.decision().map_or("", |decision| &decision.reason)
}

fn detail(record: &Record) -> &str {
    record.decision().and_then(|decision| decision.detail.as_deref()).unwrap_or_default()
}

/// Counts the events that the `wanted` records stand for. A folded record counts in full.
fn count(log: &[Record], wanted: impl Fn(&Record) -> bool) -> u64 {
    let events = |record: &Record| match &record.fields {
        Fields::Packets(packets) => packets.count,
        _ => record.decision().and_then(|decision| decision.count).unwrap_or(1),
    };
    log.iter().filter(|record| wanted(record)).map(events).sum()
}

/// Starts pip, npm, cargo and Go registries at `https://packages.test`, and apt's at
/// `http://mirror.test`.
pub(crate) fn registries(hosts: &Hosts, folder: &Path) -> (Origin, Origin) {
    let make = Program::new("python3").args(["-c", include_str!("fixtures/registries.py")]);
    make.arg(folder).ok();
    let mirror = hosts.origin(&["mirror.test"]).plain().files(folder);
    (hosts.origin(&["packages.test"]).files(folder), mirror)
}
