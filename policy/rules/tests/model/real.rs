//! This module translates between the model's terms and the crate's. It decides nothing.

use std::sync::Arc;

use ringwall_rules::{
    Decision, Destination, Entry, HostName, Index, Mode, Pattern, Protocol, Question, RequestRule,
    RoleShare, Route, Rule, Rules, Service, Target,
};

use crate::specification::{self as model, Hosts, Statement, Terms, Transport, Verdict};
use crate::universe;
use crate::widening::Clause;

pub(crate) fn rules(policy: &[Statement]) -> Rules {
    let mut rules = Rules::default();
    for statement in policy {
        match *statement {
            Statement::Allow(hosts, transport, terms) => {
                rules.allow.push(Arc::new(rule(entry(hosts, transport), terms)));
            }
            Statement::Deny(hosts) => rules.deny.push(hosts.parse().unwrap()),
            Statement::Secret(hosts) => rules.secret_hosts.push(hosts.parse().unwrap()),
            Statement::Service { name, transport: (_, port), to, method } => {
                rules.services.push(Arc::new(Service {
                    name: name.parse().unwrap(),
                    port,
                    to: Destination::Host(to),
                    requests: method.map(|method| requests(&[method])),
                }));
            }
            Statement::WithheldService(name, (scheme, port)) => {
                rules.withheld_services.push(Arc::new(Service {
                    name: name.parse().unwrap(),
                    port,
                    to: Destination::Host(1),
                    requests: (scheme == "http").then(Vec::new),
                }));
            }
            Statement::Ceiling(hosts, transport) => {
                rules.ceiling.get_or_insert_default().push(entry(hosts, transport));
            }
            Statement::Blocked(name) => rules.blocked.push(name.parse().unwrap()),
            Statement::Ask => rules.mode = Mode::Ask,
            Statement::Learn => rules.learn = true,
        }
    }
    rules
}

pub(crate) fn share(role: &[Clause]) -> RoleShare {
    let mut share = RoleShare::default();
    for clause in role {
        match *clause {
            Clause::Allow(listed) => {
                let listed = listed.map(|(hosts, transport)| entry(hosts, transport));
                share.allow.get_or_insert_default().extend(listed);
            }
            Clause::Deny(hosts) => share.deny.push(hosts.parse().unwrap()),
            Clause::Services(name) => {
                let name = name.map(|name| name.parse::<HostName>().unwrap());
                share.services.get_or_insert_default().extend(name);
            }
            Clause::NoPresets => share.presets = Some(Vec::new()),
        }
    }
    share
}

/// This is a question of the model, with its name and target parsed once.
pub(crate) struct ParsedQuestion {
    pub(crate) model: model::Question,
    host: HostName,
    target: Option<Target>,
}

pub(crate) fn questions() -> Vec<ParsedQuestion> {
    let parse = |model: model::Question| ParsedQuestion {
        model,
        host: model.name.parse().unwrap(),
        target: model.transport.and_then(|transport| entry(model.name, transport).target()),
    };
    universe::questions().into_iter().map(parse).collect()
}

impl ParsedQuestion {
    /// Returns the crate's answer, in the model's terms.
    pub(crate) fn put_to(&self, index: &Index) -> Verdict {
        let Some(target) = &self.target else {
            let decision = index.decide_lookup(&self.host);
            return verdict(decision, |permit| plain_permit(permit.route(), permit.rule()));
        };
        let question = match self.model.request {
            None => Question::Connection(target),
            Some((method, path)) => Question::Request { target, method, path },
        };
        verdict(index.decide(question), |permit| {
            assert_eq!(permit.target(), target);
            model::Permit {
                inspected: permit.is_inspected(),
                has_requests: permit.has_requests(),
                upload_limit: permit
                    .upload_limit()
                    .map(|(pattern, bytes)| (hosts(pattern), *bytes)),
                ..plain_permit(permit.route(), permit.rule())
            }
        })
    }
}

fn verdict<P>(decision: Decision<P>, translate: impl FnOnce(P) -> model::Permit) -> Verdict {
    match decision {
        Decision::Allow(permit) => Verdict::Allow(translate(permit)),
        Decision::Ask => Verdict::Ask,
        Decision::Deny(refusal) => Verdict::Deny(refusal.code()),
    }
}

fn plain_permit(route: &Route, rule: Option<&Entry>) -> model::Permit {
    let route = match route {
        Route::Named => model::Route::Named,
        Route::Canary => model::Route::Canary,
        Route::Service(service) => match service.to {
            Destination::Host(port) => model::Route::Service(port),
            _ => panic!("the universe has no service like {service:?}"),
        },
    };
    model::Permit::plain(route, rule.map(|entry| hosts(&entry.pattern)))
}

fn hosts(pattern: &Pattern) -> Hosts {
    let text = pattern.to_string();
    let known =
        [universe::WIDE, universe::EXACT, universe::DEEP, model::CANARY, model::INSPECTED_CANARY];
    known.into_iter().find(|hosts| *hosts == text).unwrap()
}

fn entry(hosts: Hosts, (scheme, port): Transport) -> Entry {
    let protocol = match scheme {
        "tls" => Protocol::Tls,
        "http" => Protocol::Http,
        _ => Protocol::Tcp,
    };
    Entry { pattern: hosts.parse().unwrap(), port, protocol }
}

fn rule(entry: Entry, terms: Terms) -> Rule {
    let plain = Rule::plain(entry);
    match terms {
        Terms::Plain => plain,
        Terms::FromPreset => Rule { preset: Some("preset".into()), ..plain },
        Terms::Inspect => Rule { inspect: true, ..plain },
        Terms::Methods(methods) => Rule { requests: Some(requests(methods)), ..plain },
        Terms::UploadLimit(bytes) => Rule { upload_limit: Some(bytes), ..plain },
    }
}

fn requests(methods: &[&str]) -> Vec<RequestRule> {
    methods.iter().map(|method| format!("{method} /**").parse().unwrap()).collect()
}
