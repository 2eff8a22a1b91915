//! This module lists each way out that a policy opens, with everything that restricts it.

use std::collections::{BTreeMap, BTreeSet};

use ringwall_policy::{Destination, Entry, PatternMap, Policy, RequestRule, Secret, Service};
use serde::Serialize;

use super::LogTally;

#[derive(Serialize)]
pub(super) struct WayOut {
    /// This is the way out, written as an allow entry.
    pub(super) entry: String,
    #[serde(skip)]
    pub(super) parsed: Entry,
    /// This preset lists the entry, if the policy file itself does not.
    pub(super) preset: Option<String>,
    setup_only: bool,
    /// For a service, this says where it leads.
    pub(super) service: Option<String>,
    pub(super) inspected: bool,
    pub(super) requests: Option<Vec<String>>,
    upload_limit: Option<u64>,
    /// The proxy puts these secrets into requests to some or all of the entry's hosts.
    secrets: Vec<String>,
    /// The entry allowed this many connections and requests. The count is absent when no traffic is
    /// on record.
    pub(super) uses: Option<u64>,
}

/// Lists the ways out of `policy`, which must include setup's hosts. Entries that are denied or
/// outside the ceiling are left out, and so are services that stay in the cell.
pub(super) fn list(policy: &Policy, tally: &LogTally) -> Vec<WayOut> {
    let mut rules = BTreeMap::<&Entry, Vec<Option<&String>>>::new();
    for rule in &policy.network.allow {
        rules.entry(&rule.entry).or_default().push(rule.preset.as_ref());
    }
    let index = policy.index();
    rules.retain(|entry, _| {
        index.covering(&entry.pattern).denial().is_none() && !index.under_ceiling(entry).is_empty()
    });
    let mut secrets_by_host = PatternMap::default();
    for (name, secret) in secrets(policy) {
        for host in &secret.hosts {
            secrets_by_host.get_or_insert_with(host, Vec::new).push(name);
        }
    }
    let of_setup: BTreeSet<_> = policy.setup.iter().flat_map(|setup| &setup.allow).collect();
    let hosts = rules.into_iter().map(|(entry, presets)| {
        let secrets: BTreeSet<_> =
            secrets_by_host.overlapping(&entry.pattern).flatten().copied().collect();
        let covering = index.covering(&entry.pattern);
        WayOut {
            preset: presets.iter().copied().reduce(Option::and).flatten().cloned(),
            setup_only: presets.len() == 1 && of_setup.contains(entry),
            inspected: covering.inspection().is_some(),
            requests: covering.requests().map(|(_, rules)| rules.iter().cloned().collect()),
            upload_limit: covering.upload_limit().map(|(_, limit)| limit),
            secrets: secrets.into_iter().cloned().collect(),
            ..WayOut::plain(entry.clone(), tally)
        }
    });
    let mut all: Vec<_> = hosts.collect();
    all.sort_by(|a, b| a.parsed.pattern.name().cmp(b.parsed.pattern.name()));
    all.extend(policy.services.iter().filter_map(|service| WayOut::of_service(service, tally)));
    all
}

/// Returns the agent's secrets and setup's.
pub(super) fn secrets(policy: &Policy) -> impl Iterator<Item = (&String, &Secret)> {
    let setups =
        policy.setup.iter().filter(|_| !policy.snapshot.setup).flat_map(|setup| &setup.secrets);
    policy.secrets.iter().chain(setups)
}

impl WayOut {
    fn plain(parsed: Entry, tally: &LogTally) -> WayOut {
        let entry = parsed.to_string();
        WayOut {
            uses: tally.uses(&entry),
            entry,
            parsed,
            preset: None,
            setup_only: false,
            service: None,
            inspected: false,
            requests: None,
            upload_limit: None,
            secrets: Vec::new(),
        }
    }

    fn of_service(service: &Service, tally: &LogTally) -> Option<WayOut> {
        let place = match &service.to {
            Destination::Host(port) => format!("port {port} of the host"),
            Destination::Sibling(name, port) => format!("port {port} of the container {name}"),
            Destination::Compose(_) => return None,
        };
        let texts = |rules: &Vec<RequestRule>| rules.iter().map(ToString::to_string).collect();
        Some(WayOut {
            service: Some(place),
            requests: service.requests.as_ref().map(texts),
            ..WayOut::plain(service.target().into(), tally)
        })
    }
}
