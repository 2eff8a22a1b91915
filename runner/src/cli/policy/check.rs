//! This module implements `ringwall policy check`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_base::text::{Table, escape};
use ringwall_base::ui;
use ringwall_policy::{Decision, ModelRoute, Policy, Question, Target};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::baseline;
use ringwall_sandbox::baseline::CheckedPolicy;
use serde::Serialize;
use serde_json::json;

use crate::compose::shared;
use crate::terminal;

/// Validate the policy, and say whether it allows each target and by which rule
///
/// It reads the checkout's file, accepted or not, and needs no engine. It exits 1 if a target is
/// refused or a baseline is not met, 2 if the policy is not valid, and 3 if a person would be asked.
/// With no target, it also exits 1 if a committed Compose file is out of date.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall policy check
  ringwall policy check docs.example.com tcp://git.example.com:22
  ringwall policy check 'POST https://api.example.com/v1/items'
  ringwall policy check --baseline baseline.toml")]
pub(in crate::cli) struct Args {
    /// Check this file in place of the project's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Hold the file to this baseline, in place of the one installed on this machine
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A connection, written as an allow entry; or a method, a space and a URL
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
}

#[derive(Serialize)]
struct CheckedTarget {
    target: String,
    verdict: &'static str,
    reason: &'static str,
    rule: Option<String>,
    detail: String,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let (path, text) = match &self.policy {
            Some(path) => (path.clone(), Some(policy_file::read(path)?)),
            None => {
                let path = Project::current()?.policy_path();
                (path.clone(), policy_file::read_if_present(&path)?)
            }
        };
        let given = self.baseline.as_deref().map(baseline::read).transpose()?;
        let CheckedPolicy { mut policy, baseline, violations } =
            CheckedPolicy::new(&path, text.as_deref(), given.as_ref())?;
        if given.is_none() && !violations.is_empty() {
            // No sandbox would start on this machine, so nothing is allowed.
            policy = Policy::default();
        }
        let answers = self.targets.iter().map(|target| answer(&policy, target));
        let answers = answers.collect::<Result<Vec<_>>>()?;

        let mut stale = None;
        if self.policy.is_none() && self.targets.is_empty() {
            let project = Project::current()?;
            stale = shared::staleness(&project, || Snapshot::of(&project, text.as_deref()))?;
        }

        let has = |verdict| answers.iter().any(|answer| answer.verdict == verdict);
        let exit = match (has("deny") || !violations.is_empty() || stale.is_some(), has("ask")) {
            (true, _) => Exit::NO,
            (false, true) => Exit::DECIDE,
            (false, false) => Exit::SUCCESS,
        };
        if self.json {
            let violations = violations
                .iter()
                .map(|violation| json!({ "key": violation.key, "text": violation.text }));
            terminal::print_json(&json!({
                "ok": exit == Exit::SUCCESS,
                "targets": answers,
                "violations": baseline.map(|_| violations.collect::<Vec<_>>()),
                "stale_compose_file": stale,
            }))?;
            return Ok(exit);
        }

        match text {
            None => ui::note(format_args!("there is no {}: nothing is allowed", path.display())),
            Some(_) if answers.is_empty() => ui::note(format_args!("{} is valid", path.display())),
            Some(_) => {}
        }
        match baseline {
            Some(title) if violations.is_empty() => ui::note(format_args!("it meets {title}")),
            Some(title) => ui::note(format_args!("compared with {title}, the policy:")),
            None => {}
        }
        for violation in &violations {
            terminal::print(escape(&violation.to_string()))?;
        }
        stale.map(terminal::print).transpose()?;
        if !answers.is_empty() {
            let mut table = Table::new(["TARGET", "VERDICT", "WHY"]);
            for CheckedTarget { target, verdict, detail, .. } in &answers {
                table.row([target, verdict, detail]);
            }
            terminal::print(table)?;
        }
        Ok(exit)
    }
}

fn answer(policy: &Policy, written: &str) -> Result<CheckedTarget> {
    let (place, request) = split_request(written)?;
    let target: Target = place.parse().map_err(|invalid: ringwall_policy::Invalid| {
        Failure::usage(invalid.cause).hint(invalid.fix)
    })?;
    let (question, shown) = match &request {
        None => (Question::Connection(&target), target.to_string()),
        Some((method, path)) => (
            Question::Request { target: &target, method, path },
            format!("{method} {target}{path}"),
        ),
    };
    let models = policy.models.as_ref().filter(|models| models.api_of(&target.host).is_some());
    let route = models
        .zip(request.as_ref())
        .map(|(models, (method, path))| ModelRoute::of(models, &target.host, method, path, false));
    let (verdict, reason, rule, detail) = match (policy.decide(question), route) {
        (Decision::Allow(_), Some(Err(refusal))) => {
            ("deny", refusal.code(), None, refusal.to_string())
        }
        (Decision::Allow(permit), _) => {
            let rule = permit.rule().map(ToString::to_string);
            let mut detail = format!("allowed by \"{}\"", rule.as_deref().unwrap_or_default());
            let source =
                policy.network.allow.iter().find(|rule| Some(&rule.entry) == permit.rule());
            if let Some(preset) = source.and_then(|rule| rule.preset.as_ref()) {
                detail.push_str(&format!(" of the preset {preset}"));
            }
            if models.is_some() {
                detail.push_str(", as far as [models] lets it through");
            } else if permit.has_requests() && request.is_none() {
                detail.push_str(", for its `requests` only");
            } else if permit.is_inspected() {
                detail.push_str(", and inspected");
            }
            ("allow", permit.code(), rule, detail)
        }
        (Decision::Ask, _) => {
            ("ask", "not-listed", None, "no rule lists it, so a person is asked".into())
        }
        (Decision::Deny(refusal), _) => {
            ("deny", refusal.code(), refusal.rule().map(ToString::to_string), refusal.to_string())
        }
    };
    Ok(CheckedTarget { target: shown, verdict, reason, rule, detail })
}

/// Splits `METHOD URL` into the target, the method and the path. Text with no space names a
/// connection.
fn split_request(written: &str) -> Result<(&str, Option<(String, &str)>)> {
    let Some((method, url)) = written.trim().split_once(' ') else { return Ok((written, None)) };
    let url = url.trim();
    let wrong = || {
        Failure::usage(format!("{written:?} is not a target"))
            .hint("give each host by itself, or a request as in 'GET https://example.com/path'")
    };
    let host = url.find("://").with_context(wrong)? + "://".len();
    if !method.bytes().all(|byte| byte.is_ascii_alphabetic()) || url.starts_with("tcp:") {
        bail!(wrong());
    }
    let (place, path) =
        url[host..].find('/').map_or((url, "/"), |slash| url.split_at(host + slash));
    Ok((place, Some((method.to_ascii_uppercase(), path))))
}
