//! This module finds what `ringwall watch` has to do in one poll. It keeps no list of its own: what
//! is done shows in the units, the event log and Ringwall's marks on the forge.

mod labels;
mod notices;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ringwall_base::error::Exit;
use ringwall_base::git::Commit;
use ringwall_work::pipeline::stages::whole_pipeline;
use ringwall_work::pipeline::{Job, Next, Progress, blockers, check_disks, in_order};
use ringwall_work::store::{QueuePlace, RunFilter, RunId, Stop, Store};
use ringwall_work::unit::{self, Unit, UnitStatus};

use self::notices::Notices;
use super::access::goes_to_forge;
use super::pull::status::{Action, names_other_people};
use super::pull::{RunView, own_number, queue, read};
use super::review::{head_key, request_key};
use super::{ForgeAccess, PendingReview, address};
use crate::forge::{Forge, Pull, REVIEW_COMMAND, Site, TokenUse};

/// A pull request that has been quiet this long has no new push, so a first start does not pay
/// for a review of each old one.
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// An attempt that came to nothing, such as a merge that the forge refused, is made again after
/// this time.
const RETRY: Duration = Duration::from_mins(15);

/// What `ringwall watch` remembers from one poll to the next, only so as to save calls and not to
/// repeat itself.
#[derive(Default)]
pub struct WatchQueue {
    /// The connection is kept from poll to poll, with the replies that it remembers, while its
    /// settings stay the same.
    forge: Option<(ringwall_policy::Forge, Forge)>,
    /// Why and when each run was last taken up.
    tried: BTreeMap<RunId, (String, Instant)>,
    /// The heads of pull requests that need no review.
    settled: BTreeSet<Commit>,
    pub notices: Notices,
}

impl WatchQueue {
    /// Returns the jobs and the reviews that are due. A fault in one of them is reported, and does
    /// not hold up the others. It blocks.
    pub fn due(
        &mut self,
        access: &ForgeAccess,
        store: &Store,
    ) -> Result<(Vec<Job>, Vec<PendingReview>)> {
        let context = &*access.context;
        self.notices.exit = None;
        let forge = self.connect(access)?;
        if let Some(forge) = &forge {
            let adopted = labels::adopt_labelled(access, forge, &mut self.notices);
            self.notices.unless_failed(adopted);
        }
        let mut jobs = Vec::new();
        for unit in unit::list(&context.repository)?.into_iter().map(|found| found.unit) {
            let job = unit.and_then(|unit| self.job_of(access, store, &unit));
            jobs.extend(self.notices.unless_failed(job).flatten());
        }
        let mut reviews = Vec::new();
        if let Some(forge) = &forge {
            for pull in self.notices.unless_failed(forge.open_pulls()).unwrap_or_default() {
                let review = self.review_of(access, store, forge, pull);
                reviews.extend(self.notices.unless_failed(review).flatten());
            }
        }
        Ok((in_order(jobs)?, reviews))
    }

    fn connect(&mut self, access: &ForgeAccess) -> Result<Option<Forge>> {
        let context = &*access.context;
        let settings = &context.policy().forge;
        if !settings.declared
            && self.forge.is_none()
            && let Err(error) = Site::of(&context.repository, settings)
        {
            self.notices.say(format!("warning: only units are watched: {error:#}"));
            return Ok(None);
        }
        if let Some((_, known)) = self.forge.take().filter(|(own, _)| own == settings) {
            let forge = known.refreshed()?;
            access.reuse(forge);
        }
        let forge = access.follow_forge()?;
        self.forge = Some((settings.clone(), forge.clone()));
        Ok(Some(forge.clone()))
    }

    /// Returns the job that a unit is due, if it is due one. Work that failed, or that a person
    /// stopped, waits for a person.
    fn job_of(&mut self, access: &ForgeAccess, store: &Store, unit: &Unit) -> Result<Option<Job>> {
        let context = &*access.context;
        let runs =
            store.runs(&RunFilter::on_branch(context.project.key(), unit.branch.as_str()))?;
        let run = runs.iter().find(|run| run.command == "work");
        let status = unit.record.status();
        if matches!(status, UnitStatus::Draft | UnitStatus::Cancelled)
            || run.is_some_and(|run| run.state.is_live())
        {
            return Ok(None);
        }
        let Some(run) = run else {
            let is_new =
                status == UnitStatus::Approved && !context.upstream.has_merged(&unit.id)?;
            if is_new && !unit.is_vouched(&context.repository)? {
                self.notices.say(format!(
                    "{0} is left alone: it was not approved here or on {1}. Read it and its \
                     branch, and run `ringwall unit approve {0}`.",
                    unit.id, context.upstream.default_branch
                ));
                return Ok(None);
            }
            return if is_new { Job::of_unit(context, store, unit, None, false) } else { Ok(None) };
        };
        let progress = Progress::load(store, run.id)?;
        // A runner that ended just after the merge has yet to validate it.
        if progress.is_pull_over() && !progress.was_cut_short()
            || progress.pull().is_none() && context.upstream.has_merged(&unit.id)?
        {
            return Ok(None);
        }
        // A run that fills a disk which had room is likely to do so every time.
        if progress
            .stops_for_disk()
            .is_some_and(|stops| stops > 1 || check_disks(&context.project).is_err())
        {
            return Ok(None);
        }
        let stages = whole_pipeline(context.policy());
        let after = blockers(context, unit)?;
        let job = Job { subject: progress.subject.clone(), stages, after, run: Some(run.id) };
        let has_steps = !matches!(progress.next(context.pipeline().rounds), Next::Stop(_));
        let why = match &progress.stop {
            None | Some(Stop::Interrupted) => Some("interrupted".to_owned()),
            Some(Stop::Cancelled | Stop::Paused) => None,
            Some(stop) if stop.exit() == Exit::SYSTEM => Some("failed".to_owned()),
            Some(Stop::Blocked { .. }) => {
                let done = |id: &unit::UnitId| {
                    unit::find(&context.repository, &id.to_string())
                        .is_ok_and(|unit| unit.record.status() == UnitStatus::Implemented)
                };
                job.after.iter().all(done).then(|| "unblocked".to_owned())
            }
            Some(Stop::Parked { .. }) if has_steps => {
                Some(format!("step {}", progress.steps.len()))
            }
            Some(stop) => news(access, &job, &progress, matches!(stop, Stop::Failed { .. }))?,
        };
        let Some(why) = why else { return Ok(None) };
        if self.tried.get(&run.id).is_some_and(|(last, at)| *last == why && at.elapsed() < RETRY) {
            return Ok(None);
        }
        self.tried.insert(run.id, (why, Instant::now()));
        Ok(Some(job))
    }

    /// Returns the review that a pull request is due, if it is due one.
    fn review_of(
        &mut self,
        access: &ForgeAccess,
        store: &Store,
        forge: &Forge,
        pull: Pull,
    ) -> Result<Option<PendingReview>> {
        let context = &*access.context;
        if Timestamp::now().duration_since(pull.updated) > RECENT {
            return Ok(None);
        }
        let mut request = None;
        let posted = forge.posted(pull.number)?;
        for comment in forge.comments(pull.number)?.iter().rev() {
            if comment.is_command(REVIEW_COMMAND)
                && forge.key_of(comment).is_none()
                && forge.is_writer(&comment.author)?
            {
                request = Some(comment.id).filter(|&id| !posted.contains(&request_key(id)));
                break;
            }
        }
        if request.is_none() {
            let own = address::run_of(context, store, &pull)?;
            let is_own = own.is_some_and(|run| {
                run.subject.is_whole_pipeline() || run.pushed() == Some(&pull.head)
            });
            let is_seen =
                self.settled.contains(&pull.head) || posted.contains(&head_key(&pull.head));
            // No forge says who pushed, and anyone may be able to push to a fork.
            if is_own
                || is_seen
                || pull.is_draft
                || pull.is_fork
                || !forge.is_writer(&pull.author)?
            {
                return Ok(None);
            }
        }
        let review = PendingReview::of_pull(access, store, pull, request)?;
        let is_settled =
            request.is_none() && (review.was_requested() || review.is_only_rebased(context)?);
        if is_settled || review.has_failed() {
            self.settled.insert(review.head().clone());
            return Ok(None);
        }
        forge.require(TokenUse::Post)?;
        Ok(Some(review))
    }
}

/// Says what has happened on the forge that the run should act on, if anything has.
fn news(
    access: &ForgeAccess,
    job: &Job,
    progress: &Progress,
    has_failed: bool,
) -> Result<Option<String>> {
    let context = &*access.context;
    if progress.pull().is_none()
        || progress.questions().next().is_some()
        || !goes_to_forge(context, job)?
    {
        return Ok(None);
    }
    let forge = access.forge()?;
    let Some(number) = own_number(forge, progress)? else { return Ok(None) };
    let status = read::status(RunView { context, forge, job, progress }, number)?;
    let was_dropped =
        queue::latest(&progress.delivery) == Some((&status.pull.head, QueuePlace::Dropped));
    // `status` shows the reason that the run parked with, which must say who holds the merge now.
    let is_outdated = |awaited: &str| match &progress.stop {
        Some(Stop::Parked { reason }) => names_other_people(reason, awaited),
        _ => false,
    };
    Ok(match status.next(Duration::MAX) {
        Action::Wait(awaited) if is_outdated(&awaited) => Some(awaited),
        Action::Wait(_) | Action::Park(_) | Action::Leave => None,
        Action::Fix(_) | Action::Retarget | Action::Merge if has_failed => None,
        // The queue's own CI failed on this commit, or a person took it out.
        Action::Merge if was_dropped => None,
        // A run that failed on the way has commits that the forge lacks.
        Action::Moved if progress.pushed() == Some(&status.pull.head) => None,
        next => Some(format!("{next:?} at {}", status.pull.head)),
    })
}
