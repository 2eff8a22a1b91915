//! This module lists every policy, role and question that the model is checked on.
//!
//! A policy is any set of up to three [`STATEMENTS`] that has at most one service. Three are enough
//! for an entry that allows something to meet two things that restrict it. A role is any set of up
//! to two [`CLAUSES`]. Addresses, setup's hosts and the matching of paths are outside the universe.

use crate::specification::Statement::{
    Allow, Ask, Blocked, Ceiling, Deny, Learn, Secret, Service, WithheldService,
};
use crate::specification::Terms::{FromPreset, Inspect, Methods, Plain, UploadLimit};
use crate::specification::{Hosts, Question, Statement, Transport};
use crate::widening::Clause;

/// The wide pattern covers the other two, which share no name.
pub(crate) const WIDE: Hosts = "*.a.test";
pub(crate) const EXACT: Hosts = "x.a.test";
pub(crate) const DEEP: Hosts = "*.x.a.test";

/// Two of these transports differ only in their port, and two only in their protocol.
const TLS: Transport = ("tls", 443);
const OTHER_TLS: Transport = ("tls", 8443);
const HTTP: Transport = ("http", 80);
const TCP: Transport = ("tcp", 80);

const STATEMENTS: &[Statement] = &[
    Allow(WIDE, TLS, Plain),
    Allow(WIDE, OTHER_TLS, Plain),
    Allow(WIDE, HTTP, Plain),
    Allow(EXACT, TLS, Plain),
    Allow(EXACT, HTTP, Plain),
    Allow(EXACT, TCP, Plain),
    Allow(DEEP, TLS, Plain),
    Allow(EXACT, TLS, FromPreset),
    Allow(WIDE, TLS, Inspect),
    Allow(EXACT, OTHER_TLS, Inspect),
    Allow(WIDE, OTHER_TLS, Methods(&["GET"])),
    Allow(WIDE, TLS, Methods(&["POST"])),
    Allow(EXACT, TLS, Methods(&["GET"])),
    Allow(EXACT, HTTP, Methods(&["GET", "POST"])),
    Allow(DEEP, TLS, Methods(&[])),
    Allow(WIDE, TLS, UploadLimit(2)),
    Allow(WIDE, OTHER_TLS, UploadLimit(1)),
    Allow(EXACT, TLS, UploadLimit(3)),
    Deny(WIDE),
    Deny(EXACT),
    Deny(DEEP),
    Deny("*.internal"),
    Secret(WIDE),
    Secret(EXACT),
    Service { name: EXACT, transport: TCP, to: 1, method: None },
    Service { name: EXACT, transport: TCP, to: 2, method: None },
    Service { name: EXACT, transport: HTTP, to: 1, method: Some("GET") },
    Service { name: EXACT, transport: HTTP, to: 1, method: Some("POST") },
    WithheldService(EXACT, HTTP),
    Ceiling(WIDE, TLS),
    Ceiling(EXACT, TLS),
    Ceiling(EXACT, TCP),
    Blocked(EXACT),
    Ask,
    Learn,
];

/// Some of these clauses list hosts that the project lacks. A file may not, but it would be safe.
const CLAUSES: &[Clause] = &[
    Clause::Allow(None),
    Clause::Allow(Some((WIDE, TLS))),
    Clause::Allow(Some((EXACT, TLS))),
    Clause::Allow(Some((EXACT, HTTP))),
    Clause::Allow(Some((EXACT, TCP))),
    Clause::Allow(Some((DEEP, TLS))),
    Clause::Deny(EXACT),
    Clause::Services(None),
    Clause::Services(Some(EXACT)),
    Clause::NoPresets,
];

/// The first four names are all that the three patterns can tell apart. The others are the
/// sandbox's own.
const NAMES: [&str; 7] = [
    "a.test",
    "z.a.test",
    "x.a.test",
    "y.x.a.test",
    "n.allowed.canary.ringwall.internal",
    "n.inspected.canary.ringwall.internal",
    "n.blocked.canary.ringwall.internal",
];

const REQUESTS: [(&str, &str); 3] = [("GET", "/p"), ("POST", "/p"), ("GET", "/p?_method=PUT")];

/// Returns, for each name, a look-up, a connection on each transport, and each request on the
/// usual TLS and HTTP ports.
pub(crate) fn questions() -> Vec<Question> {
    let mut questions = Vec::new();
    for name in NAMES {
        for transport in [None, Some(TLS), Some(OTHER_TLS), Some(HTTP), Some(TCP)] {
            questions.push(Question { name, transport, request: None });
        }
        for transport in [Some(TLS), Some(HTTP)] {
            questions.extend(REQUESTS.map(Some).map(|request| Question {
                name,
                transport,
                request,
            }));
        }
    }
    questions
}

pub(crate) fn statement_sets(most: usize) -> Vec<Vec<Statement>> {
    subsets(STATEMENTS, most)
}

/// Returns the policies of up to `most` statements. All the services have one name and port, and a
/// file may have only one service there.
pub(crate) fn policies(most: usize) -> Vec<Vec<Statement>> {
    let is_service =
        |statement: &&Statement| matches!(statement, Service { .. } | WithheldService(..));
    let mut policies = statement_sets(most);
    policies.retain(|policy| policy.iter().filter(is_service).count() <= 1);
    policies
}

pub(crate) fn roles() -> Vec<Vec<Clause>> {
    subsets(CLAUSES, 2)
}

/// Returns every subset of up to `most` members, each in the order of `members`.
pub(crate) fn subsets<T: Copy>(members: &[T], most: usize) -> Vec<Vec<T>> {
    let mut subsets = vec![Vec::new()];
    for &member in members {
        let with_room = subsets.iter().filter(|subset| subset.len() < most);
        let larger: Vec<_> = with_room.map(|subset| [&subset[..], &[member]].concat()).collect();
        subsets.extend(larger);
    }
    subsets
}
