//! This module reads the state of a pull request, from the forge and from git.

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};
use ringwall_policy::Forge as Settings;
use ringwall_work::pipeline::commits;
use ringwall_work::store::{Delivery, Finding, Phase};
use ringwall_work::unit::UnitId;

use super::queue::{self, Queue};
use super::request::ThreadRequest;
use super::rework::Rework;
use super::status::PullStatus;
use super::threads::Conversation;
use super::{RunView, ci};
use crate::forge::{CheckState, CiCheck, Forge, Pull, PullState, covers};

/// When more CI checks than this fail, the cause is the same, and their logs would only fill a
/// prompt.
const MAX_FAILED_CHECKS: usize = 5;

/// This is what the policy, the event log and git say of a pull request.
pub(super) struct LocalFacts<'a> {
    pub(super) settings: &'a Settings,
    pub(super) delivery: &'a [Delivery],
    pub(super) findings: &'a [Finding],
    /// The commit that passed every stage.
    pub(super) head: Commit,
    /// The short id of the last commit that changed more than the unit's own files.
    pub(super) last_change: String,
    /// The pull request is that of the run's own unit.
    pub(super) is_own: bool,
    /// The work conflicts with this tip of the reference branch.
    pub(super) conflict: Option<Commit>,
    /// The policy names no CI checks, and the repository defines CI.
    pub(super) has_unnamed_ci: bool,
    pub(super) barred: Option<String>,
    pub(super) is_moved: bool,
    pub(super) is_stale_stack: bool,
}

/// Reads all that decides what happens to a run's pull request next.
pub(in crate::delivery) fn status(run: RunView, number: u64) -> Result<PullStatus> {
    let RunView { context, forge, job, progress } = run;
    let repository = &context.repository;
    let settings = &context.policy().forge;
    let head = progress.require_tips()?.head.clone();
    // The queue is read first, so that a merge between the two reads is not taken for a drop.
    let may_be_queued = queue::has_entered(&progress.delivery)
        || settings.merge_when_green && forge.rules()?.has_queue;
    let is_queued = may_be_queued && forge.is_queued(number)?;
    let pull = forge.require_pull(number)?;
    let base = forge.fetch_base()?;
    let is_own = job.subject.is_whole_pipeline();
    let has_conflict = is_current(&pull, &head)
        && pull.base == forge.base.as_str()
        && !commits::merged_tree(repository, &head, &base)?.1;
    let local = LocalFacts {
        settings,
        delivery: &progress.delivery,
        findings: &progress.findings,
        last_change: last_change(repository, &head, job.subject.unit.as_ref())?,
        is_own,
        has_unnamed_ci: settings.checks.is_none()
            && (forge.about.ci_file.is_some() || ci::is_defined(repository, &base)?),
        barred: why_barred(run, &pull, &base)?,
        // A pull request lags behind its branch for a moment after each push.
        is_moved: pull.head != head
            && forge.fetch(&job.subject.branch)?.is_some_and(|tip| tip != head),
        is_stale_stack: is_own && run.stack().base_for(Some(&pull))? != pull.base,
        conflict: has_conflict.then_some(base),
        head,
    };
    local.with_forge(forge, pull, is_queued)
}

impl LocalFacts<'_> {
    /// Adds what CI and people say on the forge.
    pub(super) fn with_forge(
        self,
        forge: &Forge,
        pull: Pull,
        is_queued: bool,
    ) -> Result<PullStatus> {
        let settings = self.settings;
        let merges = self.is_own && settings.merge_when_green;
        let is_current = is_current(&pull, &self.head);
        let demanded = &forge.rules()?.checks;
        let mut required = settings.checks.clone().unwrap_or_default();
        let is_ignored = |name: &String| {
            let is_in = |patterns: &[String]| patterns.iter().any(|pattern| covers(pattern, name));
            is_in(&settings.ignore_checks) && !is_in(demanded) && !required.contains(name)
        };
        let mut checks = if is_current { forge.checks(&pull)? } else { Vec::new() };
        checks.retain(|check| !is_ignored(&check.name));
        let failed_before = self.delivery.iter().filter_map(|fact| match fact {
            Delivery::CheckFailed { name } if !is_ignored(name) => Some(name.clone()),
            _ => None,
        });
        required.append(&mut failed_before.collect());

        let conversation = match is_current && self.is_own {
            true => Conversation::read(forge, settings, &pull)?,
            false => Conversation::empty(forge, settings, &pull),
        };
        let requests = conversation.requests(|id| self.is_known(id))?;
        let (rework, is_old_rework) = self.rework(&checks, requests);
        Ok(PullStatus {
            merges,
            barred: self.barred,
            is_moved: self.is_moved,
            is_stale_stack: self.is_stale_stack,
            is_old_rework,
            rework,
            required,
            expects_checks: self.has_unnamed_ci && !is_green(&checks),
            names_all_checks: settings.checks.is_some(),
            demanded: if pull.base == forge.base.as_str() { demanded.clone() } else { Vec::new() },
            lacks_approval: merges && is_current && forge.lacks_approval(pull.number)?,
            unresolved: conversation.unresolved().count(),
            unlisted_bots: conversation.unlisted_bots(),
            objectors: conversation.objectors(),
            queue: Queue::of(self.delivery, is_queued),
            // Holds are read last, so that a merge follows that read as closely as it can.
            holds: if merges && is_current { conversation.holds()? } else { Vec::new() },
            checks,
            head: self.head,
            pull,
        })
    }

    fn is_known(&self, id: &str) -> bool {
        self.findings.iter().any(|finding| finding.id == id)
    }

    /// Finds what the implementer must mend, and says whether it has been told of all that before.
    /// A conflict comes first, then failed CI checks, and then what reviewers ask for.
    fn rework(&self, checks: &[CiCheck], requests: Vec<ThreadRequest>) -> (Option<Rework>, bool) {
        let change = &self.last_change;
        let failed = checks.iter().filter(|check| check.state == CheckState::Failed);
        let named =
            |check: &CiCheck| (format!("check-{}-{change}", slug(&check.name)), check.clone());
        let failed: Vec<_> = failed.take(MAX_FAILED_CHECKS).map(named).collect();
        let rework = match self.conflict.clone() {
            Some(base) => Some(Rework::Conflict { id: format!("conflict-{change}"), base }),
            None => (!failed.is_empty()).then_some(Rework::Checks(failed)),
        };
        let is_old = |rework: &Rework| rework.ids().iter().all(|id| self.is_known(id));
        let rework = match rework {
            Some(rework) if !is_old(&rework) || requests.is_empty() => Some(rework),
            _ => (!requests.is_empty()).then_some(Rework::Threads(requests)),
        };
        let is_old = rework.as_ref().is_some_and(is_old);
        (rework, is_old)
    }
}

fn is_current(pull: &Pull, head: &Commit) -> bool {
    pull.state == PullState::Open && pull.head == *head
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
