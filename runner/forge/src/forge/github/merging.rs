//! This module reads the rules of a GitHub repository, and merges there. The rules come from the
//! repository's settings, from its rulesets and from the older branch protection, and all apply.

use anyhow::Result;
use ringwall_base::git::Commit;
use ringwall_policy::MergeMethod;
use serde_json::{Value, json};

use super::GitHub;
use crate::api::{Method, encode};
use crate::forge::interface::{MergeApi, RepositoryApi, Request};
use crate::forge::rules::{names_signoff, unless_hidden};
use crate::forge::{CommitRules, MergeResult, Rules};

const QUEUE: &str = "query($owner: String!, $name: String!, $branch: String!) { \
    repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) { id } } }";
const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) { \
    enqueuePullRequest(input: { pullRequestId: $id, expectedHeadOid: $head }) { clientMutationId } }";
const DEQUEUE: &str =
    "mutation($id: ID!) { dequeuePullRequest(input: { id: $id }) { clientMutationId } }";

impl GitHub {
    /// Lists the rules that rulesets put on a branch.
    fn ruleset_rules(&self, branch: &str) -> Result<Vec<Value>> {
        let path = self.repos.at(format_args!("rules/branches/{}?per_page=100", encode(branch)));
        unless_hidden(self.repos.client.list(&path))
    }

    fn about_branch(&self, query: &str, branch: &str) -> Result<Value> {
        let (owner, name) = self.repos.repository.split_once('/').unwrap_or_default();
        let variables = json!({ "owner": owner, "name": name, "branch": branch });
        let mut data: Value =
            unless_hidden(self.repos.client.query(self.graphql, query, variables))?;
        Ok(data["repository"].take())
    }

    /// Reads one field of a pull request. An older Enterprise server refuses a whole query for a
    /// field that it lacks, so each is asked for only when it is needed.
    fn pull_field(&self, pull: u64, field: &str) -> Result<Value> {
        let query = format!(
            "query($owner: String!, $name: String!, $number: Int!) {{ \
             repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{ {field} }} }} }}"
        );
        let data: Value =
            self.repos.client.query(self.graphql, &query, self.query_variables(pull))?;
        Ok(data["repository"]["pullRequest"][field].clone())
    }
}

impl MergeApi for GitHub {
    fn rules(&self, branch: &str) -> Result<Rules> {
        let settings = self.repos.settings()?;
        let rulesets = self.ruleset_rules(branch)?;
        let reference = format!("refs/heads/{branch}");
        let protection = self.about_branch(include_str!("protection.graphql"), &reference)?;
        let protection = &protection["ref"]["refUpdateRule"];
        let has = |kind| parameters(&rulesets, kind).next().is_some();
        let of_pulls = |key| parameters(&rulesets, "pull_request").map(move |rule| &rule[key]);
        let wants =
            |key, older| of_pulls(key).chain([&protection[older]]).any(|value| value == true);

        let mut commits = commit_rules(&rulesets);
        commits.wants_signature |= protection["requiresSignatures"] == true;
        let is_linear =
            has("required_linear_history") || protection["requiresLinearHistory"] == true;
        let mut methods = Rules::default().methods;
        methods.retain(|method| {
            let (setting, is_ruled_out) = match method {
                MergeMethod::Merge => ("allow_merge_commit", is_linear),
                MergeMethod::Squash => ("allow_squash_merge", false),
                // GitHub cannot sign the commits that it rebases.
                MergeMethod::Rebase => ("allow_rebase_merge", commits.wants_signature),
            };
            let mut lists = of_pulls("allowed_merge_methods").filter_map(Value::as_array);
            settings[setting] != false
                && !is_ruled_out
                && lists.all(|allowed| allowed.contains(&method.name().into()))
        });
        let checks = parameters(&rulesets, "required_status_checks")
            .flat_map(|rule| items(&rule["required_status_checks"]))
            .map(|check| &check["context"])
            .chain(items(&protection["requiredStatusCheckContexts"]));
        let approvals = of_pulls("required_approving_review_count")
            .chain([&protection["requiredApprovingReviewCount"]]);
        Ok(Rules {
            methods,
            checks: checks.filter_map(Value::as_str).map(str::to_owned).collect(),
            approvals: approvals.filter_map(Value::as_u64).max().unwrap_or(0),
            wants_code_owners: wants("require_code_owner_review", "requiresCodeOwnerReviews"),
            wants_resolved_threads: wants(
                "required_review_thread_resolution",
                "requiresConversationResolution",
            ),
            has_queue: has("merge_queue")
                || self.about_branch(QUEUE, branch)?["mergeQueue"].is_object(),
            may_merge: self.repos.about()?.can_push,
            commits,
        })
    }

    fn commit_rules(&self, branch: &str) -> Result<CommitRules> {
        Ok(commit_rules(&self.ruleset_rules(branch)?))
    }

    fn lacks_approval(&self, pull: u64, _: &Rules) -> Result<bool> {
        Ok(self.pull_field(pull, "reviewDecision")? == "REVIEW_REQUIRED")
    }

    fn merge_request(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
        queues: bool,
    ) -> Result<Request> {
        if queues {
            let variables = json!({ "id": self.pull_field(pull, "id")?, "head": commit });
            let body = json!({ "query": ENQUEUE, "variables": variables });
            return Ok((Method::POST, self.graphql.to_owned(), body));
        }
        let terms = json!({ "sha": commit, "merge_method": method.name() });
        Ok((Method::PUT, self.repos.at(format_args!("pulls/{pull}/merge")), terms))
    }

    fn explain(&self, pull: u64, message: String) -> Result<MergeResult> {
        let pull: Value = self.repos.client.get(&self.repos.at(format_args!("pulls/{pull}")))?;
        let is_behind = pull["mergeable_state"] == "behind";
        Ok(if is_behind { MergeResult::Behind } else { MergeResult::Refused(message) })
    }

    fn is_queued(&self, pull: u64) -> Result<bool> {
        Ok(self.pull_field(pull, "isInMergeQueue")? == true)
    }

    fn leave_queue(&self, pull: u64) -> Result<()> {
        self.mutate(DEQUEUE, json!({ "id": self.pull_field(pull, "id")? }))
    }
}

fn commit_rules(rulesets: &[Value]) -> CommitRules {
    let wants_signoff = parameters(rulesets, "commit_message_pattern")
        .any(|rule| rule["negate"] != true && names_signoff(rule["pattern"].as_str()));
    let wants_signature = parameters(rulesets, "required_signatures").next().is_some();
    CommitRules { wants_signature, wants_signoff }
}

/// Returns the parameters of each rule of one kind.
fn parameters<'a>(rules: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    rules.iter().filter(move |rule| rule["type"] == kind).map(|rule| &rule["parameters"])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
