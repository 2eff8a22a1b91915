//! Holds the rules of the scripted repository's `main`, and merges by them.

use serde_json::Value;

use super::State;

#[derive(Clone, Default)]
pub struct Rules {
    /// GitHub has the rules as branch protection, and not as a ruleset.
    pub is_older_kind: bool,
    /// GitHub's plan has no rulesets, and GitLab's tier has none of the paid rules.
    pub is_free: bool,
    pub is_squash_only: bool,
    /// On GitHub the check `ci` must pass, and on GitLab the CI pipeline.
    pub wants_ci: bool,
    /// `writer`, who owns the code, must approve.
    pub wants_code_owner: bool,
    pub wants_resolved_threads: bool,
    pub wants_up_to_date: bool,
    /// The scripted forges find no commit signed.
    pub wants_signature: bool,
    pub wants_signoff: bool,
    /// GitHub's rules for commits are for every branch, as GitLab's always are.
    pub is_for_every_branch: bool,
    pub has_queue: bool,
    /// Only GitLab's Maintainers may merge, and the token is a Developer's.
    pub is_for_maintainers: bool,
}

/// This is a reason for which a forge refuses to merge.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Obstacle {
    Ended,
    OtherHead,
    Draft,
    Ci,
    Approval,
    Threads,
    Signature,
    Behind,
}

impl State {
    /// Merges by a fast-forward, whatever the method. A test calls this to play the merge queue.
    pub fn merge(&mut self, pull: u64, method: &str) {
        self.git(&format!("push . {}:refs/heads/main", self.head(pull)));
        let pull = self.pull(pull);
        (pull.merged, pull.is_queued) = (Some(method.to_owned()), false);
    }

    /// Gives the first reason not to merge `commit`.
    pub(super) fn obstacle(&self, number: u64, commit: &Value) -> Option<Obstacle> {
        let (rules, head) = (&self.rules, self.head(number));
        let pull = &self.pulls[number as usize - 101];
        let has_open_thread =
            pull.notes.iter().any(|note| note.starts_thread() && !note.is_resolved);
        let is_behind = || !self.git(&format!("rev-list -1 {head}..main")).trim().is_empty();
        let all = [
            (pull.merged.is_some(), Obstacle::Ended),
            (*commit != head, Obstacle::OtherHead),
            (pull.is_draft, Obstacle::Draft),
            (rules.wants_ci && self.checks.get(&head) != Some(&true), Obstacle::Ci),
            (self.lacks_approval(number), Obstacle::Approval),
            (rules.wants_resolved_threads && has_open_thread, Obstacle::Threads),
            (rules.wants_signature, Obstacle::Signature),
            (rules.wants_up_to_date && (pull.is_behind || is_behind()), Obstacle::Behind),
        ];
        all.into_iter().find_map(|(stands, obstacle)| stands.then_some(obstacle))
    }

    pub(super) fn lacks_approval(&self, number: u64) -> bool {
        let mut notes = self.pulls[number as usize - 101].notes.iter();
        self.rules.wants_code_owner
            && !notes.any(|note| note.author == "writer" && note.review == Some("APPROVED"))
    }
}
