//! After landing: the push, the pull request, its checks and reviews, and the merge.
//!
//! Nothing here remembers what it was doing. Each pass reads the run's events and the forge, and
//! does what is missing, so a runner can be killed at any point.

mod address;
mod ci;
mod intake;
mod labels;
mod look;
mod merge;
mod plan;
mod proposal;
mod push;
mod queue;
mod review;
mod review_page;
mod sight;
mod threads;
mod trouble;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use ringwall_base::error::Failure;
use ringwall_base::git::Commit;
use ringwall_policy::PathPattern;
use ringwall_sandbox::accept;
use tokio::time::{Instant, sleep};

pub use self::address::Address;
pub use self::intake::{Intake, choose_delivery};
pub(super) use self::merge::SCRATCH;
pub use self::queue::Queue;
pub use self::review::{Reviewed, Reviewing};
use self::sight::Next;
pub use self::threads::Request;
pub(super) use self::threads::SOURCE as THREADS;
use self::trouble::Trouble;
use super::run::Halt;
use super::{Crew, Job, Progress, Run, Tips};
use crate::api;
use crate::forge::{Forge, Pull, PullState, TokenUse};
use crate::store::{Cause, Delivery, Event, Move, Stop};

/// The key of a branch's git settings that says whether its work goes to a pull request.
const PULL_SETTING: &str = "ringwallPull";

/// Looks start close together, for quick checks, and slow to one a minute.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// One run's work, as the forge's side of it is judged. Its methods block.
#[derive(Clone, Copy)]
struct Case<'a> {
    crew: &'a Crew,
    forge: &'a Forge,
    job: &'a Job,
    progress: &'a Progress,
}

impl Run {
    /// Before any step: catches up with the forge, so that no model is paid for stale work.
    pub(super) async fn prepare_delivery(&self) -> Result<()> {
        if !self.job.goes_to_forge(self.crew())? {
            return Ok(());
        }
        if let Some(pull) =
            self.ask(|case| case.pull()).await?.filter(|it| it.state != PullState::Open)
        {
            bail!(Halt(self.ended(&pull).await?));
        }
        self.ask(|case| case.refresh_start()).await?;
        self.take_in().await
    }

    /// Once every stage has passed. `None` means that there is more work for the pipeline.
    /// `returns` counts how often the forge has sent the work back.
    pub(super) async fn deliver(&self, returns: &mut u32) -> Result<Option<Stop>> {
        if !self.job.goes_to_forge(self.crew())? {
            return Ok(Some(Stop::Done));
        }
        self.prepare_delivery().await?;
        if self.follow_branch()? || !self.push().await? {
            return Ok(None);
        }
        let Pull { number, url, .. } = self.ask(|case| case.propose()).await?;
        self.note(Delivery::Opened { number, url })?;
        self.ask(move |case| case.post_own_review(number).and(case.answer_threads(number))).await?;

        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        let (mut awaited, mut green_since) = (None, None);
        loop {
            let sight = self.ask(move |case| case.look(number)).await?;
            let mut next = sight.next(started.elapsed());
            green_since = (next == Next::Merge).then(|| green_since.unwrap_or_else(Instant::now));
            if green_since.is_some_and(|since| since.elapsed() < sight.settling()) {
                next = Next::Wait("checks that have yet to report".into());
            }
            if !matches!(next, Next::Wait(_)) && awaited.take().is_some() {
                self.record(Event::Working)?;
            }
            let reason = match next {
                Next::Ended => return self.ended(&sight.pull).await.map(Some),
                Next::Moved => return self.after_foreign_push().await,
                Next::Retarget => return Ok(None),
                Next::Fix(trouble) => return self.fix(trouble, returns).await,
                Next::Hold(reason) => return Ok(Some(Stop::Parked { reason })),
                Next::Merge => return self.merge_pull(sight.pull).await,
                Next::Leave => return Ok(Some(Stop::Done)),
                Next::Wait(reason) => reason,
            };
            let left = self.crew().forge_wait.saturating_sub(started.elapsed());
            if left.is_zero() && green_since.is_none() {
                if sight.merges {
                    let reason = sight.parked_for(&reason, self.progress().id);
                    return Ok(Some(Stop::Parked { reason }));
                }
                self.warn(format!("{} still waits for {reason}", sight.pull.url))?;
                return Ok(Some(Stop::Done));
            }
            if awaited.as_ref() != Some(&reason) {
                self.record(Event::Waiting { reason: reason.clone(), until: None })?;
                (awaited, pause) = (Some(reason), FIRST_PAUSE);
            }
            let rest = pause.min(left).max(FIRST_PAUSE);
            self.unless_halted(sleep(rest).map(Ok)).await?;
            pause = pause.mul_f32(1.5).min(LONGEST_PAUSE);
        }
    }

    /// The paths that change only with a person's yes.
    pub(super) fn protected(&self) -> Result<Vec<PathPattern>> {
        let own = self.crew().forge.get().and_then(|forge| forge.about.ci_file.as_deref());
        let ci = self.job.goes_to_forge(self.crew())?.then(|| ci::patterns(own));
        let ci = ci.into_iter().flatten();
        Ok(self.crew().pipeline().protected.iter().cloned().chain(ci).collect())
    }

    async fn fix(&self, trouble: Trouble, returns: &mut u32) -> Result<Option<Stop>> {
        let rounds = self.crew().pipeline().rounds;
        // People may ask for as much as they like. A check could fail for ever.
        *returns += u32::from(!matches!(trouble, Trouble::Threads(_)));
        if *returns > rounds {
            let reason = format!("no round is left of {rounds}: {trouble}");
            return Ok(Some(Stop::Failed { cause: Cause::Rounds, reason }));
        }
        match &trouble {
            Trouble::Checks(failed) => (failed.iter()).try_for_each(|(_, check)| {
                self.note(Delivery::CheckFailed { name: check.name.clone() })
            })?,
            // What the implementer merges in is not its change, to be reviewed or approved.
            Trouble::Conflict { base, .. } => {
                self.moved(Tips { base: base.clone(), head: self.tips()?.head }, Move::Rebase)?;
            }
            Trouble::Threads(_) => {}
        }
        let source = trouble.source();
        self.send_back(source, self.ask(move |case| Ok(trouble.findings(case.forge))).await?)?;
        Ok(None)
    }

    async fn ask<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Case) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.unless_halted(self.insist(calls)).await
    }

    /// Makes the calls, whatever signal or cancel comes.
    async fn insist<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Case) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (bench, job, progress) = (self.bench.clone(), self.job.clone(), self.progress());
        let calls = move || {
            let crew = &bench.crew;
            calls(Case { crew, forge: crew.forge()?, job: &job, progress: &progress })
        };
        api::blocking(calls).await
    }

    fn note(&self, fact: Delivery) -> Result<()> {
        let progress = self.progress();
        let is_known = match &fact {
            Delivery::Pushed { commit } => progress.pushed() == Some(commit),
            _ => progress.delivery.contains(&fact),
        };
        if is_known { Ok(()) } else { self.record(Event::Delivery { fact }) }
    }
}

impl Case<'_> {
    fn tips(&self) -> Result<&Tips> {
        self.progress.tips.as_ref().context("the run has not started")
    }

    fn pull(&self) -> Result<Option<Pull>> {
        self.progress.pull().map(|(number, _)| self.forge.require_pull(number)).transpose()
    }
}

impl Job {
    /// Only a unit's own run opens and merges a pull request. Of its variants, a person picks one.
    fn goes_to_forge(&self, crew: &Crew) -> Result<bool> {
        let subject = &self.subject;
        if !subject.is_whole_pipeline() || subject.variant.is_some() {
            return Ok(subject.command == address::COMMAND);
        }
        let chosen =
            crew.repository.setting(&format!("branch.{}.{PULL_SETTING}", subject.branch))?;
        Ok(chosen.map_or(crew.policy().forge.declared, |chosen| chosen == "true"))
    }
}

impl Crew {
    /// The project's forge. The first call connects, and blocks.
    pub fn forge(&self) -> Result<&Forge> {
        if let Some(forge) = self.forge.get() {
            return Ok(forge);
        }
        // A dry run goes by the checkout's policy, which anyone may have written.
        let place = |it: &ringwall_policy::Forge| (it.url.clone(), it.kind, it.remote.clone());
        let accepted = accept::accepted(&self.project)?.map(|it| place(&it.policy().forge));
        if accepted.unwrap_or_default() != place(&self.policy().forge) {
            let message = "the token goes only to a forge that the accepted policy names";
            bail!(Failure::decide(message).hint("read [forge], and run `ringwall policy apply`"));
        }
        let forge = Forge::connect(&self.repository, &self.policy().forge)?;
        Ok(self.forge.get_or_init(|| forge))
    }

    /// Fetches the forge's reference branch, which from now on stands for the default branch.
    fn follow_forge(&self) -> Result<&Forge> {
        let forge = self.forge()?;
        forge.fetch_base()?;
        self.reference.get_or_init(|| forge.tracking(&forge.base));
        Ok(forge)
    }

    /// Fails now if the token could not take work as far as the policy wants.
    fn require_delivery(&self) -> Result<()> {
        let merges = self.policy().forge.merge_when_green;
        self.follow_forge()?.require(if merges { TokenUse::Merge } else { TokenUse::Push })
    }

    /// Fails now if one of these jobs could not be pushed when it is done.
    pub(super) fn check_forge(&self, jobs: &[Job]) -> Result<()> {
        for job in jobs {
            if job.goes_to_forge(self)? {
                return self.require_delivery();
            }
        }
        Ok(())
    }
}

impl Progress {
    /// The number and the address of its pull request.
    pub fn pull(&self) -> Option<(u64, &str)> {
        self.delivery.iter().rev().find_map(|fact| match fact {
            Delivery::Opened { number, url } => Some((*number, url.as_str())),
            _ => None,
        })
    }

    fn pushed(&self) -> Option<&Commit> {
        self.delivery.iter().rev().find_map(|fact| match fact {
            Delivery::Pushed { commit } => Some(commit),
            _ => None,
        })
    }
}

pub(super) fn describe(fact: &Delivery) -> Option<String> {
    Some(match fact {
        Delivery::Pushed { commit } => format!("the forge has {}", commit.short()),
        Delivery::Opened { url, .. } => format!("pull request: {url}"),
        Delivery::Merged => "the pull request is merged".to_owned(),
        Delivery::CheckFailed { .. } | Delivery::Requested { .. } => return None,
        Delivery::Closed | Delivery::Unknown => return None,
    })
}
