//! Answers as GitHub does about rules, merges and the merge queue.

use serde_json::{Value, json};

use super::rules::Obstacle;
use super::{State, text};
use crate::{Answer, Call};

pub(super) fn rulesets(state: &State, call: &Call, branch: &str) -> Answer {
    let rules = &state.rules;
    if rules.is_free {
        return Answer::refusal(403, "Upgrade to GitHub Pro or make this repository public");
    }
    let is_main = branch == "main" && !rules.is_older_kind;
    let for_commits = is_main || rules.is_for_every_branch;
    let pulls = json!({
        "required_approving_review_count": u8::from(rules.wants_code_owner),
        "require_code_owner_review": rules.wants_code_owner,
        "required_review_thread_resolution": rules.wants_resolved_threads,
        "allowed_merge_methods": if rules.is_squash_only { &["squash"][..] } else { &["merge", "squash", "rebase"] },
    });
    let checks = json!({
        "required_status_checks": Vec::from_iter(rules.wants_ci.then(|| json!({ "context": "ci" }))),
        "strict_required_status_checks_policy": rules.wants_up_to_date,
    });
    let message = json!({ "operator": "contains", "pattern": "Signed-off-by:" });
    let all = [
        (is_main, json!({ "type": "pull_request", "parameters": pulls })),
        (is_main, json!({ "type": "required_status_checks", "parameters": checks })),
        (is_main && rules.has_queue, json!({ "type": "merge_queue" })),
        (for_commits && rules.wants_signature, json!({ "type": "required_signatures" })),
        (
            for_commits && rules.wants_signoff,
            json!({ "type": "commit_message_pattern", "parameters": message }),
        ),
    ];
    state.page(call, all.into_iter().filter_map(|(applies, rule)| applies.then_some(rule)))
}

pub(super) fn mergeable_state(state: &State, number: u64) -> &'static str {
    match state.obstacle(number, &state.head(number).into()) {
        None => "clean",
        Some(Obstacle::Behind) => "behind",
        Some(_) => "blocked",
    }
}

pub(super) fn merge(state: &mut State, number: u64, body: &Value) -> Answer {
    let method = text(&body["merge_method"]);
    match state.obstacle(number, &body["sha"]) {
        Some(Obstacle::OtherHead) => Answer::refusal(409, message(Obstacle::OtherHead)),
        _ if state.rules.has_queue => {
            Answer::refusal(405, "Changes must be made through the merge queue")
        }
        _ if state.rules.is_squash_only && method != "squash" => {
            Answer::refusal(405, "Merge commits are not allowed on this repository.")
        }
        Some(obstacle) => Answer::refusal(405, message(obstacle)),
        None => {
            state.merge(number, method);
            Answer::json(200, json!({ "merged": true }))
        }
    }
}

/// Answers a query or a mutation about rules or the queue, with its data or its error.
pub(super) fn graphql(state: &mut State, body: &Value) -> Option<Result<Value, &'static str>> {
    let (query, variables) = (text(&body["query"]), &body["variables"]);
    let rules = state.rules.clone();
    let of_node = || text(&variables["id"]).strip_prefix("PR_").unwrap().parse().unwrap();
    let repository = if query.contains("enqueuePullRequest") {
        if let Some(obstacle) = state.obstacle(of_node(), &variables["head"]) {
            return Some(Err(message(obstacle)));
        }
        let was_queued = std::mem::replace(&mut state.pull(of_node()).is_queued, true);
        return Some(if was_queued {
            Err("Pull request is already in the queue")
        } else {
            Ok(json!({}))
        });
    } else if query.contains("dequeuePullRequest") {
        let was_queued = std::mem::take(&mut state.pull(of_node()).is_queued);
        return Some(if was_queued {
            Ok(json!({}))
        } else {
            Err("Pull request is not in the queue")
        });
    } else if query.contains("refUpdateRule") {
        let rule = json!({
            "requiredApprovingReviewCount": u8::from(rules.wants_code_owner),
            "requiredStatusCheckContexts": Vec::from_iter(rules.wants_ci.then_some("ci")),
            "requiresCodeOwnerReviews": rules.wants_code_owner,
            "requiresConversationResolution": rules.wants_resolved_threads,
            "requiresLinearHistory": false, "requiresSignatures": rules.wants_signature,
        });
        let is_protected = rules.is_older_kind && variables["branch"] == "refs/heads/main";
        json!({ "ref": { "refUpdateRule": is_protected.then_some(rule) } })
    } else if query.contains("mergeQueue(") {
        json!({ "mergeQueue": rules.has_queue.then(|| json!({ "id": "MQ_1" })) })
    } else if query.contains("pullRequest(") && !query.contains("reviewThreads") {
        let number = variables["number"].as_u64()?;
        json!({ "pullRequest": {
            "id": format!("PR_{number}"), "isInMergeQueue": state.pull(number).is_queued,
            "reviewDecision": state.lacks_approval(number).then_some("REVIEW_REQUIRED"),
        } })
    } else {
        return None;
    };
    Some(Ok(json!({ "repository": repository })))
}

fn message(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Ended => "Pull Request is not mergeable",
        Obstacle::OtherHead => "expected head oid does not match",
        Obstacle::Draft => "Pull Request is still a draft",
        Obstacle::Ci | Obstacle::Behind => "Required status check \"ci\" is expected.",
        Obstacle::Approval => "Waiting on code owner review from writer.",
        Obstacle::Threads => {
            "A conversation must be resolved before this pull request can be merged."
        }
        Obstacle::Signature => "Commits must have verified signatures.",
    }
}
