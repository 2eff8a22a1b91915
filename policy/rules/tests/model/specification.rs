//! This module is the specification of a decision. It works on plain text and lists, tries every
//! statement in turn, and uses nothing of the crate that it specifies.

/// This is a host name, or a wildcard such as `*.a.test`.
pub(crate) type Hosts = &'static str;

/// This is a scheme, which is `tls`, `http` or `tcp`, with a port.
pub(crate) type Transport = (&'static str, u16);

/// A policy is a set of these statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Statement {
    Allow(Hosts, Transport, Terms),
    Deny(Hosts),
    Secret(Hosts),
    /// A service leads to the port `to`. An HTTP service takes only requests with its `method`.
    Service {
        name: Hosts,
        transport: Transport,
        to: u16,
        method: Option<&'static str>,
    },
    /// A role was not given the service with this name and transport.
    WithheldService(Hosts, Transport),
    /// The ceiling is all of these statements together. With none, there is no ceiling.
    Ceiling(Hosts, Transport),
    Blocked(Hosts),
    Ask,
    Learn,
}

/// These are the terms on which an entry is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Terms {
    Plain,
    FromPreset,
    Inspect,
    /// The entry's `requests` allow these methods, on any path.
    Methods(&'static [&'static str]),
    UploadLimit(u64),
}

/// A question with no transport is a look-up. One with a method and a path is a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Question {
    pub(crate) name: &'static str,
    pub(crate) transport: Option<Transport>,
    pub(crate) request: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// A refusal has its code in the audit log.
    Deny(&'static str),
    Ask,
    Allow(Permit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Permit {
    pub(crate) route: Route,
    pub(crate) rule: Option<Hosts>,
    pub(crate) inspected: bool,
    pub(crate) has_requests: bool,
    pub(crate) upload_limit: Option<(Hosts, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    Named,
    Service(u16),
    Canary,
}

impl Permit {
    pub(crate) fn plain(route: Route, rule: Option<Hosts>) -> Self {
        Self { route, rule, inspected: false, has_requests: false, upload_limit: None }
    }
}

pub(crate) const CANARY: Hosts = "*.allowed.canary.ringwall.internal";
pub(crate) const INSPECTED_CANARY: Hosts = "*.inspected.canary.ringwall.internal";

/// The sandbox's own names are decided by these statements, and not by the project's policy.
const BUILT_IN: [Statement; 2] = [
    Statement::Allow(CANARY, ("tls", 443), Terms::Plain),
    Statement::Allow(INSPECTED_CANARY, ("tls", 443), Terms::Inspect),
];

pub(crate) fn decide(policy: &[Statement], question: &Question) -> Verdict {
    let (policy, route) = match is_reserved(question.name) {
        true => (&BUILT_IN[..], Route::Canary),
        false => (policy, Route::Named),
    };
    let mut denied = false;
    let mut service = None;
    let mut withheld = false;
    let mut under_ceiling = None;
    let mut inspected = false;
    let mut blocked = false;
    let mut rules = Vec::new();
    let mut methods = Vec::new();
    let mut limits = Vec::new();
    let names_it = |hosts| matches(hosts, question.name);
    let fits = |transport| question.transport.is_none_or(|asked| asked == transport);
    for statement in policy {
        match *statement {
            Statement::Deny(hosts) => denied |= names_it(hosts),
            Statement::Secret(hosts) => inspected |= names_it(hosts),
            Statement::Blocked(hosts) => blocked |= names_it(hosts),
            Statement::Service { name, transport, to, method }
                if names_it(name) && fits(transport) =>
            {
                service = Some((name, to, method));
            }
            Statement::WithheldService(name, transport) => {
                withheld |= names_it(name) && question.transport == Some(transport);
            }
            Statement::Ceiling(hosts, transport) => {
                *under_ceiling.get_or_insert(false) |= names_it(hosts) && fits(transport);
            }
            Statement::Allow(hosts, transport, terms) if names_it(hosts) => {
                rules.extend(fits(transport).then_some(hosts));
                // An entry's terms bind its names on every transport.
                match terms {
                    Terms::Plain | Terms::FromPreset => {}
                    Terms::Inspect => inspected = true,
                    Terms::Methods(allowed) => methods.push((hosts, allowed)),
                    Terms::UploadLimit(bytes) => limits.push((hosts, bytes)),
                }
            }
            _ => {}
        }
    }
    inspected |= !methods.is_empty();

    // 1. A deny entry wins over everything.
    if denied {
        return Verdict::Deny("denied");
    }
    // 2. A service is bound only by its own requests.
    if let Some((name, to, method)) = service {
        if let Some(code) = method.and_then(|method| refusal_of_request(question, &[method])) {
            return Verdict::Deny(code);
        }
        let permit = Permit::plain(Route::Service(to), Some(name));
        return allow(question, Permit { has_requests: method.is_some(), ..permit });
    }
    // 3. Nothing else passes the ceiling.
    if under_ceiling == Some(false) {
        return Verdict::Deny("baseline");
    }
    // 4. Raw TCP may not go around inspection.
    if inspected && matches!(question.transport, Some(("tcp", _))) {
        return Verdict::Deny("inspection-required");
    }
    // 5. A request must be among those of the most specific hosts that have any list.
    if let Some(closest) = most_specific(methods.iter().map(|&(hosts, _)| hosts)) {
        let lists = methods.iter().filter(|(hosts, _)| *hosts == closest);
        let allowed: Vec<_> = lists.flat_map(|(_, allowed)| allowed.iter().copied()).collect();
        if let Some(code) = refusal_of_request(question, &allowed) {
            return Verdict::Deny(code);
        }
    }
    // 6. The target of a withheld service leads nowhere.
    if withheld {
        return Verdict::Deny("not-listed");
    }
    // 7. What an entry lists is allowed. What is not listed and not blocked is learned, or else
    //    asked about, if the policy says so.
    let rule = most_specific(rules.into_iter());
    if rule.is_none() && (blocked || !policy.contains(&Statement::Learn)) {
        let asks = !blocked && policy.contains(&Statement::Ask);
        return if asks { Verdict::Ask } else { Verdict::Deny("not-listed") };
    }
    // 8. The upload limit is the lowest of the most specific hosts that have any.
    let closest = most_specific(limits.iter().map(|&(hosts, _)| hosts));
    let upload_limit = limits.into_iter().filter(|&(hosts, _)| Some(hosts) == closest).min();
    let has_requests = !methods.is_empty();
    allow(question, Permit { route, rule, inspected, has_requests, upload_limit })
}

/// A look-up's permit carries no terms, since nothing can be sent with it.
fn allow(question: &Question, permit: Permit) -> Verdict {
    let is_lookup = question.transport.is_none();
    Verdict::Allow(if is_lookup { Permit::plain(permit.route, permit.rule) } else { permit })
}

fn refusal_of_request(question: &Question, methods: &[&str]) -> Option<&'static str> {
    match question.request? {
        (_, path) if path.contains("_method=") => Some("ambiguous-path"),
        (method, _) if !methods.contains(&method) => Some("request-not-listed"),
        _ => None,
    }
}

pub(crate) fn is_reserved(name: &str) -> bool {
    name.ends_with(".ringwall.internal")
}

pub(crate) fn matches(hosts: Hosts, name: &str) -> bool {
    hosts.strip_prefix("*").map_or(hosts == name, |suffix| name.ends_with(suffix))
}

/// An exact name is more specific than a wildcard, and a longer wildcard than a shorter one.
fn most_specific(all: impl Iterator<Item = Hosts>) -> Option<Hosts> {
    all.max_by_key(|hosts| (!hosts.starts_with("*"), hosts.len()))
}
