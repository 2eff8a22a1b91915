//! Answers as GitLab does about rules, merges and merge trains.

use serde_json::{Value, json};

use super::State;
use super::rules::Obstacle;
use crate::{Answer, Call};

/// Adds the rules that are among a project's settings.
pub(super) fn with_settings(state: &State, mut project: Value) -> Value {
    let rules = &state.rules;
    project["squash_option"] = if rules.is_squash_only { "always" } else { "default_off" }.into();
    project["only_allow_merge_if_pipeline_succeeds"] = rules.wants_ci.into();
    project["only_allow_merge_if_all_discussions_are_resolved"] =
        rules.wants_resolved_threads.into();
    if !rules.is_free {
        project["merge_pipelines_enabled"] = rules.has_queue.into();
        project["merge_trains_enabled"] = rules.has_queue.into();
    }
    project
}

pub(super) fn answer(state: &mut State, call: &Call, parts: &[&str]) -> Option<Answer> {
    let rules = state.rules.clone();
    let body = match (call.method.as_str(), parts) {
        ("GET", ["repository", "branches", "main"]) => {
            json!({ "protected": true, "developers_can_merge": !rules.is_for_maintainers })
        }
        ("GET", ["protected_branches", "main"]) => {
            let level = if rules.is_for_maintainers { 40 } else { 30 };
            json!({ "merge_access_levels": [{ "access_level": level, "user_id": null, "group_id": null }] })
        }
        _ if rules.is_free => return None,
        ("GET", ["push_rule"]) if !rules.wants_signature && !rules.wants_signoff => Value::Null,
        ("GET", ["push_rule"]) => json!({
            "reject_unsigned_commits": rules.wants_signature, "commit_message_regex": "",
            "reject_non_dco_commits": rules.wants_signoff,
        }),
        ("GET", ["approval_rules"]) => {
            json!([{ "approvals_required": u8::from(rules.wants_code_owner), "protected_branches": [] }])
        }
        ("GET", ["merge_trains", "merge_requests", number]) => {
            let pull = state.pull(state.pull_number(number)?);
            let status =
                pull.is_queued.then_some("fresh").or(pull.merged.as_ref().map(|_| "merged"))?;
            json!({ "status": status })
        }
        ("POST", ["merge_trains", "merge_requests", number]) => {
            let number = state.pull_number(number)?;
            return Some(match state.obstacle(number, &call.body["sha"]) {
                Some(Obstacle::OtherHead) => other_head(),
                Some(_) => Answer::refusal(400, "Failed to merge"),
                None => {
                    state.pull(number).is_queued = true;
                    Answer::json(201, json!([]))
                }
            });
        }
        _ => return None,
    };
    Some(Answer::json(200, body))
}

pub(super) fn detailed_status(state: &State, number: u64) -> &'static str {
    match state.obstacle(number, &state.head(number).into()) {
        // A push rule refuses the push, and not the merge.
        None | Some(Obstacle::OtherHead | Obstacle::Signature) => "mergeable",
        Some(Obstacle::Ended) => "not_open",
        Some(Obstacle::Draft) => "draft_status",
        Some(Obstacle::Ci) => "ci_must_pass",
        Some(Obstacle::Approval) => "not_approved",
        Some(Obstacle::Threads) => "discussions_not_resolved",
        Some(Obstacle::Behind) => "need_rebase",
    }
}

/// The plain call goes round a merge train.
pub(super) fn merge(state: &mut State, number: u64, body: &Value) -> Answer {
    let squashes = body["squash"] == true;
    match state.obstacle(number, &body["sha"]) {
        _ if state.rules.is_for_maintainers => Answer::refusal(401, "401 Unauthorized"),
        Some(Obstacle::OtherHead) => other_head(),
        _ if detailed_status(state, number) != "mergeable" => {
            Answer::refusal(405, "405 Method Not Allowed")
        }
        _ if state.rules.is_squash_only && !squashes => {
            Answer::refusal(422, "Branch cannot be merged")
        }
        _ => {
            state.merge(number, if squashes { "squash" } else { "merge" });
            Answer::json(200, json!({ "state": "merged" }))
        }
    }
}

fn other_head() -> Answer {
    Answer::refusal(409, "SHA does not match HEAD of source branch")
}
