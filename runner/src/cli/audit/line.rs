//! This module renders an audit record as one line for people to read.

use std::time::Duration;

use bytesize::ByteSize;
use ringwall_base::text::escape;
use ringwall_protocol::audit::{Details, Record, Verdict};
use ringwall_protocol::page::Status;

pub(super) fn render(Record { seq, time, kind, decision, details }: &Record) -> String {
    let Details { target, method, path, event, .. } = details;
    let outcome = match (decision, &details.reported) {
        (Some(decision), _) if decision.verdict == Verdict::Allow => "allow",
        (Some(_), _) => "DENY",
        (None, Some(report)) if report.ok => "passed",
        (None, Some(_)) => "FAILED",
        (None, None) => event.as_deref().unwrap_or_default(),
    };
    let host = target.as_ref().or(decision.as_ref().map(|decision| &decision.host));
    let subject =
        [method.clone(), host.map(|host| format!("{host}{}", path.as_deref().unwrap_or_default()))];
    let subject = subject.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let rule =
        decision.as_ref().filter(|_| details.detail.is_none()).map(|decision| {
            match &decision.rule {
                Some(rule) => format!("by \"{rule}\""),
                None => decision.reason.clone(),
            }
        });
    let facts = rule.into_iter().chain(facts(details)).collect::<Vec<_>>().join(", ");
    let kind = format!("{kind:?}").to_lowercase();
    let rest = format!("{subject}  {facts}");
    let time = time.strftime("%Y-%m-%dT%H:%M:%SZ");
    escape(format!("{time} {seq:>5}  {kind:8}  {outcome:7}  {}", rest.trim()).trim_end())
}

fn facts(details: &Details) -> impl Iterator<Item = String> {
    let checks = details.reported.iter().flat_map(|report| &report.checks);
    let unmet = checks.filter(|check| matches!(check.status, Status::Fail | Status::Warn));
    [
        details.of.map(|seq| format!("of {seq}")),
        details.detail.clone(),
        details.count.map(|count| format!("{count} times")),
        details.status.map(|status| format!("status {status}")),
        details.address.map(|address| format!("at {address}")),
        details.bytes_sent.map(|bytes| format!("{} sent", ByteSize(bytes))),
        details.bytes_received.map(|bytes| format!("{} received", ByteSize(bytes))),
        details
            .duration_ms
            .map(|ms| humantime::format_duration(Duration::from_millis(ms)).to_string()),
        details.secret.as_ref().map(|name| format!("with the secret {name}")),
        details.until.map(|until| format!("until {until:.0}")),
        details.digest.as_ref().map(|digest| format!("sha256 {digest:.12}")),
        details.error.as_ref().map(|error| format!("failed: {error}")),
    ]
    .into_iter()
    .flatten()
    .chain(unmet.map(|check| format!("{}: {}", check.id, check.detail)))
}
