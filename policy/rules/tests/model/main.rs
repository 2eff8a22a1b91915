//! These tests hold the crate to a reference model, for every case of a small universe.
//!
//! `specification` says what a decision should be, and `widening` says when one is wider than
//! another. `universe` lists the policies, roles and questions, and `real` puts them to the crate.

#![cfg(test)]

mod real;
mod specification;
mod universe;
mod widening;

use std::collections::{BTreeSet, HashMap};

use ringwall_rules::{Comparison, Index};

use self::specification::{Question, Route, Statement, Verdict};
use self::widening::Clause;

#[test]
fn every_decision_is_the_one_that_the_specification_gives() {
    let questions = real::questions();
    let policies = universe::policies(3);
    assert_eq!((policies.len(), questions.len()), (6856, 77));
    let mut codes = BTreeSet::new();
    for policy in policies {
        let index = Index::new(real::rules(&policy));
        for question in &questions {
            let specified = specification::decide(&policy, &question.model);
            assert_eq!(question.put_to(&index), specified, "{:?} under {policy:?}", question.model);
            codes.insert(match specified {
                Verdict::Deny(code) => code,
                Verdict::Ask => "ask",
                Verdict::Allow(permit) => match permit.route {
                    Route::Service(_) => "service",
                    Route::Canary => "canary",
                    Route::Named if permit.rule.is_some() => "allowed",
                    Route::Named => "learning",
                },
            });
        }
    }
    // The universe reaches all six refusals, all four permits, and asking.
    assert_eq!(codes.len(), 11, "{codes:?}");
}

#[test]
fn a_role_gets_its_share_and_never_more_than_the_project() {
    let questions = real::questions();
    let policies = universe::policies(2);
    let roles = universe::roles();
    assert_eq!((policies.len(), roles.len()), (621, 56));
    let verdicts = |index: &Index| -> Vec<_> {
        questions.iter().map(|question| question.put_to(index)).collect()
    };
    for policy in policies {
        let index = Index::new(real::rules(&policy));
        let of_project = verdicts(&index);
        // Many roles leave the same rules, whose verdicts are worked out once.
        let mut known = vec![(index.rules().clone(), of_project.clone())];
        for role in &roles {
            let narrowed = index.narrow(&real::share(role));
            let place = known.iter().position(|(rules, _)| *rules == narrowed);
            let place = place.unwrap_or_else(|| {
                known.push((narrowed.clone(), verdicts(&Index::new(narrowed))));
                known.len() - 1
            });
            for ((question, whole), share) in questions.iter().zip(&of_project).zip(&known[place].1)
            {
                if let Some(fault) = fault_of_role(&policy, role, &question.model, whole, share) {
                    let question = question.model;
                    panic!(
                        "{fault}: {role:?} of {policy:?}, on {question:?}: \
                         {whole:?} becomes {share:?}"
                    );
                }
            }
        }
    }
}

fn fault_of_role(
    policy: &[Statement],
    role: &[Clause],
    question: &Question,
    whole: &Verdict,
    share: &Verdict,
) -> Option<&'static str> {
    if widening::is_wider(question, whole, share) {
        return Some("the role widens");
    }
    // A look-up has no port, so it may succeed for a name whose ports the role has all lost.
    if question.transport.is_none() || matches!(whole, Verdict::Deny(_)) {
        return None;
    }
    if !widening::is_in_share(policy, role, question) {
        return (!matches!(share, Verdict::Deny(_))).then_some("the role keeps too much");
    }
    (share != whole && !role.contains(&Clause::NoPresets)).then_some("the role loses too much")
}

#[test]
fn a_change_that_is_said_not_to_widen_does_not() {
    let questions = universe::questions();
    let policies = universe::policies(3);
    let prepared: HashMap<_, _> = policies
        .iter()
        .map(|policy| {
            let verdicts = questions.iter().map(|question| specification::decide(policy, question));
            (&policy[..], (Index::new(real::rules(policy)), Vec::from_iter(verdicts)))
        })
        .collect();
    let mut pairs = 0;
    let mut harmless_additions = 0;
    for statements in universe::statement_sets(3) {
        // A subset with two services on one port is no policy, and is left out.
        let subsets = universe::subsets(&statements, statements.len());
        let sides: Vec<_> =
            subsets.iter().filter_map(|side| Some((side, prepared.get(&side[..])?))).collect();
        for (old, (old_index, old_verdicts)) in &sides {
            for (new, (new_index, new_verdicts)) in &sides {
                // A pair that leaves out one of the statements is met under a smaller set.
                if old.len() + new.len() < statements.len()
                    || !statements.iter().all(|one| old.contains(one) || new.contains(one))
                {
                    continue;
                }
                pairs += 1;
                let widens = || Comparison::between(old_index, new_index).widens();
                let mut cases = questions.iter().zip(old_verdicts).zip(new_verdicts);
                let widened = cases.find(|((question, before), after)| {
                    widening::change_widens(question, (old, before), (new, after))
                });
                if let Some(case) = widened {
                    assert!(widens(), "{old:?} to {new:?} is said not to widen, but {case:?}");
                } else if old.is_empty() && !new.is_empty() {
                    harmless_additions += usize::from(!widens());
                }
            }
        }
    }
    // The second figure shows that the comparison does not pass by always saying "widens".
    assert_eq!((pairs, harmless_additions), (175_536, 711));
}
