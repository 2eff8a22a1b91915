//! This module decides on DNS look-ups, connections and requests, for the proxy and for
//! `ringwall policy check` alike. No other module can make a permit.

use std::sync::Arc;

use crate::entry::{Entry, Pattern, Protocol, Target, Transport};
use crate::index::{Covering, Index, Node};
use crate::name::HostName;
use crate::refusal::Refusal;
use crate::request::{self, RequestRule};
use crate::reserved;
use crate::rules::{Mode, Service};

/// A question asks for a permit that can be dialled.
#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    /// May this connection be made?
    Connection(&'a Target),
    /// May this request be sent on that connection? The path includes the query.
    Request { target: &'a Target, method: &'a str, path: &'a str },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision<P = Permit> {
    Allow(P),
    /// No rule lists the target, and a person may say yes.
    Ask,
    Deny(Refusal),
}

/// A permit allows one connection or request. Nothing is vetted or dialled without one.
///
/// Only [`Index::decide`] makes a permit:
///
/// ```
/// # use ringwall_rules::*;
/// fn permit(index: &Index, target: &Target) -> Option<Permit> {
///     let Decision::Allow(permit) = index.decide(Question::Connection(target)) else { return None };
///     Some(permit)
/// }
/// ```
///
/// Other code can neither build one nor point one at another target:
///
/// ```compile_fail,E0451
/// # use ringwall_rules::*;
/// fn permit(index: &Index, target: &Target) -> Option<Permit> {
///     let Decision::Allow(permit) = index.decide(Question::Connection(target)) else { return None };
///     Some(Permit { target: target.clone(), ..permit })
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    target: Target,
    route: Route,
    rule: Option<Entry>,
    inspected: bool,
    has_requests: bool,
    upload_limit: Option<(Pattern, u64)>,
}

/// This permit gives a name an address in the cell. It has no target, so it cannot be dialled.
///
/// A connection's permit can be vetted:
///
/// ```
/// # use ringwall_rules::*;
/// fn vet(index: &Index, target: &Target, ip: std::net::IpAddr) {
///     if let Decision::Allow(permit) = index.decide(Question::Connection(target)) {
///         let _ = index.vet(&permit, ip, &[]);
///     }
/// }
/// ```
///
/// A look-up's permit cannot:
///
/// ```compile_fail,E0308
/// # use ringwall_rules::*;
/// fn vet(index: &Index, target: &Target, ip: std::net::IpAddr) {
///     if let Decision::Allow(permit) = index.decide_lookup(&target.host) {
///         let _ = index.vet(&permit, ip, &[]);
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LookupPermit {
    route: Route,
    rule: Option<Entry>,
}

/// A route says where an allowed connection goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// The connection goes to the name's own address.
    Named,
    Service(Arc<Service>),
    Canary,
}

/// This is the part of a question that is not the name.
#[derive(Clone, Copy)]
struct Asked<'a> {
    /// A look-up has no transport, so a rule for any port and protocol fits it.
    transport: Option<Transport>,
    /// A request has a method and a path.
    request: Option<(&'a str, &'a str)>,
}

impl Index {
    /// Decides whether a connection may be made, or a request sent.
    pub fn decide(&self, question: Question<'_>) -> Decision {
        let (target, request) = match question {
            Question::Connection(target) => (target, None),
            Question::Request { target, method, path } => (target, Some((method, path))),
        };
        let asked = Asked { transport: Some(target.transport()), request };
        self.judge(&target.host, asked).unwrap_or_else(Decision::Deny)
    }

    /// Decides whether a DNS look-up of `host` is given an address.
    pub fn decide_lookup(&self, host: &HostName) -> Decision<LookupPermit> {
        let asked = Asked { transport: None, request: None };
        match self.judge(host, asked).unwrap_or_else(Decision::Deny) {
            Decision::Allow(Permit { route, rule, .. }) => {
                Decision::Allow(LookupPermit { route, rule })
            }
            Decision::Ask => Decision::Ask,
            Decision::Deny(refusal) => Decision::Deny(refusal),
        }
    }

    /// Applies the rules in this order: deny entries, services, the ceiling, restrictions, withheld
    /// services, allow entries, and then learning or asking.
    fn judge(&self, host: &HostName, asked: Asked<'_>) -> Result<Decision, Refusal> {
        let rules = self.rules();
        let covering = self.matching(host);
        if let Some(pattern) = covering.denial() {
            return Err(Refusal::Denied(pattern.clone()));
        }
        let mut services = covering.nodes.iter().flat_map(|node| &node.services);
        if let Some(service) = services.find(|service| asked.fits(service)) {
            return permit_service(service, asked).map(Decision::Allow);
        }
        let is_reserved = reserved::contains(host);
        if rules.ceiling.is_some() && !is_reserved && !asked.is_under_ceiling(&covering) {
            return Err(Refusal::AboveCeiling);
        }

        let inspection = covering.inspection();
        if let Some(pattern) = inspection.filter(|_| asked.is_raw_tcp()) {
            return Err(Refusal::Inspected(pattern.clone()));
        }
        let requests = covering.requests();
        if let Some((pattern, requests)) = requests {
            asked.check_request(pattern, requests.rules())?;
        }

        if asked.is_for_withheld_service(&covering) {
            return Err(Refusal::NotListed);
        }
        let rule = allowing_entry(&covering, asked.transport);
        let Transport { port, protocol } = match &rule {
            Some(entry) => entry.transport(),
            None if is_reserved || rules.blocked.contains(host) => return Err(Refusal::NotListed),
            None if rules.learn => asked.transport.unwrap_or(Transport::HTTPS),
            None if rules.mode == Mode::Ask => return Ok(Decision::Ask),
            None => {
                let on_other_port = allowing_entry(&covering, None);
                return Err(on_other_port.map_or(Refusal::NotListed, Refusal::OtherPort));
            }
        };
        Ok(Decision::Allow(Permit {
            target: Target { host: host.clone(), port, protocol },
            route: if is_reserved { Route::Canary } else { Route::Named },
            rule,
            inspected: inspection.is_some(),
            has_requests: requests.is_some(),
            upload_limit: covering.upload_limit().map(|(pattern, limit)| (pattern.clone(), limit)),
        }))
    }
}

/// Returns the most specific allow entry for `transport`, or for any transport if none is given.
fn allowing_entry(covering: &Covering<'_>, transport: Option<Transport>) -> Option<Entry> {
    covering.nodes.iter().find_map(|node| {
        let allowance = node.allowance(transport.or(node.first_allowed)?)?;
        Some(node.entry(allowance.transport))
    })
}

/// A service is bound by its own `requests`, and by no restriction on the host of the same name.
fn permit_service(service: &Arc<Service>, asked: Asked<'_>) -> Result<Permit, Refusal> {
    let target = service.target();
    let rule = Entry::from(target.clone());
    if let Some(requests) = &service.requests {
        asked.check_request(&rule.pattern, requests)?;
    }
    Ok(Permit {
        target,
        route: Route::Service(service.clone()),
        rule: Some(rule),
        inspected: false,
        has_requests: service.requests.is_some(),
        upload_limit: None,
    })
}

impl Asked<'_> {
    fn fits(self, service: &Service) -> bool {
        let offered = Transport { port: service.port, protocol: service.protocol() };
        self.transport.is_none_or(|transport| transport == offered)
    }

    fn is_for_withheld_service(self, covering: &Covering<'_>) -> bool {
        let mut withheld = covering.nodes.iter().flat_map(|node| &node.withheld);
        withheld.any(|&transport| self.transport == Some(transport))
    }

    fn is_raw_tcp(self) -> bool {
        self.transport.is_some_and(|transport| transport.protocol == Protocol::Tcp)
    }

    fn is_under_ceiling(self, covering: &Covering<'_>) -> bool {
        let is_open = |node: &&Node| match self.transport {
            Some(transport) => node.opens(transport),
            None => !node.ceiling.is_empty(),
        };
        covering.nodes.iter().any(is_open)
    }

    /// Refuses a request that none of `rules` matches. The rules are written for `pattern`.
    fn check_request(self, pattern: &Pattern, rules: &[RequestRule]) -> Result<(), Refusal> {
        let Some((method, path)) = self.request else { return Ok(()) };
        request::check(rules, method, path).map_err(|ambiguity| match ambiguity {
            Some(ambiguity) => Refusal::AmbiguousPath(pattern.clone(), ambiguity),
            None => Refusal::Request(pattern.clone()),
        })
    }
}

impl Permit {
    /// Returns the connection that is allowed.
    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Returns the entry that allows the connection. A host that is being learned has none.
    pub fn rule(&self) -> Option<&Entry> {
        self.rule.as_ref()
    }

    /// Returns a stable code for the audit log.
    pub fn code(&self) -> &'static str {
        self.route.code(self.rule())
    }

    /// Returns whether the proxy must terminate TLS to this name, and judge each request.
    pub fn is_inspected(&self) -> bool {
        self.inspected
    }

    /// Returns whether only some methods and paths are allowed.
    pub fn has_requests(&self) -> bool {
        self.has_requests
    }

    /// Returns the pattern whose names share an upload limit with this one, and that limit.
    pub fn upload_limit(&self) -> Option<&(Pattern, u64)> {
        self.upload_limit.as_ref()
    }
}

impl LookupPermit {
    /// Returns where a connection to the name would go.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Returns an entry that lists the name. A host that is being learned has none.
    pub fn rule(&self) -> Option<&Entry> {
        self.rule.as_ref()
    }

    /// Returns a stable code for the audit log.
    pub fn code(&self) -> &'static str {
        self.route.code(self.rule())
    }
}

impl Route {
    fn code(&self, rule: Option<&Entry>) -> &'static str {
        match (self, rule) {
            (Self::Service(_), _) => "service",
            (Self::Canary, _) => "canary",
            (Self::Named, Some(_)) => "allowed",
            (Self::Named, None) => "learning",
        }
    }
}
