//! This module makes a table of hosts against repositories, from their policy files alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::policy_file;
use ringwall_base::project::POLICY_FILE;
use ringwall_policy::baseline::Baseline;
use ringwall_policy::{Entry, Policy};
use ringwall_sandbox::baseline::CheckedPolicy;
use serde::Serialize;

use super::risks::RiskSubjects;
use super::{LogTally, ReportFormat, Risk, VERSION, egress};

#[derive(Serialize)]
pub struct Fleet {
    version: u32,
    ringwall: &'static str,
    generated: Timestamp,
    baseline: Option<String>,
    pub repositories: Vec<FleetRepository>,
    hosts: Vec<HostRow>,
    /// These are the risks of all the repositories, with the repositories as their subjects.
    risks: Vec<Risk>,
}

#[derive(Serialize)]
pub struct FleetRepository {
    pub name: String,
    has_policy: bool,
    /// This says why the repository's policy could not be read, in which case nothing is known
    /// about it.
    pub error: Option<String>,
    hosts: usize,
    pub risks: Vec<Risk>,
}

#[derive(Serialize)]
struct HostRow {
    entry: String,
    allowed_in: usize,
    /// The list has one cell for each repository, in the order of `repositories`.
    access: Vec<Option<HostAccess>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum HostAccess {
    Allowed,
    /// The host is allowed only for the rule's `requests`.
    Limited,
    Denied,
    /// The policy could not be read.
    Unknown,
}

/// This is one repository's policy, with the services that it opens.
struct RepositoryPolicy {
    is_known: bool,
    policy: Policy,
    services: BTreeMap<Entry, HostAccess>,
}

impl Fleet {
    pub fn read(folders: &[PathBuf], baseline: Option<&Baseline>) -> Result<Fleet> {
        let mut repositories = Vec::new();
        let mut columns = Vec::new();
        let mut title = None;
        let mut entries = BTreeMap::new();
        let mut all_risks = RiskSubjects::default();
        for (folder, name) in folders.iter().zip(names(folders)) {
            let path = folder.join(POLICY_FILE);
            let read = policy_file::read_if_present(&path)
                .and_then(|text| CheckedPolicy::new(&path, text.as_deref(), baseline));
            let error = read.as_ref().err().map(|error| format!("{error:#}"));
            let held = read.unwrap_or_default();
            let held = CheckedPolicy { policy: held.policy.with_setup_hosts(), ..held };
            let ways_out = egress::list(&held.policy, &LogTally::default());
            let risks = RiskSubjects::in_policy(&held, &ways_out).list();
            risks.iter().for_each(|risk| all_risks.add(risk.id, &name));

            let services = ways_out.iter().filter(|way| way.service.is_some());
            let services =
                services.map(|way| (way.parsed.clone(), HostAccess::of(way.requests.is_some())));
            columns.push(RepositoryPolicy {
                is_known: error.is_none(),
                services: services.collect(),
                policy: held.policy,
            });
            title = title.or(held.baseline);
            let has_policy = path.symlink_metadata().is_ok();
            repositories.push(FleetRepository {
                name,
                has_policy,
                error,
                hosts: ways_out.len(),
                risks,
            });
            entries.extend(ways_out.into_iter().map(|way| (way.entry, way.parsed)));
        }
        Ok(Fleet {
            version: VERSION,
            ringwall: env!("CARGO_PKG_VERSION"),
            generated: Timestamp::now(),
            baseline: title,
            repositories,
            hosts: rows(entries, &columns),
            risks: all_risks.list(),
        })
    }

    pub fn render(&self, format: ReportFormat) -> Result<String> {
        super::render("fleet", format, self)
    }
}

/// Makes a row for each entry. A repository is marked wherever it can reach the entry, even if only
/// through a wildcard of its own.
fn rows(entries: BTreeMap<String, Entry>, columns: &[RepositoryPolicy]) -> Vec<HostRow> {
    let row = |(text, entry): (String, Entry)| {
        let access = columns.iter().map(|column| {
            let covering = column.policy.index().covering(&entry.pattern);
            let allowed = covering
                .allowance(entry.port, entry.protocol)
                .map(|_| HostAccess::of(covering.requests().is_some()));
            let denied = covering.denial().map(|_| HostAccess::Denied);
            let unknown = (!column.is_known).then_some(HostAccess::Unknown);
            unknown.or(denied).or(column.services.get(&entry).copied()).or(allowed)
        });
        let access: Vec<_> = access.collect();
        let allowed_in = access
            .iter()
            .flatten()
            .filter(|access| matches!(access, HostAccess::Allowed | HostAccess::Limited))
            .count();
        HostRow { entry: text, allowed_in, access }
    };
    let mut rows: Vec<_> = entries.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.allowed_in));
    rows
}

impl HostAccess {
    fn of(has_requests: bool) -> HostAccess {
        if has_requests { HostAccess::Limited } else { HostAccess::Allowed }
    }
}

/// Returns each folder's own name, or its path where two folders have the same name.
fn names(folders: &[PathBuf]) -> Vec<String> {
    let own = |folder: &Path| {
        Some(folder.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned())
    };
    let short: Vec<_> = folders.iter().map(|folder| own(folder)).collect();
    let name = |(folder, own): (&PathBuf, &Option<String>)| {
        let is_unique = short.iter().filter(|other| *other == own).count() == 1;
        own.clone().filter(|_| is_unique).unwrap_or_else(|| folder.display().to_string())
    };
    folders.iter().zip(&short).map(name).collect()
}
