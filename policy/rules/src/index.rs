//! This module arranges rules by name, and says which of them bind a name.
//!
//! Decisions, comparisons, baselines and narrowing all ask this one index, so they cannot disagree
//! about what a rule means.

use std::sync::Arc;

use crate::entry::{Entry, Pattern, Protocol, Transport};
use crate::name::HostName;
use crate::pattern_map::PatternMap;
use crate::requests::Requests;
use crate::reserved;
use crate::rules::{Mode, Rule, Rules, Service};

/// An index holds [`Rules`] in the form that answers questions about them.
#[derive(Clone, Debug)]
pub struct Index {
    rules: Rules,
    nodes: PatternMap<Node>,
}

/// A node merges all that the rules say of one pattern, so that their order changes no verdict.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) pattern: Pattern,
    pub(crate) is_denied: bool,
    /// This list is sorted by transport, and has each transport once.
    pub(crate) allowances: Vec<Allowance>,
    /// This is the allowance that was written first, which a look-up and a refusal name.
    pub(crate) first_allowed: Option<Transport>,
    /// The ceiling leaves these transports open. The list is sorted.
    pub(crate) ceiling: Vec<Transport>,
    pub(crate) services: Vec<Arc<Service>>,
    /// A service on each of these transports is withheld from this sandbox's role.
    pub(crate) withheld: Vec<Transport>,
    is_allowed_in_setup: bool,
    has_secret: bool,
    is_inspected: bool,
    requests: Option<Box<Requests>>,
    upload_limit: Option<u64>,
}

/// An allowance stands for all the rules that allow one pattern on one transport.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    pub(crate) transport: Transport,
    /// This is the first of those rules.
    pub(crate) rule: Arc<Rule>,
    /// An allowance is optional only if all of those rules are.
    pub(crate) is_optional: bool,
    /// One of those rules has `srv`.
    has_srv: bool,
}

/// This holds the rules that bind a name, or that bind every name of a pattern.
///
/// A restriction binds a name on every port, whichever rule allows the connection.
pub struct Covering<'a> {
    /// The most specific node comes first.
    pub(crate) nodes: Vec<&'a Node>,
    rules: &'a Rules,
}

impl Index {
    pub fn new(rules: Rules) -> Self {
        // A new field of `Rules` must be indexed here, or be named as one that needs no index.
        let Rules {
            allow,
            deny,
            services,
            withheld_services,
            secret_hosts,
            ceiling,
            setup_allow,
            blocked: _,
            mode: _,
            learn: _,
            private_ranges: _,
        } = &rules;
        let mut nodes = PatternMap::default();
        for rule in allow.iter().chain(&canary_rules()) {
            node(&mut nodes, &rule.entry.pattern).allow(rule);
        }
        for pattern in deny {
            node(&mut nodes, pattern).is_denied = true;
        }
        for service in services {
            node(&mut nodes, &Pattern::Exact(service.name.clone())).services.push(service.clone());
        }
        for service in withheld_services {
            let name = Pattern::Exact(service.name.clone());
            node(&mut nodes, &name).withheld.push(service.target().transport());
        }
        for pattern in secret_hosts {
            node(&mut nodes, pattern).has_secret = true;
        }
        for entry in ceiling.iter().flatten() {
            node(&mut nodes, &entry.pattern).ceiling.push(entry.transport());
        }
        for entry in setup_allow {
            node(&mut nodes, &entry.pattern).is_allowed_in_setup = true;
        }
        nodes.values_mut().for_each(Node::sort);
        Self { rules, nodes }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Returns the rules that bind every name of `pattern`.
    pub fn covering(&self, pattern: &Pattern) -> Covering<'_> {
        let is_reserved = reserved::contains(pattern.name());
        let binds =
            |node: &&Node| !is_reserved || node.is_in_reserved_zone() || node.pattern == *pattern;
        Covering { nodes: self.nodes.covering(pattern).filter(binds).collect(), rules: &self.rules }
    }

    /// Returns the rules that bind `host`.
    pub(crate) fn matching(&self, host: &HostName) -> Covering<'_> {
        let is_reserved = reserved::contains(host);
        let binds = |node: &&Node| !is_reserved || node.is_in_reserved_zone();
        Covering { nodes: self.nodes.matching(host).filter(binds).collect(), rules: &self.rules }
    }

    /// Returns the allow entries, cut down to the ceiling and without those that are denied whole.
    pub fn allowed_entries(&self) -> Vec<Entry> {
        let entries = self.rules.allow.iter().flat_map(|rule| self.under_ceiling(&rule.entry));
        entries.filter(|entry| self.covering(&entry.pattern).denial().is_none()).collect()
    }

    /// Returns the parts of `entry` that the ceiling leaves open, in no particular order.
    pub fn under_ceiling(&self, entry: &Entry) -> Vec<Entry> {
        if self.rules.ceiling.is_none() {
            return vec![entry.clone()];
        }
        let open = self.overlapping(&entry.pattern).filter(|node| node.opens(entry.transport()));
        open.map(|node| match node.pattern.covers(&entry.pattern) {
            true => entry.clone(),
            false => node.entry(entry.transport()),
        })
        .collect()
    }

    /// Says whether every HTTPS request to `domain`, and to every name below it, is allowed without
    /// any restriction.
    pub fn opens_whole_domain(&self, domain: &HostName) -> bool {
        let is_free = |node: &Node| {
            !node.is_denied && !node.is_inspected && !node.has_secret && node.upload_limit.is_none()
        };
        [Pattern::Exact(domain.clone()), Pattern::Below(domain.clone())].into_iter().all(
            |pattern| {
                let entry = Entry { pattern, port: 443, protocol: Protocol::Tls };
                self.covering(&entry.pattern).allowance(entry.port, entry.protocol).is_some()
                    && self.under_ceiling(&entry).contains(&entry)
                    && self.overlapping(&entry.pattern).all(is_free)
            },
        )
    }

    /// Returns the nodes that share any name with `pattern`.
    pub(crate) fn overlapping(&self, pattern: &Pattern) -> impl Iterator<Item = &Node> {
        self.nodes.overlapping(pattern)
    }

    /// Returns the patterns that the policy allows, denies or gives a secret to.
    pub(crate) fn listed_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.nodes.values().filter(|node| node.is_listed()).map(|node| &node.pattern)
    }
}

impl Default for Index {
    fn default() -> Self {
        Self::new(Rules::default())
    }
}

/// Every policy allows the canary's names, so that the proof can run under any of them.
fn canary_rules() -> [Arc<Rule>; 2] {
    [(reserved::CANARY_ALLOWED, false), (reserved::CANARY_INSPECTED, true)].map(
        |(zone, inspect)| {
            let pattern = Pattern::Below(zone.parse().expect("a valid name"));
            let entry = Entry { pattern, port: 443, protocol: Protocol::Tls };
            Arc::new(Rule { inspect, ..Rule::plain(entry) })
        },
    )
}

fn node<'a>(nodes: &'a mut PatternMap<Node>, pattern: &Pattern) -> &'a mut Node {
    nodes.get_or_insert_with(pattern, || Node {
        pattern: pattern.clone(),
        is_denied: false,
        allowances: Vec::new(),
        first_allowed: None,
        ceiling: Vec::new(),
        services: Vec::new(),
        withheld: Vec::new(),
        is_allowed_in_setup: false,
        has_secret: false,
        is_inspected: false,
        requests: None,
        upload_limit: None,
    })
}

impl Node {
    pub(crate) fn allowance(&self, transport: Transport) -> Option<&Allowance> {
        let place = self.allowances.binary_search_by_key(&transport, |listed| listed.transport);
        place.ok().map(|place| &self.allowances[place])
    }

    /// Returns whether the ceiling lists this pattern on `transport`.
    pub(crate) fn opens(&self, transport: Transport) -> bool {
        self.ceiling.binary_search(&transport).is_ok()
    }

    pub(crate) fn entry(&self, Transport { port, protocol }: Transport) -> Entry {
        Entry { pattern: self.pattern.clone(), port, protocol }
    }

    fn allow(&mut self, rule: &Arc<Rule>) {
        // A new field of `Rule` must be merged here.
        let Rule { entry, preset: _, optional, inspect, requests, upload_limit, srv } = &**rule;
        let transport = entry.transport();
        self.allowances.push(Allowance {
            transport,
            rule: rule.clone(),
            is_optional: *optional,
            has_srv: *srv,
        });
        self.first_allowed.get_or_insert(transport);
        self.is_inspected |= *inspect || requests.is_some();
        if let Some(requests) = requests {
            self.requests.get_or_insert_default().extend(requests);
        }
        self.upload_limit = self.upload_limit.into_iter().chain(*upload_limit).min();
    }

    fn sort(&mut self) {
        self.ceiling.sort_unstable();
        // The sort is stable, so the first rule for each transport is the one that stays.
        self.allowances.sort_by_key(|allowance| allowance.transport);
        self.allowances.dedup_by(|later, first| {
            let is_repeat = later.transport == first.transport;
            first.is_optional &= !is_repeat || later.is_optional;
            first.has_srv |= is_repeat && later.has_srv;
            is_repeat
        });
    }

    /// Only such a node binds a reserved name, so `deny = ["*.internal"]` cannot break the proof.
    fn is_in_reserved_zone(&self) -> bool {
        self.pattern.name().is_below(reserved::ZONE)
    }

    fn is_listed(&self) -> bool {
        // No file can allow a reserved name, so such an allowance is one of the canary's.
        let is_allowed = !self.allowances.is_empty() && !self.is_in_reserved_zone();
        is_allowed || self.is_allowed_in_setup || self.is_denied || self.has_secret
    }
}

impl<'a> Covering<'a> {
    /// Returns the most specific deny entry.
    pub fn denial(&self) -> Option<&'a Pattern> {
        self.nodes.iter().find(|node| node.is_denied).map(|node| &node.pattern)
    }

    /// Returns the most specific allow entry with this port and protocol, even if it is denied.
    pub fn allowance(&self, port: u16, protocol: Protocol) -> Option<&'a Entry> {
        let transport = Transport { port, protocol };
        self.nodes.iter().find_map(|node| Some(&node.allowance(transport)?.rule.entry))
    }

    /// Returns the most specific pattern that has a secret, `requests` or `inspect`.
    pub fn inspection(&self) -> Option<&'a Pattern> {
        let inspected = self.nodes.iter().find(|node| node.is_inspected || node.has_secret);
        inspected.map(|node| &node.pattern)
    }

    /// Returns the most specific `requests`, and the pattern that they are written for.
    pub fn requests(&self) -> Option<(&'a Pattern, &'a Requests)> {
        self.nodes.iter().find_map(|node| Some((&node.pattern, node.requests.as_deref()?)))
    }

    /// Returns the most specific upload limit, and the pattern whose names share it.
    pub fn upload_limit(&self) -> Option<(&'a Pattern, u64)> {
        self.nodes.iter().find_map(|node| Some((&node.pattern, node.upload_limit?)))
    }

    /// Returns the entries that have `srv`, with the most specific first.
    pub(crate) fn srv_entries(&self) -> impl Iterator<Item = &'a Entry> {
        let allowances = self.nodes.iter().flat_map(|node| &node.allowances);
        allowances.filter(|allowance| allowance.has_srv).map(|allowance| &allowance.rule.entry)
    }

    /// Returns whether the agent or setup might connect to a name that only these rules bind.
    ///
    /// The answer errs towards yes, since it leaves out the ceiling and the blocked names.
    pub fn may_be_reached(&self) -> bool {
        let is_open = self.rules.mode == Mode::Ask || self.rules.learn;
        let is_allowed = |node: &&Node| node.is_allowed_in_setup || !node.allowances.is_empty();
        self.denial().is_none() && (is_open || self.nodes.iter().any(is_allowed))
    }

    pub fn has_secret(&self) -> bool {
        self.nodes.iter().any(|node| node.has_secret)
    }

    /// Returns what is written for `pattern` itself, and not for a wildcard above it.
    pub(crate) fn own(&self, pattern: &Pattern) -> Option<&'a Node> {
        self.nodes.first().copied().filter(|node| node.pattern == *pattern)
    }
}
