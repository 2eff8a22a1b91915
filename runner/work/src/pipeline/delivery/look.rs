//! One look at a pull request, on the forge and in git.

use anyhow::Result;
use ringwall_base::git::Commit;

use super::sight::Sight;
use super::trouble::Trouble;
use super::{Case, ci, threads};
use crate::forge::{CheckState, CiCheck, PullState};
use crate::pipeline::history;
use crate::store::{Delivery, Phase};

/// When more fail, the cause is the same, and their logs would only fill a prompt.
const MAX_FAILED_CHECKS: usize = 5;

impl Case<'_> {
    pub(super) fn look(&self, number: u64) -> Result<Sight> {
        let (forge, settings) = (self.forge, &self.crew.policy().forge);
        let (repository, head) = (&self.crew.repository, self.tips()?.head.clone());
        let (pull, base) = (forge.require_pull(number)?, forge.fetch_base()?);
        let is_own = self.job.subject.is_whole_pipeline();
        let is_current = pull.state == PullState::Open && pull.head == head;
        let checks = if is_current { forge.checks(&pull)? } else { Vec::new() };
        let open = if is_current && is_own { threads::open(forge, number)? } else { Vec::new() };

        let mut failed: Vec<_> =
            checks.iter().filter(|it| it.state == CheckState::Failed).collect();
        failed.truncate(MAX_FAILED_CHECKS);
        let targets_base = pull.base == forge.base.as_str();
        let trouble =
            if is_current && targets_base && !history::merged_tree(repository, &head, &base)?.1 {
                Some(Trouble::Conflict {
                    id: format!("conflict-{}", self.last_change()?),
                    base: base.clone(),
                })
            } else if !failed.is_empty() {
                let change = self.last_change()?;
                let named = |check: &&CiCheck| {
                    (format!("check-{}-{change}", slug(&check.name)), (*check).clone())
                };
                Some(Trouble::Checks(failed.iter().map(named).collect()))
            } else {
                None
            };
        let is_known = |id: &String| self.progress.findings.iter().any(|finding| finding.id == *id);
        let is_old = |trouble: &Trouble| trouble.ids().iter().all(is_known);
        let mut requests = threads::from_writers(forge, &open)?;
        requests.retain(|request| !is_known(&request.id));
        let trouble = match trouble {
            Some(trouble) if !is_old(&trouble) || requests.is_empty() => Some(trouble),
            _ => (!requests.is_empty()).then_some(Trouble::Threads(requests)),
        };

        let mut required = settings.checks.clone().unwrap_or_default();
        required.extend(self.progress.delivery.iter().filter_map(|fact| match fact {
            Delivery::CheckFailed { name } => Some(name.clone()),
            _ => None,
        }));
        let barred = match self.unmerged_blockers()?.first() {
            Some(blocker) => Some(format!("it builds on {}, which is not merged", blocker.id)),
            None if self.job.stages.iter().all(|stage| stage.phase != Phase::Review) => {
                Some("`steps` under [pipeline] has no review".to_owned())
            }
            None if self.has_stray_base(&base)? => {
                Some("it is stacked on commits that were not merged with its blocker".to_owned())
            }
            None => {
                (!targets_base).then(|| format!("it is aimed at {}, not {}", pull.base, forge.base))
            }
        };
        let merges = is_own && settings.merge_when_green;
        Ok(Sight {
            merges,
            // A pull request lags behind its branch for a moment after each push.
            is_moved: pull.head != head
                && forge.fetch(&self.job.subject.branch)?.is_some_and(|tip| tip != head),
            is_stale_stack: is_own && self.base_for(Some(&pull))? != pull.base,
            barred,
            is_old_trouble: trouble.as_ref().is_some_and(is_old),
            trouble,
            required,
            expects_checks: settings.checks.is_none()
                && !is_green(&checks)
                && (forge.about.ci_file.is_some() || ci::is_defined(repository, &base)?),
            names_all_checks: settings.checks.is_some(),
            unresolved: open.iter().filter(|thread| threads::holds_merge(forge, thread)).count(),
            objectors: open.iter().filter_map(threads::objector).collect(),
            // These are read last, so that a merge follows them as closely as it can.
            holds: if merges && is_current { forge.holds(&pull)? } else { Vec::new() },
            checks,
            pull,
            head,
        })
    }

    /// A stacked unit is reviewed from its blocker's tip. What was later taken out of the blocker
    /// would come back with this unit, unreviewed.
    fn has_stray_base(&self, reference: &Commit) -> Result<bool> {
        let (repository, base) = (&self.crew.repository, &self.tips()?.base);
        if self.job.after.is_empty() || repository.contains(reference, base)? {
            return Ok(false);
        }
        let (tree, is_clean) = history::merged_tree(repository, base, reference)?;
        Ok(!is_clean || !history::changed(repository, reference, &tree)?.is_empty())
    }

    /// The last commit that changed more than the unit's own files.
    fn last_change(&self) -> Result<String> {
        let own = self.job.subject.unit.iter().map(|id| format!(":(exclude,literal){}", id.path()));
        let list = [
            "rev-list",
            "-1",
            "--abbrev-commit",
            "--abbrev=10",
            self.tips()?.head.as_str(),
            "--",
            ".",
        ];
        self.crew.repository.git(list).args(own).text()
    }
}

/// A commit's message can ask for every job to be skipped, and that is no pass.
fn is_green(checks: &[CiCheck]) -> bool {
    checks.iter().any(|check| check.state == CheckState::Passed)
}

fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect()
}
