//! This module writes a security review: what a policy lets out, what the logs show, and what is
//! risky about both.
//!
//! The structs here are the JSON form, and all that the templates see.

mod destinations;
mod egress;
mod fleet;
mod history;
mod known;
pub mod pack;
mod risks;
mod tally;
mod timeline;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_policy::baseline::Baseline;
use ringwall_policy::diff::Diff;
use ringwall_policy::{Mode, Policy};
use ringwall_sandbox::baseline::CheckedPolicy;
use ringwall_sandbox::{accept, audit};
use ringwall_work::pipeline::{self, Progress};
use ringwall_work::store::{RunId, Store};
use serde::Serialize;

use self::destinations::Destination;
use self::egress::WayOut;
pub use self::fleet::Fleet;
pub use self::risks::{Risk, RiskSeverity, risk_ids};
pub use self::tally::{LogSource, LogTally};
use crate::page::Templates;

/// This is the version of the JSON form. Fields may be added under one version, but never removed
/// or changed.
const VERSION: u32 = 1;

const TEMPLATES: [(&str, &str); 6] = [
    ("report.html", include_str!("templates/report.html")),
    ("report.md", include_str!("templates/report.md")),
    ("fleet.html", include_str!("templates/fleet.html")),
    ("fleet.md", include_str!("templates/fleet.md")),
    ("risks.html", include_str!("templates/risks.html")),
    ("risks.md", include_str!("templates/risks.md")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[value(alias = "md")]
    Markdown,
    Json,
    Html,
}

#[derive(Serialize)]
pub struct SecurityReview {
    version: u32,
    ringwall: &'static str,
    generated: Timestamp,
    subject: String,
    policy: PolicySummary,
    destinations: Vec<Destination>,
    pub risks: Vec<Risk>,
    may_leave: Vec<WayOut>,
    /// The list of unused entries is absent when there is no traffic on record to judge by.
    unused: Option<Vec<String>>,
    #[serde(flatten)]
    pub summary: tally::LogSummary,
}

/// This sums up the policy under review.
#[derive(Serialize)]
struct PolicySummary {
    source: String,
    /// A host that no rule lists is `refused`, `asked about` or `allowed`.
    unlisted: &'static str,
    deny: Vec<String>,
    upload_limit: Option<u64>,
    baseline: Option<String>,
    /// The policy file widens these things, and this machine's user has not accepted them.
    unaccepted: Vec<String>,
}

impl SecurityReview {
    /// Reports on the checkout's policy, which the next sandbox will follow, and on what the logs
    /// show.
    pub fn of_project(
        project: &Project,
        tally: LogTally,
        baseline: Option<&Baseline>,
    ) -> Result<SecurityReview> {
        let path = project.policy_path();
        let text = policy_file::read_if_present(&path)?;
        // Where nothing was ever accepted, as in CI, there is nothing to differ from.
        let unaccepted = accept::accepted_unless_damaged(project)?
            .map(|_| accept::pending(project))
            .transpose()?;

        let source = if text.is_some() { "the checkout's ringwall.toml" } else { "no policy file" };
        let held = CheckedPolicy::new(&path, text.as_deref(), baseline)?;
        let mut report = SecurityReview::new(name(project), source, held, tally);
        report.policy.unaccepted =
            unaccepted.iter().flat_map(Diff::widenings).map(|change| change.text.clone()).collect();
        Ok(report)
    }

    /// Reports on one sandbox, under the last policy that its log records. A run's sandboxes each
    /// had a share of one policy, so a report that `is_of_run` is under the whole of that.
    pub fn of_logs(
        subject: String,
        is_of_run: bool,
        tally: LogTally,
        baseline: Option<&Baseline>,
    ) -> Result<SecurityReview> {
        let text = tally.followed();
        let policy = text
            .map(if is_of_run { Policy::parse_whole_snapshot } else { Policy::parse_snapshot })
            .transpose();
        let policy = policy.map_err(|error| policy_file::fault("the policy in the log", &error))?;
        let source = match (text, is_of_run) {
            (None, _) => "no policy on record",
            (Some(_), false) => "the last policy that it records",
            (Some(_), true) => {
                "the last policy that they record, before it was narrowed for each step"
            }
        };
        let policy = policy.unwrap_or_default();
        let held = match baseline {
            Some(baseline) => CheckedPolicy::alone(policy, baseline),
            None => CheckedPolicy { policy, ..CheckedPolicy::default() },
        };
        Ok(SecurityReview::new(subject, source, held, tally))
    }

    fn new(subject: String, source: &str, held: CheckedPolicy, tally: LogTally) -> SecurityReview {
        let held = CheckedPolicy { policy: held.policy.with_setup_hosts(), ..held };
        let policy = &held.policy;
        let may_leave = egress::list(policy, &tally);
        let unused = tally.has_traffic().then(|| {
            may_leave
                .iter()
                .filter(|way| way.uses == Some(0))
                .map(|way| way.entry.clone())
                .collect()
        });
        let mut risks = risks::RiskSubjects::in_policy(&held, &may_leave);
        let summary = tally.finish(policy);
        risks.add_from_logs(&summary, unused.as_ref().map(|_| &may_leave[..]));
        SecurityReview {
            version: VERSION,
            ringwall: env!("CARGO_PKG_VERSION"),
            generated: Timestamp::now(),
            subject,
            policy: PolicySummary {
                source: source.to_owned(),
                unlisted: match policy.network.mode {
                    _ if policy.snapshot.learn => "allowed",
                    Mode::Ask => "asked about",
                    Mode::Enforce => "refused",
                },
                deny: policy.network.deny.iter().map(ToString::to_string).collect(),
                upload_limit: policy.network.upload_limit,
                baseline: held.baseline,
                unaccepted: Vec::new(),
            },
            destinations: destinations::list(policy, &may_leave),
            risks: risks.list(),
            may_leave,
            unused,
            summary,
        }
    }

    pub fn render(&self, format: ReportFormat) -> Result<String> {
        render("report", format, self)
    }
}

/// Returns the name that a report gives to `project`.
pub fn name(project: &Project) -> String {
    project.root().file_name().unwrap_or(project.root().as_os_str()).to_string_lossy().into_owned()
}

/// Returns the logs of the project's sandboxes, with the latest first.
pub fn logs(project: &Project) -> Result<Vec<LogSource>> {
    audit::sandboxes(project)?.iter().map(LogSource::of_sandbox).collect()
}

/// Returns the id of the run that `name` stands for, and the logs of its sandboxes, oldest first.
pub fn logs_of_run(project: &Project, name: &str) -> Result<(RunId, Vec<LogSource>)> {
    let store = Store::open()?;
    let run = pipeline::find_run(&store, project, Some(name))?.id;
    let progress = Progress::load(&store, run)?;
    let mut logs = Vec::new();
    for egress in progress.steps.iter().flat_map(|step| &step.sandboxes) {
        // A part of a run's logs would pass for all of them.
        let gone =
            || Failure::usage(format!("the log of sandbox {} of {run} is gone", egress.sandbox));
        let folder = project.state().existing_sandbox(&egress.sandbox).with_context(gone)?;
        logs.push(LogSource::of_sandbox(&folder)?);
    }
    ensure!(!logs.is_empty(), Failure::usage(format!("{run} has no sandbox on record")));
    Ok((run, logs))
}

fn render(name: &str, format: ReportFormat, values: &impl Serialize) -> Result<String> {
    let extension = match format {
        ReportFormat::Json => {
            return Ok(ringwall_base::text::escape_json(&serde_json::to_string_pretty(values)?));
        }
        ReportFormat::Markdown => "md",
        ReportFormat::Html => "html",
    };
    Templates::new(&TEMPLATES)?.render(&format!("{name}.{extension}"), values)
}
