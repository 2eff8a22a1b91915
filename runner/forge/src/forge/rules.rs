//! This module defines what a repository's own rules ask of a merge. A rule that the token may not
//! read is left out, and the forge still enforces it.

use anyhow::Result;
use glob::Pattern;
use ringwall_base::git::Branch;
use ringwall_policy::MergeMethod;

use super::Forge;
use crate::api::{says, status_of};

/// These are the rules for merging into the reference branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// These methods are allowed, in the order of [`MergeMethod::ALL`].
    pub methods: Vec<MergeMethod>,
    /// A CI check must report for each of these patterns.
    pub checks: Vec<String>,
    pub approvals: u64,
    pub wants_code_owners: bool,
    pub wants_resolved_threads: bool,
    /// Merges go through a merge queue, which GitLab calls a merge train.
    pub has_queue: bool,
    /// This is false only if the forge says that the token's account may not merge.
    pub may_merge: bool,
    pub commits: CommitRules,
}

/// These rules hold for each commit that a branch gains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommitRules {
    pub wants_signature: bool,
    pub wants_signoff: bool,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules {
            methods: MergeMethod::ALL.map(|(_, method)| method).into(),
            checks: Vec::new(),
            approvals: 0,
            wants_code_owners: false,
            wants_resolved_threads: false,
            has_queue: false,
            may_merge: true,
            commits: CommitRules::default(),
        }
    }
}

impl Forge {
    /// Returns the rules of the reference branch. They are read once for each connection.
    pub fn rules(&self) -> Result<&Rules> {
        if let Some(rules) = self.rules.get() {
            return Ok(rules);
        }
        let mut rules = self.api.rules(self.base.as_str())?;
        rules.checks.sort_unstable();
        rules.checks.dedup();
        // The check of the Developer Certificate of Origin passes only commits that are signed off.
        let is_dco = |word: &str| word.eq_ignore_ascii_case("dco");
        rules.commits.wants_signoff |=
            rules.checks.iter().any(|name| name.split([' ', '/', '-']).any(is_dco));
        if self.fork.is_some() {
            rules.may_merge &= self.ask_access(&self.me)? == Some(true);
        }
        Ok(self.rules.get_or_init(|| rules))
    }

    /// Returns the rules for a push to `branch`, which need not exist yet.
    pub fn push_rules(&self, branch: &Branch) -> Result<CommitRules> {
        self.fork.as_ref().map_or(&self.api, |fork| &fork.api).commit_rules(branch.as_str())
    }
}

/// Returns whether `pattern`, in which `*` stands for any text, covers the name of a CI check.
pub fn covers(pattern: &str, name: &str) -> bool {
    let mut glob = pattern.split('*').map(Pattern::escape).collect::<Vec<_>>().join("*");
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    Pattern::new(&glob).is_ok_and(|glob| glob.matches(name))
}

/// Returns whether a rule for commit messages is about the sign-off.
pub(super) fn names_signoff(pattern: Option<&str>) -> bool {
    pattern.is_some_and(|pattern| pattern.to_lowercase().contains("signed-off-by"))
}

/// Returns the default in place of rules that the token, the plan or the server's version does not
/// show.
pub(super) fn unless_hidden<T: Default>(result: Result<T>) -> Result<T> {
    let is_hidden = |error: &anyhow::Error| {
        matches!(status_of(error), Some(403 | 404)) || says(error, "doesn't exist on type")
    };
    match result {
        Err(error) if is_hidden(&error) => Ok(T::default()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn only_a_star_is_special_in_the_name_of_a_check() {
        for (pattern, name) in [("a/*", "a/b/c"), ("t [1]?", "t [1]?"), ("**x", "ax"), ("*", "")] {
            assert!(covers(pattern, name), "{pattern}");
        }
        for (pattern, name) in [("t", "t (1)"), ("t [1]", "t 1"), ("a?", "ab"), ("a/*", "b/a/c")] {
            assert!(!covers(pattern, name), "{pattern}");
        }
    }
}
