//! This module keeps a run's work in step with its branch, which a person may move at any time.
//!
//! The work itself stays off the branch until it lands, under `refs/ringwall/runs/`.

use anyhow::{Result, bail};
use ringwall_base::git::Commit;

use super::{Halt, RunLog};
use crate::on_branch::guarded_paths;
use crate::pipeline::stages::LAND;
use crate::pipeline::{Job, ProjectContext, Tips, commits};
use crate::store::{Event, Move, PINS, RunId, StepVerdict, Stop};
use crate::unit::{self, UnitLocation, UnitStatus};
use crate::workspace::{self, Landing, PriorCommits};

/// Returns the git reference that holds a run's work.
pub(in crate::pipeline) fn pin_name(run: RunId) -> String {
    format!("{PINS}{run}")
}

/// A run's commits, and the branch that they are to land on.
#[derive(Clone, Copy)]
pub struct RunBranch<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) job: &'a Job,
    pub(super) log: &'a RunLog,
}

impl RunBranch<'_> {
    /// Takes in what is new on the branch, and says whether the work moved.
    pub fn follow(self) -> Result<bool> {
        let repository = &self.context.repository;
        let progress = self.log.progress();
        let Some(old) = &progress.tips else {
            let tips = self.first_tips()?;
            self.record_followed(&self.job.cut(self.context)?)?;
            return self.move_to(tips, Move::Commits).map(|()| true);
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
        let tip = self.job.cut(self.context)?;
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
            self.follow_to(old, head)?;
        }
        self.record_followed(&tip).map(|()| has_moved)
    }

    /// Parks the work and stops the run, because a person has rewritten or deleted the branch under
    /// it. It does neither if they have since taken the work onto the branch, which is at `tip`.
    fn hand_over(self, tip: Option<&Commit>) -> Result<()> {
        let repository = &self.context.repository;
        let progress = self.log.progress();
        let head = self.log.tips()?.head;
        let still_waits = workspace::parked(repository)?.iter().any(|parked| parked.tip == head);
        let has_changed_since =
            progress.handed_over.zip(tip).is_some_and(|(then, now)| then != *now);
        if has_changed_since && !still_waits {
            return Ok(());
        }
        let Landing::Parked(parked) = self.offer()? else { return Ok(()) };
        tip.iter().try_for_each(|&tip| self.log.record(Event::HandedOver { tip: tip.clone() }))?;
        let reason =
            format!("{parked}\n  Then `ringwall work {}` goes on from there.", progress.id);
        bail!(Halt(Stop::Parked { reason }))
    }

    fn record_followed(self, tip: &Commit) -> Result<()> {
        if self.log.progress().followed.as_ref() == Some(tip) {
            return Ok(());
        }
        self.log.record(Event::Followed { tip: tip.clone() })
    }

    /// Moves the work to `head`, and works out what kind of move that is.
    fn follow_to(self, old: &Tips, head: Commit) -> Result<()> {
        let repository = &self.context.repository;
        let fork = self.context.upstream.base_of(&head)?;
        let keeps_base =
            repository.contains(&old.base, &fork)? && repository.contains(&head, &old.base)?;
        let new = Tips { base: if keeps_base { old.base.clone() } else { fork }, head };
        let why = commits::classify(repository, old, &new, self.job.subject.unit.as_ref())?;
        self.move_to(new, why)
    }

    /// Records that the work is at other commits. `why` decides which stages must run again.
    pub fn move_to(self, Tips { head, base }: Tips, why: Move) -> Result<()> {
        self.pin(&head)?;
        self.log.record(Event::Moved { head, base, why })
    }

    /// Keeps git from pruning the work, and gives a person a name to look at it by.
    pub(in crate::pipeline) fn pin(self, head: &Commit) -> Result<()> {
        let name = pin_name(self.log.id());
        self.context.repository.git(["update-ref", &name, head.as_str()]).run()
    }

    /// Lands the work as it is, or parks it for a person.
    pub(super) fn offer(self) -> Result<Landing> {
        let guarded = guarded_paths(&self.context.project, self.context.policy());
        let given = PriorCommits { base: self.log.progress().followed, ..PriorCommits::default() };
        let head = self.log.tips()?.head;
        let branch = &self.job.subject.branch;
        workspace::land_after(&self.context.repository, branch, &given, &head, &guarded)
    }

    /// Returns the commits that the work starts from: the unit's branch, merged with the units that
    /// it builds on.
    fn first_tips(self) -> Result<Tips> {
        let context = self.context;
        let mut needed = Vec::new();
        for id in &self.job.after {
            let blocker = unit::find(&context.repository, &id.to_string())?;
            needed.push(match (blocker.record.status(), blocker.place) {
                _ if context.upstream.has_merged(id)? => (context.upstream.tip()?, id),
                (UnitStatus::Implemented, UnitLocation::Branch(_, tip)) => (tip, id),
                (UnitStatus::Implemented, UnitLocation::Checkout) => {
                    (context.repository.head()?, id)
                }
                _ => bail!(Halt(Stop::Blocked {
                    reason: format!("it builds on {id}, which is not done")
                })),
            });
        }
        let tip = self.job.cut(context)?;
        let mut base = self.context.upstream.base_of(&tip)?;
        for (commit, id) in needed {
            base = self.merge(&base, &commit, &id.to_string())?;
        }
        Ok(Tips { head: self.merge(&tip, &base, "the units that this one builds on")?, base })
    }

    /// Merges two commits, or parks the run if they conflict.
    fn merge(self, ours: &Commit, theirs: &Commit, what: &str) -> Result<Commit> {
        let merged =
            commits::merge(&self.context.repository, ours, theirs, &format!("Merge {what}"))?;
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
