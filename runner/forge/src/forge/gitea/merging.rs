//! This module reads the rules of a Gitea repository, and merges there. Anyone can read what a
//! branch needs in checks and approvals, but only an administrator whether it needs signatures.

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use ringwall_base::git::Commit;
use ringwall_policy::MergeMethod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Gitea;
use crate::api::{Method, encode};
use crate::forge::interface::{MergeApi, Request};
use crate::forge::rules::unless_hidden;
use crate::forge::{CommitRules, MergeResult, Rules};

const FAST_FORWARD: &str = "fast-forward-only";

/// Each of Gitea's styles of merging is listed with the method that it serves, and the setting that
/// allows it. A method uses the first of its styles that is allowed.
const STYLES: [(&str, MergeMethod, &str); 5] = [
    ("merge", MergeMethod::Merge, "allow_merge_commits"),
    ("squash", MergeMethod::Squash, "allow_squash_merge"),
    ("rebase", MergeMethod::Rebase, "allow_rebase"),
    ("rebase-merge", MergeMethod::Rebase, "allow_rebase_explicit"),
    (FAST_FORWARD, MergeMethod::Rebase, "allow_fast_forward_only_merge"),
];

#[derive(Deserialize)]
struct Protection {
    rule_name: String,
    require_signed_commits: bool,
}

impl MergeApi for Gitea {
    fn rules(&self, branch: &str) -> Result<Rules> {
        let settings = self.repos.settings()?;
        let path = self.repos.at(format_args!("branches/{}", encode(branch)));
        let about: Value = unless_hidden(self.repos.client.get(&path))?;
        let mut methods = Rules::default().methods;
        methods.retain(|method| style(&settings, *method).is_some());
        let patterns = about["status_check_contexts"].as_array().into_iter().flatten();
        // Gitea alone judges the patterns that use more than `*`.
        let checks = patterns.filter_map(Value::as_str).filter(|pattern| {
            about["enable_status_check"] == true && !pattern.contains(['?', '[', '{', '\\'])
        });
        Ok(Rules {
            methods,
            checks: checks.map(str::to_owned).collect(),
            approvals: about["required_approvals"].as_u64().unwrap_or(0),
            may_merge: about["user_can_merge"] != false,
            commits: self.commit_rules(branch)?,
            ..Rules::default()
        })
    }

    /// Gitea lists the rules by priority, and applies only the first that matches.
    fn commit_rules(&self, branch: &str) -> Result<CommitRules> {
        let path = self.repos.at(format_args!("branch_protections"));
        let all: Vec<Protection> = unless_hidden(self.repos.client.get(&path))?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let first = all.iter().find(|rule| {
            Pattern::new(&rule.rule_name).is_ok_and(|name| name.matches_with(branch, options))
        });
        let wants_signature = first.is_some_and(|rule| rule.require_signed_commits);
        Ok(CommitRules { wants_signature, wants_signoff: false })
    }

    fn lacks_approval(&self, pull: u64, rules: &Rules) -> Result<bool> {
        if rules.approvals == 0 {
            return Ok(false);
        }
        let mut reviews = self.submitted(pull)?;
        reviews.retain(|review| review.state == "APPROVED" && review.official && !review.dismissed);
        Ok((reviews.len() as u64) < rules.approvals)
    }

    fn merge_request(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
        _: bool,
    ) -> Result<Request> {
        let style = style(&self.repos.settings()?, method).unwrap_or(method.name());
        let terms = json!({ "Do": style, "head_commit_id": commit });
        Ok((Method::POST, self.repos.at(format_args!("pulls/{pull}/merge")), terms))
    }

    fn only_fast_forwards(&self, method: MergeMethod) -> Result<bool> {
        Ok(style(&self.repos.settings()?, method) == Some(FAST_FORWARD))
    }

    fn explain(&self, _: u64, message: String) -> Result<MergeResult> {
        let is_behind = message.contains("behind the base branch");
        Ok(if is_behind { MergeResult::Behind } else { MergeResult::Refused(message) })
    }
}

fn style(settings: &Value, method: MergeMethod) -> Option<&'static str> {
    let allowed = STYLES.iter().find(|(_, own, key)| *own == method && settings[key] == true);
    allowed.map(|(style, ..)| *style)
}
