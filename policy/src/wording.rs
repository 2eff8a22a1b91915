//! This module says what request rules allow, in the words in which the policy has them.

use std::collections::BTreeSet;

use ringwall_rules::{Access, RequestRule, Right};

/// Whatever shows a right to push says this too.
pub const DIRECT_PUSH: &str = "a direct push goes round the runner's check of CI definitions";

/// Returns one phrase for each right to a repository, and one for all the other rules.
pub fn requests(rules: &[RequestRule]) -> Vec<String> {
    let rights: BTreeSet<_> = rules.iter().filter_map(RequestRule::right).collect();
    let pushed: BTreeSet<_> = pushes(rules).map(|right| &right.repository).collect();
    // Whoever may push may read.
    let is_implied =
        |right: &Right| right.access == Access::Read && pushed.contains(&right.repository);
    let rights = rights.into_iter().filter(|right| !is_implied(right));
    let mut phrases: Vec<_> = rights.map(|right| format!("may {right}")).collect();

    let others: Vec<_> = rules.iter().filter(|rule| rule.right().is_none()).collect();
    let texts: BTreeSet<_> = others.iter().map(|rule| format!("\"{rule}\"")).collect();
    if texts.contains("\"GET /**\"") && others.iter().all(|rule| rule.only_reads()) {
        phrases.push("may only read".to_owned());
    } else if !texts.is_empty() {
        let start = if phrases.is_empty() { "only" } else { "also" };
        phrases.push(format!("{start} {}", Vec::from_iter(texts).join(", ")));
    } else if phrases.is_empty() {
        phrases.push("no request".to_owned());
    }
    phrases
}

/// Returns the right of each of `rules` that is part of a right to push.
pub fn pushes(rules: &[RequestRule]) -> impl Iterator<Item = &Right> {
    rules.iter().filter_map(RequestRule::right).filter(|right| right.access != Access::Read)
}
