//! What `ringwall watch` has to do now. It keeps no list of its own: what is done shows in the
//! units, the event log and Ringwall's marks on the forge.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ringwall_base::error::{self, Exit};
use ringwall_base::git::Commit;
use ringwall_base::ui;

use super::review::{head_key, request_key};
use super::sight::{Next, names_other_people};
use super::{Case, Reviewing, address};
use crate::forge::{Forge, Pull, Site, TokenUse};
use crate::pipeline::job::is_merged;
use crate::pipeline::progress::Next as Due;
use crate::pipeline::stages::whole_pipeline;
use crate::pipeline::{Crew, Job, Progress, in_order, order};
use crate::store::{Delivery, RunFilter, RunId, Stop, Store};
use crate::unit::{self, Unit, UnitStatus};

const TRIGGER: &str = "/ringwall review";

/// A pull request that has been quiet this long has no new push, so a first start does not pay
/// for a review of each old one.
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What came to nothing, such as a merge that the forge refused, is tried again after this.
const RETRY: Duration = Duration::from_mins(15);

#[derive(Default)]
pub struct Queue {
    /// Kept from round to round, with the replies that it remembers.
    forge: Option<(ringwall_policy::Forge, Forge)>,
    tried: BTreeMap<RunId, (String, Instant)>,
    /// Heads that need no review.
    settled: BTreeSet<Commit>,
    said: BTreeSet<String>,
    /// The gravest fault of the last round.
    pub exit: Option<Exit>,
}

impl Queue {
    /// One part's fault is reported, and does not hold up the others. It blocks.
    pub fn due(&mut self, crew: &Crew, store: &Store) -> Result<(Vec<Job>, Vec<Reviewing>)> {
        self.exit = None;
        let forge = self.connect(crew)?;
        if let Some(forge) = &forge {
            let adopted = self.adopt_labelled(crew, forge);
            self.unless_failed(adopted);
        }
        let mut jobs = Vec::new();
        for unit in unit::list(&crew.repository)?.into_iter().map(|found| found.unit) {
            let job = unit.and_then(|unit| self.job_of(crew, store, &unit));
            jobs.extend(self.unless_failed(job).flatten());
        }
        let mut reviews = Vec::new();
        if let Some(forge) = &forge {
            for pull in self.unless_failed(forge.open_pulls(None)).unwrap_or_default() {
                let review = self.review_of(crew, store, forge, pull);
                reviews.extend(self.unless_failed(review).flatten());
            }
        }
        Ok((in_order(jobs)?, reviews))
    }

    /// Reports a fault, once however often it comes.
    pub fn unless_failed<T>(&mut self, result: Result<T>) -> Option<T> {
        let failed = |error: &anyhow::Error| {
            self.exit = Some(error::exit_of(error));
            self.say(error::render(error));
        };
        result.inspect_err(failed).ok()
    }

    pub fn say(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            ui::note(text);
        }
    }

    fn connect(&mut self, crew: &Crew) -> Result<Option<Forge>> {
        let settings = &crew.policy().forge;
        if !settings.declared
            && self.forge.is_none()
            && let Err(error) = Site::of(&crew.repository, settings)
        {
            self.say(format!("warning: only units are watched: {error:#}"));
            return Ok(None);
        }
        if let Some((_, known)) = self.forge.take().filter(|(own, _)| own == settings) {
            let forge = known.refreshed()?;
            crew.forge.get_or_init(|| forge);
        }
        let forge = crew.follow_forge()?;
        self.forge = Some((settings.clone(), forge.clone()));
        Ok(Some(forge.clone()))
    }

    /// Work that failed, or that a person stopped, waits for a person.
    fn job_of(&mut self, crew: &Crew, store: &Store, unit: &Unit) -> Result<Option<Job>> {
        let (project, branch) = (Some(crew.project.key()), Some(unit.branch.as_str()));
        let runs = store.runs(&RunFilter { project, branch, ..RunFilter::default() })?;
        let (run, status) = (runs.iter().find(|run| run.command == "work"), unit.record.status());
        if matches!(status, UnitStatus::Draft | UnitStatus::Cancelled)
            || run.is_some_and(|run| run.state.is_live())
        {
            return Ok(None);
        }
        let Some(run) = run else {
            let is_new = status == UnitStatus::Approved && !is_merged(crew, &unit.id)?;
            if is_new && !unit.is_vouched(&crew.repository)? {
                self.say(format!(
                    "{0} is left alone: it was not approved here or on {1}. Read it and its \
                     branch, and run `ringwall unit approve {0}`.",
                    unit.id, crew.trunk
                ));
                return Ok(None);
            }
            return if is_new { Job::of_unit(crew, store, unit, None, false) } else { Ok(None) };
        };
        let progress = Progress::load(store, run.id)?;
        // A runner that ended just after the merge has yet to validate it.
        let was_cut_short = (progress.stop.as_ref())
            .is_none_or(|it| *it == Stop::Interrupted || it.exit() == Exit::SYSTEM);
        let is_over =
            |fact: &Delivery| matches!(fact, Delivery::Merged | Delivery::Closed) && !was_cut_short;
        if progress.delivery.iter().any(is_over)
            || progress.pull().is_none() && is_merged(crew, &unit.id)?
        {
            return Ok(None);
        }
        let (stages, after) = (whole_pipeline(crew.policy()), order::blockers(crew, unit)?);
        let job = Job { subject: progress.subject.clone(), stages, after, run: Some(run.id) };
        let has_steps = !matches!(progress.next(crew.pipeline().rounds), Due::Stop(_));
        let why = match &progress.stop {
            None | Some(Stop::Interrupted) => Some("interrupted".to_owned()),
            Some(Stop::Cancelled | Stop::Paused) => None,
            Some(stop) if stop.exit() == Exit::SYSTEM => Some("failed".to_owned()),
            Some(Stop::Blocked { .. }) => {
                let done = |id: &unit::UnitId| {
                    unit::find(&crew.repository, &id.to_string())
                        .is_ok_and(|it| it.record.status() == UnitStatus::Implemented)
                };
                job.after.iter().all(done).then(|| "unblocked".to_owned())
            }
            Some(Stop::Parked { .. }) if has_steps => {
                Some(format!("step {}", progress.steps.len()))
            }
            Some(stop) => news(crew, &job, &progress, matches!(stop, Stop::Failed { .. }))?,
        };
        let Some(why) = why else { return Ok(None) };
        if self.tried.get(&run.id).is_some_and(|(last, at)| *last == why && at.elapsed() < RETRY) {
            return Ok(None);
        }
        self.tried.insert(run.id, (why, Instant::now()));
        Ok(Some(job))
    }

    fn review_of(
        &mut self,
        crew: &Crew,
        store: &Store,
        forge: &Forge,
        pull: Pull,
    ) -> Result<Option<Reviewing>> {
        if Timestamp::now().duration_since(pull.updated) > RECENT {
            return Ok(None);
        }
        let (mut request, posted) = (None, forge.posted(pull.number)?);
        for comment in forge.comments(pull.number)?.iter().rev() {
            if comment.is_command(TRIGGER)
                && forge.key_of(comment).is_none()
                && forge.is_writer(&comment.author)?
            {
                request = Some(comment.id).filter(|&id| !posted.contains(&request_key(id)));
                break;
            }
        }
        if request.is_none() {
            let own = address::run_of(crew, store, &pull)?;
            let is_own = own.is_some_and(|it| {
                it.subject.is_whole_pipeline() || it.pushed() == Some(&pull.head)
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
        let review = Reviewing::of_pull(crew, store, pull, request)?;
        let is_settled =
            request.is_none() && (review.was_requested() || review.is_only_rebased(crew)?);
        if is_settled || review.has_failed() {
            self.settled.insert(review.head().clone());
            return Ok(None);
        }
        forge.require(TokenUse::Post)?;
        Ok(Some(review))
    }
}

/// What has happened on the forge that the run should act on.
fn news(crew: &Crew, job: &Job, progress: &Progress, has_failed: bool) -> Result<Option<String>> {
    let Some((number, _)) = progress.pull() else { return Ok(None) };
    if progress.questions().next().is_some() || !job.goes_to_forge(crew)? {
        return Ok(None);
    }
    let sight = Case { crew, forge: crew.forge()?, job, progress }.look(number)?;
    // `status` shows the reason that the run parked with, which must say who holds the merge now.
    let is_outdated = |awaited: &str| match &progress.stop {
        Some(Stop::Parked { reason }) => names_other_people(reason, awaited),
        _ => false,
    };
    Ok(match sight.next(Duration::MAX) {
        Next::Wait(awaited) if is_outdated(&awaited) => Some(awaited),
        Next::Wait(_) | Next::Hold(_) | Next::Leave => None,
        Next::Fix(_) | Next::Retarget | Next::Merge if has_failed => None,
        // A run that failed on the way has commits that the forge lacks.
        Next::Moved if progress.pushed() == Some(&sight.pull.head) => None,
        next => Some(format!("{next:?} at {}", sight.pull.head)),
    })
}
