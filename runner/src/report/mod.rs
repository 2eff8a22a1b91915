//! This module writes a security review: what a policy lets out, what the logs show, and what is
//! risky about both.
//!
//! The structs here are the JSON form, and all that the templates see.

mod activity;
mod egress;
mod fleet;
mod history;
mod known;
pub mod pack;
mod risks;
mod timeline;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_policy::baseline::Baseline;
use ringwall_policy::diff::Diff;
use ringwall_policy::{Mode, Policy};
use ringwall_sandbox::baseline::Held;
use ringwall_sandbox::{accept, audit};
use serde::Serialize;

pub use self::activity::{Activity, Log};
use self::egress::Egress;
pub use self::fleet::Fleet;
pub use self::risks::{Risk, Severity, risk_ids};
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
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Json,
    Html,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    ringwall: &'static str,
    generated: Timestamp,
    subject: String,
    policy: Overview,
    pub risks: Vec<Risk>,
    may_leave: Vec<Egress>,
    /// The list of unused entries is absent when there is no traffic on record to judge by.
    unused: Option<Vec<String>>,
    #[serde(flatten)]
    pub findings: activity::Findings,
}

/// This sums up the policy under review.
#[derive(Serialize)]
struct Overview {
    source: String,
    /// A host that no rule lists is `refused`, `asked about` or `allowed`.
    unlisted: &'static str,
    deny: Vec<String>,
    upload_limit: Option<u64>,
    baseline: Option<String>,
    /// The policy file widens these things, and this machine's user has not accepted them.
    unaccepted: Vec<String>,
}

impl Report {
    /// Reports on the checkout's policy, which the next sandbox will follow, and on what the logs
    /// show.
    pub fn of_project(
        project: &Project,
        activity: Activity,
        baseline: Option<&Baseline>,
    ) -> Result<Report> {
        let path = project.policy_path();
        let text = policy_file::read_if_present(&path)?;
        // Where nothing was ever accepted, as in CI, there is nothing to differ from.
        let unaccepted = accept::accepted_unless_damaged(project)?
            .map(|_| accept::pending(project))
            .transpose()?;

        let source = if text.is_some() { "the checkout's ringwall.toml" } else { "no policy file" };
        let held = Held::new(&path, text.as_deref(), baseline)?;
        let mut report = Report::new(name(project), source, held, activity);
        report.policy.unaccepted =
            unaccepted.iter().flat_map(Diff::widenings).map(|it| it.text.clone()).collect();
        Ok(report)
    }

    /// Reports on one sandbox, under the last policy that its log records.
    pub fn of_run(
        subject: String,
        activity: Activity,
        baseline: Option<&Baseline>,
    ) -> Result<Report> {
        let text = activity.followed();
        let policy = text.map(Policy::parse_snapshot).transpose();
        let policy = policy.map_err(|error| policy_file::fault("the policy in the log", &error))?;
        let source =
            if text.is_some() { "the last policy that it records" } else { "no policy on record" };
        let policy = policy.unwrap_or_default();
        let held = match baseline {
            Some(baseline) => Held::alone(policy, baseline),
            None => Held { policy, ..Held::default() },
        };
        Ok(Report::new(subject, source, held, activity))
    }

    fn new(subject: String, source: &str, held: Held, activity: Activity) -> Report {
        let held = Held { policy: held.policy.with_setup_hosts(), ..held };
        let policy = &held.policy;
        let may_leave = egress::list(policy, &activity);
        let unused = activity.has_traffic().then(|| {
            may_leave.iter().filter(|it| it.uses == Some(0)).map(|it| it.entry.clone()).collect()
        });
        let mut risks = risks::Found::in_policy(&held, &may_leave);
        let findings = activity.finish(policy);
        risks.add_findings(&findings, unused.as_ref().map(|_| &may_leave[..]));
        Report {
            version: VERSION,
            ringwall: env!("CARGO_PKG_VERSION"),
            generated: Timestamp::now(),
            subject,
            policy: Overview {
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
            risks: risks.list(),
            may_leave,
            unused,
            findings,
        }
    }

    pub fn render(&self, format: Format) -> Result<String> {
        render("report", format, self)
    }
}

/// Returns the name that a report gives to `project`.
pub fn name(project: &Project) -> String {
    project.root().file_name().unwrap_or(project.root().as_os_str()).to_string_lossy().into_owned()
}

/// Returns the logs of the project's sandboxes, with the latest first.
pub fn logs(project: &Project) -> Result<Vec<Log>> {
    audit::sandboxes(project)?.iter().map(Log::of_sandbox).collect()
}

fn render(name: &str, format: Format, values: &impl Serialize) -> Result<String> {
    let extension = match format {
        Format::Json => {
            return Ok(ringwall_base::text::escape_json(&serde_json::to_string_pretty(values)?));
        }
        Format::Markdown => "md",
        Format::Html => "html",
    };
    Templates::new(&TEMPLATES)?.render(&format!("{name}.{extension}"), values)
}
