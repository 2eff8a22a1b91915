//! This module compares services.

use std::collections::BTreeMap;

use super::change::{RequestsOf, RuleChange};
use crate::decide::{Decision, Question, Route};
use crate::index::Index;
use crate::requests::Requests;
use crate::rules::Service;

pub(super) fn compare<'a>(old: &'a Index, new: &'a Index) -> Vec<RuleChange<'a>> {
    let mut changes = Vec::new();
    let mut gone: BTreeMap<_, _> =
        old.rules().services.iter().map(|service| (service.target(), service)).collect();
    for service in &new.rules().services {
        // A new field of `Service` must be compared here. The name and port are in its target.
        let Service { name: _, port: _, to, requests: _ } = &**service;
        match gone.remove(&service.target()).filter(|before| before.to == *to) {
            Some(before) => changes.extend(compare_requests(before, service)),
            None => changes.push(RuleChange::ServiceOpened(service)),
        }
    }
    for (target, service) in gone {
        changes.push(match new.decide(Question::Connection(&target)) {
            Decision::Allow(_) => RuleChange::ServiceReplacedByHost(service),
            Decision::Ask | Decision::Deny(_) => RuleChange::ServiceClosed(service),
        });
    }
    for service in &old.rules().withheld_services {
        let decision = new.decide(Question::Connection(&service.target()));
        if matches!(decision, Decision::Allow(permit) if *permit.route() == Route::Named) {
            changes.push(RuleChange::ServiceReplacedByHost(service));
        }
    }
    changes
}

fn compare_requests<'a>(old: &Service, new: &'a Service) -> Vec<RuleChange<'a>> {
    let of = RequestsOf::Service(new);
    let [old, new] = [old, new].map(|service| {
        let mut requests = Requests::default();
        requests.extend(service.requests.as_deref().unwrap_or_default());
        requests
    });
    let mut changes = RuleChange::gained_requests(of, &old, &new);
    changes.extend(RuleChange::lost_requests(of, &old, &new));
    changes
}
