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
use ringwall_protocol::audit::{Kind, Record, Verdict};

fn is_refusal(record: &Record, kind: Kind, host: &str) -> bool {
    record.kind == kind && is_denied(record) && record.decision.as_ref().unwrap().host == host
}

fn is_denied(record: &Record) -> bool {
    record.decision.as_ref().is_some_and(|decision| decision.verdict == Verdict::Deny)
}

fn is_event(record: &Record, kind: Kind, event: &str) -> bool {
    record.kind == kind && record.details.event.as_deref() == Some(event)
}

fn reason(record: &Record) -> &str {
    record.decision.as_ref().map_or("", |decision| &decision.reason)
}

/// Counts the events that the `wanted` records stand for. A folded record counts in full.
fn count(log: &[Record], wanted: impl Fn(&Record) -> bool) -> u64 {
    log.iter().filter(|record| wanted(record)).map(|record| record.details.count.unwrap_or(1)).sum()
}

/// Starts pip, npm and cargo registries at `https://packages.test`, and apt's at
/// `http://mirror.test`.
fn registries(hosts: &Hosts, folder: &Path) -> (Origin, Origin) {
    let make = Program::new("python3").args(["-c", include_str!("fixtures/registries.py")]);
    make.arg(folder).ok();
    let mirror = hosts.origin(&["mirror.test"]).plain().files(folder);
    (hosts.origin(&["packages.test"]).files(folder), mirror)
}
