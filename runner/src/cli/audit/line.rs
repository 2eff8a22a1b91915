//! This module renders an audit record as one line for people to read.

use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use ringwall_base::text::escape;
use ringwall_protocol::audit::{Content, DecisionFields, Fields, Record, Spend, Verdict};
use ringwall_protocol::page::Status;
use ringwall_sandbox::audit::Spent;

pub(super) fn render(record: &Record) -> String {
    let time = record.time.strftime("%Y-%m-%dT%H:%M:%SZ");
    let seq = record.seq;
    let kind = format!("{:?}", record.kind()).to_lowercase();
    let outcome = outcome(record);
    let facts: Vec<_> = facts(&record.fields).into_iter().flatten().collect();
    let rest = format!("{}  {}", subject(record), facts.join(", "));
    escape(format!("{time} {seq:>5}  {kind:8}  {outcome:7}  {}", rest.trim()).trim_end())
}

/// Returns the record's verdict or event, as one word.
fn outcome(record: &Record) -> String {
    match (&record.fields, record.decision().map(|decision| decision.verdict)) {
        (_, Some(Verdict::Allow)) => "allow".to_owned(),
        (_, Some(Verdict::Deny)) => "DENY".to_owned(),
        (Fields::Proof(proof), _) if proof.reported.ok => "passed".to_owned(),
        (Fields::Proof(_), _) => "FAILED".to_owned(),
        (Fields::Policy(policy), _) => policy.event.to_string(),
        (Fields::Approval(approval), _) => approval.event.to_string(),
        (Fields::Log(log), _) => log.event.to_string(),
        _ => String::new(),
    }
}

/// Returns the host or the request that the record is about.
fn subject(record: &Record) -> String {
    let sent_host = record.decision().map(|decision| decision.host.as_str());
    let host = record.target().or(sent_host).unwrap_or_default();
    let request = match &record.fields {
        Fields::Http(http) => http.method.as_ref().zip(http.path.as_ref()),
        Fields::Response(response) => Some((&response.method, &response.path)),
        _ => None,
    };
    request.map_or_else(|| host.to_owned(), |(method, path)| format!("{method} {host}{path}"))
}

/// Returns what else the record says, in the order in which it is shown.
fn facts(fields: &Fields) -> Vec<Option<String>> {
    match fields {
        Fields::Dns(decision) | Fields::Tcp(decision) => decision_facts(decision, None),
        Fields::Tls(tls) => decision_facts(&tls.decision, None),
        Fields::Http(http) => {
            [decision_facts(&http.decision, http.secret.as_deref()), content_facts(&http.content)]
                .concat()
        }
        Fields::Close(close) => vec![
            Some(format!("of {}", close.of)),
            close.address.map(at),
            Some(format!("{} sent", ByteSize(close.bytes_sent))),
            Some(format!("{} received", ByteSize(close.bytes_received))),
            Some(duration(close.duration_ms)),
            close.error.as_deref().map(failed),
        ],
        Fields::Response(response) => vec![
            Some(format!("of {}", response.of)),
            response.status.map(|status| format!("status {status}")),
            response.address.map(at),
            Some(duration(response.duration_ms)),
            response.secret.as_deref().map(with_secret),
            response.error.as_deref().map(failed),
            response.spend.as_ref().map(charged),
        ],
        Fields::Packets(packets) => vec![Some(times(packets.count))],
        Fields::Proof(proof) => {
            let checks = proof.reported.checks.iter();
            let unmet = checks.filter(|check| matches!(check.status, Status::Fail | Status::Warn));
            let unmet = unmet.map(|check| format!("{}: {}", check.id, check.detail));
            [short_digest(&proof.digest)].into_iter().chain(unmet).map(Some).collect()
        }
        Fields::Policy(policy) => {
            vec![policy.digest.as_deref().map(short_digest), policy.error.as_deref().map(failed)]
        }
        Fields::Approval(approval) => vec![approval.until.map(|until| format!("until {until:.0}"))],
        Fields::Log(log) => {
            vec![log.detail.clone(), log.count.map(times), log.spend.as_ref().map(charged)]
        }
    }
}

fn decision_facts(decision: &DecisionFields, secret: Option<&str>) -> Vec<Option<String>> {
    let why = match (&decision.detail, &decision.rule) {
        (Some(detail), _) => detail.clone(),
        (None, Some(rule)) => format!("by \"{rule}\""),
        (None, None) => decision.reason.clone(),
    };
    vec![
        Some(why),
        decision.count.map(times),
        decision.address.map(at),
        secret.map(with_secret),
        decision.error.as_deref().map(failed),
    ]
}

fn content_facts(Content { model, web, refs }: &Content) -> Vec<Option<String>> {
    let web = web.iter().map(|reached| format!("with {reached}"));
    let refs =
        refs.iter().map(|pushed| format!("{} {:.10}..{:.10}", pushed.name, pushed.old, pushed.new));
    model.iter().cloned().chain(web).chain(refs).map(Some).collect()
}

fn charged(spend: &Spend) -> String {
    let mut spent = Spent::default();
    spent.add_call(spend);
    spent.to_string()
}

fn at(address: SocketAddr) -> String {
    format!("at {address}")
}

fn times(count: u64) -> String {
    format!("{count} times")
}

fn duration(milliseconds: u64) -> String {
    humantime::format_duration(Duration::from_millis(milliseconds)).to_string()
}

fn with_secret(name: &str) -> String {
    format!("with the secret {name}")
}

fn short_digest(digest: &str) -> String {
    format!("sha256 {digest:.12}")
}

fn failed(error: &str) -> String {
    format!("failed: {error}")
}
