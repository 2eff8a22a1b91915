//! Keeps a run's work in step with its branch, which a person may move at any time.
//!
//! The work itself stays off the branch until it lands, under `refs/ringwall/runs/`.

use anyhow::{Context, Result, bail};
use ringwall_base::git::Commit;

use super::job::is_merged;
use super::run::Halt;
use super::stages::LAND;
use super::{Run, Tips, history};
use crate::store::{Event, Move, PINS, RunId, StepVerdict, Stop};
use crate::unit::{self, UnitLocation, UnitStatus};
use crate::workspace::{self, Landing};

pub(super) fn pin_name(run: RunId) -> String {
    format!("{PINS}{run}")
}

impl Run {
    pub(super) fn tips(&self) -> Result<Tips> {
        self.progress().tips.context("the run has not started")
    }

    /// Takes in what is new on the branch, and says whether anything was.
    pub(super) fn follow_branch(&self) -> Result<bool> {
        let (repository, progress) = (&self.crew().repository, self.progress());
        let Some(old) = &progress.tips else {
            let tips = self.first_tips()?;
            self.followed(&self.job.cut(self.crew())?)?;
            return self.moved(tips, Move::Commits).map(|()| true);
        };
        // Git may have pruned a commit that a person dropped after the work had landed.
        let had =
            progress.followed.as_ref().map(|had| repository.resolve(had.as_str())).transpose()?;
        let has_own_commits = progress.has_unlanded
            && !had
                .iter()
                .flatten()
                .try_fold(false, |_, had| repository.contains(had, &old.head))?;
        if has_own_commits && repository.tip(&progress.subject.branch)?.is_none() {
            self.hand_over(None)?;
        }
        let tip = self.job.cut(self.crew())?;
        let is_rewritten = match &had {
            None => false,
            Some(None) => true,
            Some(Some(had)) => !repository.contains(&tip, had)?,
        };
        // Work that has landed lives on the branch, however that was rewritten since.
        let has_landed =
            progress.ended(LAND).any(|(_, report)| report.verdict == StepVerdict::Passed);
        let head = match (has_own_commits, is_rewritten) {
            (true, false) => self.merge(&old.head, &tip, progress.subject.branch.as_str())?,
            // A merge would bring back what the person dropped.
            (true, true) => self.hand_over(Some(&tip)).map(|()| tip.clone())?,
            (false, _) if has_landed => tip.clone(),
            (false, false) if repository.contains(&old.head, &tip)? => old.head.clone(),
            (false, _) => self.first_tips()?.head,
        };
        let has_moved = head != old.head;
        if has_moved {
            self.move_to(old, head)?;
        }
        self.followed(&tip).map(|()| has_moved)
    }

    /// Parks the work for a person, who has rewritten or deleted the branch under it, and stops the
    /// run. It does neither once they have taken the work onto the branch, which is now at `tip`.
    fn hand_over(&self, tip: Option<&Commit>) -> Result<()> {
        let (repository, progress, head) =
            (&self.crew().repository, self.progress(), self.tips()?.head);
        let still_waits = workspace::parked(repository)?.iter().any(|parked| parked.tip == head);
        let has_changed_since =
            progress.handed_over.zip(tip).is_some_and(|(then, now)| then != *now);
        if has_changed_since && !still_waits {
            return Ok(());
        }
        let Landing::Parked(parked) = self.offer()? else { return Ok(()) };
        tip.iter().try_for_each(|&tip| self.record(Event::HandedOver { tip: tip.clone() }))?;
        let reason =
            format!("{parked}\n  Then `ringwall work {}` goes on from there.", progress.id);
        bail!(Halt(Stop::Parked { reason }))
    }

    fn followed(&self, tip: &Commit) -> Result<()> {
        if self.progress().followed.as_ref() == Some(tip) {
            return Ok(());
        }
        self.record(Event::Followed { tip: tip.clone() })
    }

    fn move_to(&self, old: &Tips, head: Commit) -> Result<()> {
        let repository = &self.crew().repository;
        let fork = self.fork(&head)?;
        let keeps_base =
            repository.contains(&old.base, &fork)? && repository.contains(&head, &old.base)?;
        let new = Tips { base: if keeps_base { old.base.clone() } else { fork }, head };
        let why = history::classify(repository, old, &new, self.job.subject.unit.as_ref())?;
        self.moved(new, why)
    }

    pub(super) fn moved(&self, Tips { head, base }: Tips, why: Move) -> Result<()> {
        self.pin(&head)?;
        self.record(Event::Moved { head, base, why })
    }

    /// Keeps the work from git's pruning, and lets a person look at it.
    pub(super) fn pin(&self, head: &Commit) -> Result<()> {
        let name = pin_name(self.progress().id);
        self.crew().repository.git(["update-ref", &name, head.as_str()]).run()
    }

    /// What the work is meant to be merged into.
    pub(super) fn upstream(&self) -> Result<Commit> {
        self.crew().trunk_tip()
    }

    fn fork(&self, head: &Commit) -> Result<Commit> {
        self.crew().fork(head, &self.upstream()?)
    }

    /// The unit's branch, on top of the units that it builds on.
    fn first_tips(&self) -> Result<Tips> {
        let crew = self.crew();
        let mut needed = Vec::new();
        for id in &self.job.after {
            let blocker = unit::find(&crew.repository, &id.to_string())?;
            needed.push(match (blocker.record.status(), blocker.place) {
                _ if is_merged(crew, id)? => (crew.trunk_tip()?, id),
                (UnitStatus::Implemented, UnitLocation::Branch(_, tip)) => (tip, id),
                (UnitStatus::Implemented, UnitLocation::Checkout) => (crew.repository.head()?, id),
                _ => bail!(Halt(Stop::Blocked {
                    reason: format!("it builds on {id}, which is not done")
                })),
            });
        }
        let tip = self.job.cut(crew)?;
        let mut base = self.fork(&tip)?;
        for (commit, id) in needed {
            base = self.merge(&base, &commit, &id.to_string())?;
        }
        Ok(Tips { head: self.merge(&tip, &base, "the units that this one builds on")?, base })
    }

    fn merge(&self, ours: &Commit, theirs: &Commit, what: &str) -> Result<Commit> {
        let merged =
            history::merge(&self.crew().repository, ours, theirs, &format!("Merge {what}"))?;
        let subject = &self.job.subject;
        let unit = subject
            .unit
            .as_ref()
            .filter(|_| subject.is_whole_pipeline() && subject.variant.is_none());
        let restart =
            unit.map(|id| format!(", or start again with `ringwall work {id} --restart`"));
        let reason = format!(
            "{} conflicts with {} of {what}; merge them on {}{}",
            ours.short(),
            theirs.short(),
            subject.branch,
            restart.unwrap_or_default(),
        );
        merged.ok_or_else(|| Halt(Stop::Parked { reason }).into())
    }
}
