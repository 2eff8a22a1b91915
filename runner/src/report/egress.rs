//! This module lists each way out that a policy opens, with everything that restricts it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ringwall_policy::{
    Destination, Entry, Harness, HostName, Models, Pattern, PatternMap, Policy, RequestRule, Rule,
    Secret, Service, Web, presets, wording,
};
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
    #[serde(skip)]
    pub(super) rules: Option<Vec<RequestRule>>,
    /// These say what limits the way out, in the policy's own words.
    restrictions: Vec<String>,
    /// Every credential but the user's own is refused.
    pub(super) own_account: bool,
    /// This is known to be a model's API.
    pub(super) is_model_api: bool,
    /// This is known to be a host at which anyone can have an account.
    #[serde(skip)]
    has_accounts: bool,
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
    let model_hosts = model_hosts(policy);
    let hosts = rules.into_iter().map(|(entry, presets)| {
        let secrets: BTreeSet<_> =
            secrets_by_host.overlapping(&entry.pattern).flatten().copied().collect();
        let covering = index.covering(&entry.pattern);
        let matches = |host: &HostName| entry.pattern.matches(host);
        let is_any_account = |host: &HostName| {
            matches(host) && secrets.is_empty() && tally.logins().hosts.contains(host)
        };
        let is_reachable =
            |host: &&HostName| index.covering(&Pattern::Exact((*host).clone())).denial().is_none();
        WayOut {
            rules: covering.requests().map(|(_, rules)| rules.rules().to_vec()),
            own_account: covering.has_secret() && !policy.account_hosts.iter().any(is_any_account),
            has_accounts: presets::account_hosts().keys().filter(is_reachable).any(matches),
            is_model_api: model_hosts.iter().filter(is_reachable).any(matches),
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
    all.extend(policy.services.iter().filter_map(|service| {
        let is_model_api = model_hosts.contains(&service.name);
        Some(WayOut { is_model_api, ..WayOut::of_service(service, tally)? })
    }));
    for way in &mut all {
        way.restrictions = way.in_words(policy);
    }
    all
}

/// Returns the hosts and services that are known to be a model's API, whether or not `[models]`
/// covers them.
fn model_hosts(policy: &Policy) -> BTreeSet<HostName> {
    let known = presets::account_hosts().iter().filter(|(_, host)| host.api.is_some());
    let listed =
        policy.models.iter().flat_map(|models| models.hosts.keys()).flat_map(|name| name.parse());
    let gateways = policy.work.harnesses.values().filter_map(Harness::host);
    known.map(|(name, _)| name.clone()).chain(listed).chain(gateways).collect()
}

/// Returns the agent's secrets and setup's.
pub(super) fn secrets(policy: &Policy) -> impl Iterator<Item = (&String, &Secret)> {
    let setups =
        policy.setup.iter().filter(|_| !policy.snapshot.setup).flat_map(|setup| &setup.secrets);
    policy.secrets.iter().chain(setups)
}

impl WayOut {
    /// Says whether `[models]` reads the calls that go this way.
    pub(super) fn is_read_by_models(&self, policy: &Policy) -> bool {
        let models = policy.models.as_ref().filter(|_| self.is_model_api);
        let is_unlisted = |models: &Models| {
            let mut gateways = policy.work.harnesses.values().filter_map(Harness::host);
            gateways
                .any(|host| self.parsed.pattern.matches(&host) && models.api_of(&host).is_none())
        };
        models.is_some_and(|models| !is_unlisted(models))
    }

    /// Returns what the provider behind this model's API may do on the web.
    pub(super) fn web(&self, policy: &Policy) -> Web {
        let models = policy.models.as_ref().filter(|_| self.is_read_by_models(policy));
        models.map_or(Web::Any, |models| models.web)
    }

    /// Says whether a stranger's credential is taken here, at a host that is known to have accounts.
    pub(super) fn is_open_to_any_account(&self) -> bool {
        self.has_accounts && !self.own_account
    }

    fn in_words(&self, policy: &Policy) -> Vec<String> {
        let is_presets = |rule: &&Arc<Rule>| rule.entry == self.parsed && rule.preset.is_some();
        let preset_rule = policy.network.allow.iter().find(is_presets);
        let mut words = Vec::new();
        words.extend(self.own_account.then(|| "only your own credential".to_owned()));
        words.extend(self.is_read_by_models(policy).then(|| "only inference".to_owned()));
        match &self.rules {
            Some(_) if preset_rule.is_some_and(|rule| rule.requests == self.rules) => {
                words.push("only what its harness asks".to_owned());
            }
            // This is how a service becomes one whose requests are read.
            Some(rules) if self.is_model_api && rules.iter().all(RequestRule::writes_anywhere) => {}
            Some(rules) => words.extend(wording::requests(rules)),
            None => {}
        }
        words
    }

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
            rules: None,
            restrictions: Vec::new(),
            own_account: false,
            is_model_api: false,
            has_accounts: false,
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
            rules: service.requests.clone(),
            ..WayOut::plain(service.target().into(), tally)
        })
    }
}
