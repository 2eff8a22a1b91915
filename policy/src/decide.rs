//! The one function that says yes or no, for DNS, TLS, HTTP, TCP and `policy check` alike.

use std::sync::Arc;

use crate::index::Node;
use crate::request::{self, Ambiguity};
use crate::{Entry, HostName, Mode, Pattern, Policy, Protocol, Service, Target, reserved};

#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    /// May this connection be made?
    Connection(&'a Target),
    /// May this request be sent on that connection? `path` includes the query.
    Request { target: &'a Target, method: &'a str, path: &'a str },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision<P = Permit> {
    Allow(P),
    /// No rule names it, and a person may say yes.
    Ask,
    Deny(Refusal),
}

/// A permit for one connection or request. Nothing is vetted or dialled without one.
///
/// Only [`Policy::decide`] makes a permit:
///
/// ```
/// # use ringwall_policy::*;
/// fn permit(policy: &Policy, target: &Target) -> Option<Permit> {
///     let Decision::Allow(permit) = policy.decide(Question::Connection(target)) else { return None };
///     Some(permit)
/// }
/// ```
///
/// Other code can neither build one nor point one at another target:
///
/// ```compile_fail,E0451
/// # use ringwall_policy::*;
/// fn permit(policy: &Policy, target: &Target) -> Option<Permit> {
///     let Decision::Allow(permit) = policy.decide(Question::Connection(target)) else { return None };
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

/// A permit to give a name an address in the cell. It names no target, so it cannot be dialled.
///
/// A connection's permit can be vetted:
///
/// ```
/// # use ringwall_policy::*;
/// fn vet(policy: &Policy, target: &Target, ip: std::net::IpAddr) {
///     if let Decision::Allow(permit) = policy.decide(Question::Connection(target)) {
///         let _ = policy.vet(&permit, ip, &[]);
///     }
/// }
/// ```
///
/// A look-up's permit cannot:
///
/// ```compile_fail,E0308
/// # use ringwall_policy::*;
/// fn vet(policy: &Policy, target: &Target, ip: std::net::IpAddr) {
///     if let Decision::Allow(permit) = policy.decide_lookup(&target.host) {
///         let _ = policy.vet(&permit, ip, &[]);
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LookupPermit {
    route: Route,
    rule: Option<Entry>,
}

/// Where an allowed connection goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// To the name's own address.
    Named,
    Service(Arc<Service>),
    Canary,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no rule allows it")]
    NotListed,
    #[error("the name is allowed as \"{0}\", but not on this port and protocol")]
    OtherPort(Entry),
    #[error("the deny rule \"{0}\" matches it")]
    Denied(Pattern),
    #[error("it is outside what the organisation's baseline allows")]
    AboveCeiling,
    #[error("\"{0}\" is inspected, and raw TCP would go around that")]
    Inspected(Pattern),
    #[error("none of the `requests` of \"{0}\" matches this request")]
    Request(Pattern),
    #[error("\"{0}\" has `requests`, and servers read this path in different ways: {1}")]
    AmbiguousPath(Pattern, Ambiguity),
}

impl Policy {
    /// Deny wins; then an exact name over a wildcard, and the longer wildcard over the shorter.
    pub fn decide(&self, question: Question<'_>) -> Decision {
        let (target, request) = match question {
            Question::Connection(target) => (target, None),
            Question::Request { target, method, path } => (target, Some((method, path))),
        };
        self.judge(&target.host, Some((target.port, target.protocol)), request)
            .unwrap_or_else(Decision::Deny)
    }

    /// Decides whether a DNS look-up of `host` is given an address.
    pub fn decide_lookup(&self, host: &HostName) -> Decision<LookupPermit> {
        match self.judge(host, None, None).unwrap_or_else(Decision::Deny) {
            Decision::Allow(Permit { route, rule, .. }) => {
                Decision::Allow(LookupPermit { route, rule })
            }
            Decision::Ask => Decision::Ask,
            Decision::Deny(refusal) => Decision::Deny(refusal),
        }
    }

    fn judge(
        &self,
        host: &HostName,
        asked: Option<(u16, Protocol)>,
        request: Option<(&str, &str)>,
    ) -> Result<Decision, Refusal> {
        // A look-up is allowed when some connection to the name would be.
        let fits = |offered: (u16, Protocol)| asked.is_none_or(|asked| asked == offered);
        let nodes: Vec<&Node> = self.index.matching(host).collect();

        if let Some(node) = nodes.iter().find(|node| node.denied) {
            return Err(Refusal::Denied(node.pattern.clone()));
        }
        let mut services = nodes.iter().flat_map(|node| &node.services);
        if let Some(service) = services.find(|service| fits((service.port, service.protocol()))) {
            return permit_service(service, request).map(Decision::Allow);
        }
        let is_reserved = reserved::contains(host);
        if self.snapshot.ceiling.is_some()
            && !is_reserved
            && !nodes.iter().flat_map(|node| &node.ceiling).any(|&open| fits(open))
        {
            return Err(Refusal::AboveCeiling);
        }

        // What restricts a name binds it on every port, whichever rule allows the connection.
        let inspected = nodes.iter().find(|node| node.inspected);
        if let (Some(node), Some((_, Protocol::Tcp))) = (inspected, asked) {
            return Err(Refusal::Inspected(node.pattern.clone()));
        }
        let requests =
            nodes.iter().find_map(|node| Some((&node.pattern, node.requests.as_deref()?)));
        if let (Some((pattern, rules)), Some((method, path))) = (requests, request) {
            request::judge(pattern, rules, method, path)?;
        }

        let mut entries = nodes.iter().flat_map(|node| {
            node.allowed.iter().map(|&(port, protocol)| Entry {
                pattern: node.pattern.clone(),
                port,
                protocol,
            })
        });
        let rule = entries.clone().find(|entry| fits((entry.port, entry.protocol)));
        let (port, protocol) = match &rule {
            Some(rule) => (rule.port, rule.protocol),
            None if is_reserved || self.proof.blocked.contains(host) => {
                return Err(Refusal::NotListed);
            }
            None if self.snapshot.learn => asked.unwrap_or((443, Protocol::Tls)),
            None if self.network.mode == Mode::Ask => return Ok(Decision::Ask),
            None => return Err(entries.next().map_or(Refusal::NotListed, Refusal::OtherPort)),
        };
        Ok(Decision::Allow(Permit {
            target: Target { host: host.clone(), port, protocol },
            route: if is_reserved { Route::Canary } else { Route::Named },
            rule,
            inspected: inspected.is_some(),
            has_requests: requests.is_some(),
            upload_limit: nodes
                .iter()
                .find_map(|node| Some((node.pattern.clone(), node.upload_limit?))),
        }))
    }
}

fn permit_service(
    service: &Arc<Service>,
    request: Option<(&str, &str)>,
) -> Result<Permit, Refusal> {
    let target = service.target();
    let rule = Entry::from(target.clone());
    if let (Some(rules), Some((method, path))) = (&service.requests, request) {
        request::judge(&rule.pattern, rules, method, path)?;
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

impl Service {
    /// What the agent connects to.
    pub fn target(&self) -> Target {
        Target { host: self.name.clone(), port: self.port, protocol: self.protocol() }
    }

    fn protocol(&self) -> Protocol {
        if self.requests.is_some() { Protocol::Http } else { Protocol::Tcp }
    }
}

impl Permit {
    /// The connection that is allowed.
    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    /// The entry that allows it. There is none while learning.
    pub fn rule(&self) -> Option<&Entry> {
        self.rule.as_ref()
    }

    /// A stable code for the audit log.
    pub fn code(&self) -> &'static str {
        self.route.code(self.rule())
    }

    /// TLS to this name must be terminated, and each request judged.
    pub fn is_inspected(&self) -> bool {
        self.inspected
    }

    /// Only some methods and paths are allowed.
    pub fn has_requests(&self) -> bool {
        self.has_requests
    }

    /// The names that share a limit on bytes sent with this one, and that limit.
    pub fn upload_limit(&self) -> Option<&(Pattern, u64)> {
        self.upload_limit.as_ref()
    }
}

impl LookupPermit {
    /// Where a connection to the name would go.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// An entry that allows some connection to the name. There is none while learning.
    pub fn rule(&self) -> Option<&Entry> {
        self.rule.as_ref()
    }

    /// A stable code for the audit log.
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

impl Refusal {
    /// A stable code for the audit log.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotListed | Self::OtherPort(_) => "not-listed",
            Self::Denied(_) => "denied",
            Self::AboveCeiling => "baseline",
            Self::Inspected(_) => "inspection-required",
            Self::Request(_) => "request-not-listed",
            Self::AmbiguousPath(..) => "ambiguous-path",
        }
    }

    /// The rule that refuses it, where one does.
    pub fn rule(&self) -> Option<&Pattern> {
        match self {
            Self::NotListed | Self::OtherPort(_) | Self::AboveCeiling => None,
            Self::Denied(rule)
            | Self::Inspected(rule)
            | Self::Request(rule)
            | Self::AmbiguousPath(rule, _) => Some(rule),
        }
    }
}
