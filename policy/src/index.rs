//! Rules by name, so that a decision costs one look-up a label however many rules there are.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Entry, HostName, Pattern, Protocol, RequestRule, Rule, Service, Settings, reserved};

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    exact: HashMap<HostName, Node>,
    below: HashMap<HostName, Node>,
}

/// All that the policy says of one pattern, merged so that the order of rules cannot matter.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) pattern: Pattern,
    pub(crate) denied: bool,
    pub(crate) inspected: bool,
    pub(crate) allowed: Vec<(u16, Protocol)>,
    /// What the ceiling leaves open.
    pub(crate) ceiling: Vec<(u16, Protocol)>,
    pub(crate) services: Vec<Arc<Service>>,
    pub(crate) requests: Option<Vec<RequestRule>>,
    pub(crate) upload_limit: Option<u64>,
}

impl Index {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut index = Self::default();
        for rule in &settings.network.allow {
            index.allow(rule);
        }
        for (zone, inspect) in
            [(reserved::CANARY_ALLOWED, false), (reserved::CANARY_INSPECTED, true)]
        {
            let pattern = Pattern::Below(zone.parse().expect("a valid name"));
            index.allow(&Rule {
                inspect,
                ..Rule::plain(Entry { pattern, port: 443, protocol: Protocol::Tls })
            });
        }
        for pattern in &settings.network.deny {
            index.node(pattern).denied = true;
        }
        for pattern in
            settings.secrets.values().chain(&settings.withheld).flat_map(|secret| &secret.hosts)
        {
            index.node(pattern).inspected = true;
        }
        for entry in settings.snapshot.ceiling.iter().flatten() {
            index.node(&entry.pattern).ceiling.push((entry.port, entry.protocol));
        }
        for service in &settings.services {
            index.node(&Pattern::Exact(service.name.clone())).services.push(service.clone());
        }
        index
    }

    /// The nodes whose patterns match `host`, the most specific first.
    pub(crate) fn matching<'a>(&'a self, host: &HostName) -> impl Iterator<Item = &'a Node> {
        let is_reserved = reserved::contains(host);
        let wildcards = host.parents().filter_map(|parent| self.below.get(parent));
        let nodes = self.exact.get(host).into_iter().chain(wildcards);
        nodes.filter(move |node| !is_reserved || node.pattern.name().is_below(reserved::ZONE))
    }

    fn allow(&mut self, rule: &Rule) {
        let node = self.node(&rule.entry.pattern);
        node.allowed.push((rule.entry.port, rule.entry.protocol));
        node.inspected |= rule.inspect || rule.requests.is_some();
        if let Some(requests) = &rule.requests {
            node.requests.get_or_insert_default().extend_from_slice(requests);
        }
        node.upload_limit = node.upload_limit.into_iter().chain(rule.upload_limit).min();
    }

    fn node(&mut self, pattern: &Pattern) -> &mut Node {
        let nodes = match pattern {
            Pattern::Exact(_) => &mut self.exact,
            Pattern::Below(_) => &mut self.below,
        };
        nodes.entry(pattern.name().clone()).or_insert_with(|| Node {
            pattern: pattern.clone(),
            denied: false,
            inspected: false,
            allowed: Vec::new(),
            ceiling: Vec::new(),
            services: Vec::new(),
            requests: None,
            upload_limit: None,
        })
    }
}
