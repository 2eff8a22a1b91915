//! This module reads the rules of a GitLab project, and merges there. Push rules, approval rules
//! and merge trains exist only in the paid tiers.

use anyhow::Result;
use ringwall_base::git::Commit;
use ringwall_policy::MergeMethod;
use serde_json::{Value, json};

use super::{DEVELOPER, GitLab, access_level};
use crate::api::{Method, encode};
use crate::forge::interface::{MergeApi, Request};
use crate::forge::rules::{names_signoff, unless_hidden};
use crate::forge::{CommitRules, MergeResult, Rules};

impl GitLab {
    fn rule(&self, path: std::fmt::Arguments) -> Result<Value> {
        unless_hidden(self.client.get(&self.at(path)))
    }

    fn train_of(&self, pull: u64) -> String {
        self.at(format_args!("merge_trains/merge_requests/{pull}"))
    }

    /// Returns whether a Developer may merge into a branch. By default only Maintainers may.
    fn lets_developer_merge(&self, branch: &str) -> Result<bool> {
        let name = encode(branch);
        let about = self.rule(format_args!("repository/branches/{name}"))?;
        if about["protected"] != true || about["developers_can_merge"] == true {
            return Ok(true);
        }
        // A rule may also name people and groups, and this token's account may be among them.
        let protection = self.rule(format_args!("protected_branches/{name}"))?;
        let is_by_name = |who: &Value| !who["user_id"].is_null() || !who["group_id"].is_null();
        Ok(protection["merge_access_levels"]
            .as_array()
            .is_none_or(|all| all.iter().any(is_by_name)))
    }
}

impl MergeApi for GitLab {
    fn rules(&self, branch: &str) -> Result<Rules> {
        let project = self.project()?;
        let mut methods = Rules::default().methods;
        methods.retain(|method| match project["squash_option"].as_str() {
            Some("always") => *method == MergeMethod::Squash,
            Some("never") => *method != MergeMethod::Squash,
            _ => true,
        });
        let path = self.at(format_args!("approval_rules?per_page=100"));
        let approval_rules: Vec<Value> = unless_hidden(self.client.list(&path))?;
        let applies = |rule: &&Value| {
            let only = rule["protected_branches"].as_array().filter(|only| !only.is_empty());
            only.is_none_or(|only| only.iter().any(|protected| protected["name"] == branch))
        };
        let approvals = approval_rules.iter().filter(applies);
        let needs_pipeline = project["only_allow_merge_if_pipeline_succeeds"] == true;
        Ok(Rules {
            methods,
            checks: Vec::from_iter(needs_pipeline.then(|| "pipeline".to_owned())),
            approvals: approvals
                .filter_map(|rule| rule["approvals_required"].as_u64())
                .max()
                .unwrap_or(0),
            wants_code_owners: false,
            wants_resolved_threads: project["only_allow_merge_if_all_discussions_are_resolved"]
                == true,
            has_queue: ["merge_trains_enabled", "merge_pipelines_enabled"]
                .iter()
                .all(|key| project[key] == true),
            may_merge: access_level(&project) != Some(DEVELOPER)
                || self.lets_developer_merge(branch)?,
            commits: self.commit_rules(branch)?,
        })
    }

    fn commit_rules(&self, _: &str) -> Result<CommitRules> {
        let rule = self.rule(format_args!("push_rule"))?;
        Ok(CommitRules {
            wants_signature: rule["reject_unsigned_commits"] == true,
            wants_signoff: rule["reject_non_dco_commits"] == true
                || names_signoff(rule["commit_message_regex"].as_str()),
        })
    }

    fn lacks_approval(&self, pull: u64, _: &Rules) -> Result<bool> {
        let approvals: Value = self.client.get(&self.request(pull, "/approvals"))?;
        Ok(approvals["approvals_left"].as_u64() > Some(0))
    }

    fn merge_request(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
        queues: bool,
    ) -> Result<Request> {
        let terms = json!({ "sha": commit, "squash": method == MergeMethod::Squash });
        Ok(match queues {
            true => (Method::POST, self.train_of(pull), terms),
            false => (Method::PUT, self.request(pull, "/merge"), terms),
        })
    }

    /// GitLab's refusal is a bare 405, and the merge request itself has the reason.
    fn explain(&self, pull: u64, message: String) -> Result<MergeResult> {
        let request: Value = self.client.get(&self.request(pull, ""))?;
        Ok(match request["detailed_merge_status"].as_str() {
            Some("need_rebase") => MergeResult::Behind,
            None | Some("mergeable") => MergeResult::Refused(message),
            Some(status) => {
                MergeResult::Refused(format!("{message} ({})", status.replace('_', " ")))
            }
        })
    }

    fn is_queued(&self, pull: u64) -> Result<bool> {
        let car = self.client.find::<Value>(&self.train_of(pull))?;
        Ok(car.is_some_and(|car| !matches!(car["status"].as_str(), Some("merged" | "skip_merged"))))
    }

    /// GitLab treats a place on a train as an automatic merge, which this call cancels.
    fn leave_queue(&self, pull: u64) -> Result<()> {
        let path = self.request(pull, "/cancel_merge_when_pipeline_succeeds");
        self.client.write(Method::POST, &path, &json!({}))
    }
}
