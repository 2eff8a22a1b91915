//! This module chooses the records that `ringwall audit` shows.

use std::collections::HashSet;

use jiff::Timestamp;
use ringwall_policy::{HostName, Pattern, Target};
use ringwall_protocol::audit::{Fields, Kind, Record};
use ringwall_sandbox::audit::is_refusal;

use crate::cli::span::parse_time;

#[derive(clap::Args)]
pub(super) struct Filter {
    /// Only refusals: a summary, with the line that would allow each
    #[arg(long)]
    pub(super) denied: bool,
    /// Only this host, or those below a wildcard
    #[arg(long, value_name = "HOST")]
    host: Vec<Pattern>,
    /// Only these kinds: dns, tls, http, tcp, close, response, packets, proof, policy, approval, log
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = kind)]
    kind: Vec<Kind>,
    /// Only since this long ago, or since this time
    #[arg(long, value_name = "2h|2026-01-31T09:00Z", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only until this long ago, or until this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Also show the look-ups and connections that the proof made
    #[arg(long, conflicts_with = "denied")]
    probes: bool,
}

impl Filter {
    /// Returns whether to show `record`. The set `requests` holds the numbers of the requests to
    /// the chosen hosts whose responses are still to come.
    pub(super) fn passes(&self, record: &Record, requests: &mut HashSet<u64>) -> bool {
        (self.host.is_empty() || self.is_about_host(record, requests))
            && (self.probes || !record.is_from_proof() || record.kind() == Kind::Proof)
            && (!self.denied || is_refusal(record))
            && (self.kind.is_empty() || self.kind.contains(&record.kind()))
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time <= until)
    }

    fn is_about_host(&self, record: &Record, requests: &mut HashSet<u64>) -> bool {
        if let Fields::Response(response) = &record.fields {
            return requests.remove(&response.of);
        }
        let host: Option<HostName> = match record.decision() {
            Some(decision) => decision.host.parse().ok(),
            None => record.target().and_then(|target| Some(target.parse::<Target>().ok()?.host)),
        };
        let matches =
            host.is_some_and(|host| self.host.iter().any(|pattern| pattern.matches(&host)));
        if matches && record.kind() == Kind::Http && !is_refusal(record) {
            requests.insert(record.seq);
        }
        matches
    }
}

fn kind(text: &str) -> serde_json::Result<Kind> {
    serde_json::from_value(text.trim().to_lowercase().into())
}
