//! This module reads the state of a pull request, from the forge and from git.

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};
use ringwall_work::pipeline::commits;
use ringwall_work::store::{Delivery, Phase};
use ringwall_work::unit::UnitId;

use super::rework::Rework;
use super::status::PullStatus;
use super::{RunView, ci, threads};
use crate::forge::{CheckState, CiCheck, Pull, PullState, Thread};

/// When more CI checks than this fail, the cause is the same, and their logs would only fill a
/// prompt.
const MAX_FAILED_CHECKS: usize = 5;

/// Reads all that decides what happens to a run's pull request next.
pub(in crate::delivery) fn status(run: RunView, number: u64) -> Result<PullStatus> {
    let RunView { context, forge, job, progress } = run;
    let settings = &context.policy().forge;
    let head = progress.require_tips()?.head.clone();
    let pull = forge.require_pull(number)?;
    let base = forge.fetch_base()?;
    let is_own = job.subject.is_whole_pipeline();
    let is_current = pull.state == PullState::Open && pull.head == head;
    let checks = if is_current { forge.checks(&pull)? } else { Vec::new() };
    let open = if is_current && is_own { threads::open(forge, number)? } else { Vec::new() };

    let merges_into = (is_current && pull.base == forge.base.as_str()).then_some(&base);
    let (rework, is_old_rework) = find_rework(run, merges_into, &checks, &open)?;
    let mut required = settings.checks.clone().unwrap_or_default();
    required.extend(progress.delivery.iter().filter_map(|fact| match fact {
        Delivery::CheckFailed { name } => Some(name.clone()),
        _ => None,
    }));
    let merges = is_own && settings.merge_when_green;
    Ok(PullStatus {
        merges,
        barred: why_barred(run, &pull, &base)?,
        // A pull request lags behind its branch for a moment after each push.
        is_moved: pull.head != head
            && forge.fetch(&job.subject.branch)?.is_some_and(|tip| tip != head),
        is_stale_stack: is_own && run.stack().base_for(Some(&pull))? != pull.base,
        is_old_rework,
        rework,
        required,
        expects_checks: settings.checks.is_none()
            && !is_green(&checks)
            && (forge.about.ci_file.is_some() || ci::is_defined(&context.repository, &base)?),
        names_all_checks: settings.checks.is_some(),
        unresolved: open.iter().filter(|thread| threads::holds_merge(forge, thread)).count(),
        objectors: open.iter().filter_map(threads::objector).collect(),
        // Holds are read last, so that a merge follows that read as closely as it can.
        holds: if merges && is_current { forge.holds(&pull)? } else { Vec::new() },
        checks,
        pull,
        head,
    })
}

/// Finds what the implementer must mend, and says whether it has been told of all that before. A
/// conflict with `merges_into` comes first, then failed CI checks, and then review threads.
fn find_rework(
    run: RunView,
    merges_into: Option<&Commit>,
    checks: &[CiCheck],
    open: &[Thread],
) -> Result<(Option<Rework>, bool)> {
    let repository = &run.context.repository;
    let head = &run.progress.require_tips()?.head;
    let last_change = || last_change(repository, head, run.job.subject.unit.as_ref());
    let mut failed: Vec<_> =
        checks.iter().filter(|check| check.state == CheckState::Failed).collect();
    failed.truncate(MAX_FAILED_CHECKS);
    let rework = if let Some(base) = merges_into
        && !commits::merged_tree(repository, head, base)?.1
    {
        Some(Rework::Conflict { id: format!("conflict-{}", last_change()?), base: base.clone() })
    } else if !failed.is_empty() {
        let change = last_change()?;
        let named =
            |check: &CiCheck| (format!("check-{}-{change}", slug(&check.name)), check.clone());
        Some(Rework::Checks(failed.into_iter().map(named).collect()))
    } else {
        None
    };
    let is_known = |id: &String| run.progress.findings.iter().any(|finding| finding.id == *id);
    let is_old = |rework: &Rework| rework.ids().iter().all(is_known);
    let mut requests = threads::from_writers(run.forge, open)?;
    requests.retain(|request| !is_known(&request.id));
    let rework = match rework {
        Some(rework) if !is_old(&rework) || requests.is_empty() => Some(rework),
        _ => (!requests.is_empty()).then_some(Rework::Threads(requests)),
    };
    let is_old = rework.as_ref().is_some_and(is_old);
    Ok((rework, is_old))
}

/// Says why the pull request must not be merged, whatever its CI checks say.
fn why_barred(run: RunView, pull: &Pull, reference_tip: &Commit) -> Result<Option<String>> {
    let reference = &run.forge.base;
    Ok(match run.stack().unmerged_blockers()?.first() {
        Some(blocker) => Some(format!("it builds on {}, which is not merged", blocker.id)),
        None if run.job.stages.iter().all(|stage| stage.phase != Phase::Review) => {
            Some("`steps` under [pipeline] has no review".to_owned())
        }
        None if run
            .stack()
            .has_stray_base(&run.progress.require_tips()?.base, reference_tip)? =>
        {
            Some("it is stacked on commits that were not merged with its blocker".to_owned())
        }
        None => (pull.base != reference.as_str())
            .then(|| format!("it is aimed at {}, not {reference}", pull.base)),
    })
}

/// Returns the short id of the last commit that changed more than the unit's own files.
fn last_change(repository: &Repository, head: &Commit, unit: Option<&UnitId>) -> Result<String> {
    let own_files = unit.map(|id| format!(":(exclude,literal){}", id.path()));
    let list = ["rev-list", "-1", "--abbrev-commit", "--abbrev=10", head.as_str(), "--", "."];
    repository.git(list).args(own_files).text()
}

/// Says whether any CI check has passed. A commit's message can ask for every job to be skipped,
/// and that is no pass.
fn is_green(checks: &[CiCheck]) -> bool {
    checks.iter().any(|check| check.state == CheckState::Passed)
}

fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect()
}
