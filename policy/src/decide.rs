//! The one function that says yes or no, for DNS, TLS, HTTP, TCP and `policy check` alike.

use std::sync::Arc;

use crate::index::Node;
use crate::request::{self, Ambiguity};
use crate::{Entry, HostName, Mode, Pattern, Policy, Protocol, Service, Target, reserved};

#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    /// May this name be given an address?
    Lookup(&'a HostName),
    /// May this connection be made?
    Connection(&'a Target),
    /// May this request be sent on that connection? `path` includes the query.
    Request { target: &'a Target, method: &'a str, path: &'a str },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow(Permit),
    /// No rule names it, and a person may say yes.
    Ask,
    Deny(Refusal),
}

/// A yes. Only [`Policy::decide`] makes one, and nothing is dialled without one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    target: Target,
    route: Route,
    rule: Option<Entry>,
    inspected: bool,
    has_requests: bool,
    upload_limit: Option<(Pattern, u64)>,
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
        self.judge(question).unwrap_or_else(Decision::Deny)
    }

    fn judge(&self, question: Question<'_>) -> Result<Decision, Refusal> {
        let (host, asked) = match question {
            Question::Lookup(host) => (host, None),
            Question::Connection(target) | Question::Request { target, .. } => {
                (&target.host, Some((target.port, target.protocol)))
            }
        };
        // A look-up is allowed when some connection to the name would be.
        let fits = |offered: (u16, Protocol)| asked.is_none_or(|asked| asked == offered);
        let nodes: Vec<&Node> = self.index.matching(host).collect();

        if let Some(node) = nodes.iter().find(|node| node.denied) {
            return Err(Refusal::Denied(node.pattern.clone()));
        }
        let mut services = nodes.iter().flat_map(|node| &node.services);
        if let Some(service) = services.find(|service| fits((service.port, service.protocol()))) {
            return permit_service(service, question).map(Decision::Allow);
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
        if let (Some((pattern, rules)), Question::Request { method, path, .. }) =
            (requests, question)
        {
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

fn permit_service(service: &Arc<Service>, question: Question<'_>) -> Result<Permit, Refusal> {
    let target = service.target();
    let rule = Entry::from(target.clone());
    if let (Some(rules), Question::Request { method, path, .. }) = (&service.requests, question) {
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
    /// What is allowed. For a look-up, one of the connections to that name that would be.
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
        match (&self.route, &self.rule) {
            (Route::Service(_), _) => "service",
            (Route::Canary, _) => "canary",
            (Route::Named, Some(_)) => "allowed",
            (Route::Named, None) => "learning",
        }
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
