//! This module specifies what it means to widen, and what a role's share is. It uses nothing of the
//! crate that it specifies.

use crate::specification::{
    Hosts, Permit, Question, Route, Statement, Transport, Verdict, is_reserved, matches,
};

/// A role is a set of these clauses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Clause {
    /// The role has an `allow` list, with this entry in it or with none.
    Allow(Option<(Hosts, Transport)>),
    Deny(Hosts),
    /// The role has a `services` list, with this name in it or with none.
    Services(Option<Hosts>),
    NoPresets,
}

/// Returns whether the verdict `new` lets anything happen that `old` did not.
pub(crate) fn is_wider(question: &Question, old: &Verdict, new: &Verdict) -> bool {
    match (old, new) {
        (_, Verdict::Deny(_)) | (Verdict::Ask | Verdict::Allow(_), Verdict::Ask) => false,
        (Verdict::Deny(_) | Verdict::Ask, _) => true,
        // A look-up only gives out an address in the cell, whatever its route.
        (Verdict::Allow(_), Verdict::Allow(_)) if question.transport.is_none() => false,
        (Verdict::Allow(old), Verdict::Allow(new)) => {
            let limit = |permit: &Permit| permit.upload_limit.map_or(u64::MAX, |(_, bytes)| bytes);
            new.route != old.route
                || old.inspected && !new.inspected
                || old.has_requests && !new.has_requests
                || limit(new) > limit(old)
        }
    }
}

/// Returns whether a change of policy widens the answer to `question`, given both verdicts.
pub(crate) fn change_widens(
    question: &Question,
    (old, before): (&[Statement], &Verdict),
    (new, after): (&[Statement], &Verdict),
) -> bool {
    match after {
        Verdict::Deny(_) => false,
        // Removing a service does not widen while a person still decides on the host of its name.
        Verdict::Ask => is_wider(question, before, after) && !is_for_service(old, question),
        // A host with a secret refuses other credentials, so losing its last secret widens too.
        Verdict::Allow(permit) => {
            let has_secret = |policy: &[Statement]| {
                policy.iter().any(|statement| match *statement {
                    Statement::Secret(hosts) => matches(hosts, question.name),
                    _ => false,
                })
            };
            is_wider(question, before, after)
                || permit.route == Route::Named && has_secret(old) && !has_secret(new)
        }
    }
}

/// Returns whether a role keeps a connection or a request that its project does not refuse.
pub(crate) fn is_in_share(policy: &[Statement], role: &[Clause], question: &Question) -> bool {
    let mut lists_host = None;
    let mut lists_service = None;
    let mut denied = false;
    for clause in role {
        match *clause {
            Clause::Allow(entry) => {
                *lists_host.get_or_insert(false) |= entry.is_some_and(|(hosts, transport)| {
                    matches(hosts, question.name) && question.transport == Some(transport)
                });
            }
            Clause::Services(name) => {
                *lists_service.get_or_insert(false) |= name == Some(question.name)
            }
            Clause::Deny(hosts) => denied |= matches(hosts, question.name),
            Clause::NoPresets => {}
        }
    }
    let is_listed = if is_for_service(policy, question) { lists_service } else { lists_host };
    is_reserved(question.name) || !denied && is_listed != Some(false)
}

fn is_for_service(policy: &[Statement], question: &Question) -> bool {
    policy.iter().any(|statement| match *statement {
        Statement::Service { name, transport, .. }
        | Statement::WithheldService(name, transport) => {
            name == question.name && Some(transport) == question.transport
        }
        _ => false,
    })
}
