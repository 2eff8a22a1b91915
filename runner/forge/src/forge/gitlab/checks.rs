//! This module reads a merge request's CI checks on GitLab. They are the jobs of its CI pipeline,
//! and of every CI pipeline downstream.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::Commit;
use serde_json::Value;

use super::GitLab;
use crate::api::{encode, status_of};
use crate::forge::{CheckState, CiCheck, Pull};

/// GitLab itself allows no more CI pipelines than this downstream of one.
const MAX_DOWNSTREAM: usize = 1000;

/// This is a CI pipeline, with the way in which it was reached from the merge request's own.
struct ReachedPipeline {
    pipeline: Value,
    /// This holds the names of the trigger jobs on the way, each followed by a slash.
    prefix: String,
    /// This is true if one of those trigger jobs is allowed to fail.
    may_fail: bool,
}

impl GitLab {
    pub(super) fn pipeline(&self, pull: &Pull) -> Result<Vec<CiCheck>> {
        let pipeline = self.head_pipeline(pull.number)?;
        if !self.is_for(&pipeline, &pull.head)? {
            return Ok(Vec::new());
        }
        // The status of the whole CI pipeline also covers checks from outside GitLab.
        let whole = check("pipeline".to_owned(), &pipeline, false);
        let home = pipeline["project_id"].clone();
        let mut due =
            VecDeque::from([ReachedPipeline { pipeline, prefix: String::new(), may_fail: false }]);
        let mut checks = Vec::new();
        for _ in 0..=MAX_DOWNSTREAM {
            let Some(reached) = due.pop_front() else { break };
            let is_home = reached.pipeline["project_id"] == home;
            match self.checks_in(&reached, is_home) {
                Ok((own, downstream)) => {
                    checks.extend(own);
                    due.extend(downstream);
                }
                Err(error) if !is_home && matches!(status_of(&error), Some(403 | 404)) => {
                    let name = reached.prefix.trim_end_matches('/');
                    checks.push(unknown(name, "this token cannot read its pipeline"));
                }
                Err(error) => return Err(error),
            }
        }
        if !due.is_empty() {
            let message = format!("{} starts more than {MAX_DOWNSTREAM} pipelines", pull.url);
            bail!(Failure::system(message).hint("merge it by hand"));
        }
        checks.push(whole);
        Ok(checks)
    }

    /// Returns the merge request's own latest CI pipeline. That of a merge train takes its place as
    /// the head pipeline, but it tests other merge requests too, and the train itself judges it.
    fn head_pipeline(&self, pull: u64) -> Result<Value> {
        let is_of_train =
            |pipeline: &Value| pipeline["ref"] == format!("refs/merge-requests/{pull}/train");
        let head = self.client.get::<Value>(&self.request(pull, ""))?["head_pipeline"].take();
        if !is_of_train(&head) {
            return Ok(head);
        }
        let all: Vec<Value> = self.client.list(&self.request(pull, "/pipelines?per_page=100"))?;
        let own = all.into_iter().filter(|pipeline| !is_of_train(pipeline));
        Ok(own.max_by_key(|pipeline| pipeline["id"].as_u64()).unwrap_or_default())
    }

    /// Returns the checks for the jobs and trigger jobs of one CI pipeline, and the CI pipelines
    /// that it started.
    fn checks_in(
        &self,
        reached: &ReachedPipeline,
        is_home: bool,
    ) -> Result<(Vec<CiCheck>, Vec<ReachedPipeline>)> {
        let ReachedPipeline { pipeline, prefix, may_fail } = reached;
        let id = |value: &Value| value.as_u64().unwrap_or_default();
        // The CI pipeline of a merge request from a fork is the fork's.
        let project = format!("projects/{}/", id(&pipeline["project_id"]));
        let list = |name: &str| -> Result<Vec<Value>> {
            let pipeline = id(&pipeline["id"]);
            self.client.list(&format!("{project}pipelines/{pipeline}/{name}?per_page=100"))
        };
        let name = |job: &Value| format!("{prefix}{}", job["name"].as_str().unwrap_or_default());
        let may_fail = |job: &Value| *may_fail || job["allow_failure"] == true;

        let mut checks = Vec::new();
        for job in list("jobs")? {
            // A job's log is shown to the agent, which must not see the logs of another project.
            let log = is_home.then(|| format!("{project}jobs/{}/trace", id(&job["id"])));
            checks.push(CiCheck { log, ..check(name(&job), &job, may_fail(&job)) });
        }
        let mut downstream = Vec::new();
        for mut trigger in list("bridges")? {
            let name = name(&trigger);
            let may_fail = may_fail(&trigger);
            let pipeline = trigger["downstream_pipeline"].take();
            // By default a trigger job passes as soon as it has made its CI pipeline, so that
            // pipeline's status is used instead.
            checks.push(match (trigger["status"] == "success", pipeline.is_object()) {
                (true, true) => check(name.clone(), &pipeline, may_fail),
                (true, false) => unknown(&name, "GitLab shows no pipeline of it"),
                (false, _) => check(name.clone(), &trigger, may_fail),
            });
            if pipeline.is_object() {
                downstream.push(ReachedPipeline { pipeline, prefix: format!("{name}/"), may_fail });
            }
        }
        Ok((checks, downstream))
    }

    /// Returns whether a CI pipeline is for the commit `head`. A pipeline for merged results runs
    /// on a commit of its own, whose second parent is the head.
    fn is_for(&self, pipeline: &Value, head: &Commit) -> Result<bool> {
        let Some(commit) = pipeline["sha"].as_str() else { return Ok(false) };
        if commit == head.as_str()
            || !pipeline["ref"].as_str().is_some_and(|reference| reference.ends_with("/merge"))
        {
            return Ok(commit == head.as_str());
        }
        let commit: Value =
            self.client.get(&self.at(format_args!("repository/commits/{}", encode(commit))))?;
        Ok(commit["parent_ids"][1] == head.as_str())
    }
}

/// Makes a CI check from `source`, which is a job or a CI pipeline.
fn check(name: String, source: &Value, may_fail: bool) -> CiCheck {
    let state = match source["status"].as_str() {
        Some("success") => CheckState::Passed,
        Some("skipped") => CheckState::Skipped,
        Some("failed" | "manual") if may_fail => CheckState::Skipped,
        Some("failed") => CheckState::Failed,
        _ => CheckState::Pending,
    };
    let detail = source["failure_reason"].as_str().or(source["yaml_errors"].as_str());
    CiCheck { name, state, detail: detail.unwrap_or_default().to_owned(), log: None }
}

/// Makes a pending CI check for a trigger job whose result cannot be read, so that the merge waits.
fn unknown(name: &str, why: &str) -> CiCheck {
    let name = format!("{name} ({why})");
    CiCheck { name, state: CheckState::Pending, detail: String::new(), log: None }
}
