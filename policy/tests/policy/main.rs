//! These tests use the policy through its public interface.

#![cfg(test)]

mod addresses;
mod decisions;
mod file;
mod forge;
mod properties;
mod requests;
mod roles;
mod schema;
mod setup;
mod work;

use ringwall_policy::{Decision, Permit, Policy, Question};

fn policy(body: &str) -> Policy {
    Policy::parse_snapshot(&format!("version = 1\n{body}")).unwrap()
}

fn decide(policy: &Policy, target: &str) -> Decision {
    policy.decide(Question::Connection(&target.parse().unwrap()))
}

fn permit(policy: &Policy, target: &str) -> Permit {
    match decide(policy, target) {
        Decision::Allow(permit) => permit,
        other => panic!("{target}: {other:?}"),
    }
}

/// Returns a decision's code in the audit log.
fn code(decision: Decision) -> &'static str {
    match decision {
        Decision::Allow(permit) => permit.code(),
        Decision::Ask => "ask",
        Decision::Deny(refusal) => refusal.code(),
    }
}

fn expect(policy: &Policy, cases: &[(&str, &str)]) {
    for &(target, expected) in cases {
        assert_eq!(code(decide(policy, target)), expected, "{target}");
    }
}
