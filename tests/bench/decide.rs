//! Measures the decision function, with few rules and with many.

use std::hint::black_box;
use std::time::Instant;

use ringwall_policy::{Decision, Policy, Question, Target};

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;

pub(crate) fn run(size: Size) {
    let mut subjects = [("10,000 rules", case(10_000)), ("10 rules", case(10))];
    compare(size, &mut subjects, 1, [("One decision, ns", Less)], |(policy, targets)| {
        let passes = size.of(200);
        let started = Instant::now();
        for _ in 0..passes {
            let decisions =
                targets.iter().map(|target| black_box(policy.decide(Question::Connection(target))));
            assert_eq!(
                decisions.filter(|decision| matches!(decision, Decision::Allow(_))).count(),
                targets.len() / 3 * 2
            );
        }
        [started.elapsed().as_secs_f64() * 1e9 / (passes * targets.len()) as f64]
    });
}

/// Makes a policy and the targets to ask it about. Half of the rules are wildcards. The targets are
/// spread over all rules, and a third of them are refused.
fn case(rules: usize) -> (Policy, Vec<Target>) {
    let entries: Vec<_> = (0..rules / 2)
        .flat_map(|index| {
            [format!("api.site{index:05}.test"), format!("*.cdn.site{index:05}.test")]
        })
        .collect();
    let sites = (0..500).map(|number| number * 7919 % (rules / 2));
    let targets = sites.flat_map(|index| {
        ["api", "a.cdn", "other"].map(|host| format!("{host}.site{index:05}.test").parse().unwrap())
    });
    (
        Policy::parse(&format!("version = 1\nnetwork.allow = {entries:?}")).unwrap(),
        targets.collect(),
    )
}
