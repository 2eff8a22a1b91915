//! The loop: ask what comes next, do it, write down what happened.

use std::cmp::Ordering;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::{FutureExt, join_all};
use jiff::Timestamp;
use ringwall_base::error::{self, Exit, Failure};
use ringwall_base::git::{Branch, shell_word};
use ringwall_base::ui;
use ringwall_sandbox::Engine;
use ringwall_sandbox::check_room;
use tokio::time::{Instant, sleep};

use super::progress::Next;
use super::stages::{IMPLEMENT, has_agent};
use super::{Bench, Crew, Job, Progress, notes, notify};
use crate::api;
use crate::harness::Activity;
use crate::store::{
    Cause, Event, Finding, Phase, RunFilter, RunId, RunLock, Stage, Standing, StepStart, Stop,
};
use crate::workspace::{Checkout, Workspace};

/// How soon a signal or a request to cancel is noticed.
pub(super) const POLL: Duration = Duration::from_millis(200);

/// A run that this process has, with the sole right to its branch.
pub struct Run {
    pub(super) bench: Arc<Bench>,
    pub(super) job: Job,
    progress: Mutex<Progress>,
    /// How many events of activity it has had.
    activity: AtomicU64,
    /// Dropped first, so that whoever sees the run let go finds its branch free too.
    _branch: Workspace,
    hold: RunLock,
}

/// Ends the run at once. A step that was under way is resumed when the run is.
#[derive(Debug, thiserror::Error)]
#[error("the run stopped")]
pub(super) struct Halt(pub(super) Stop);

impl Run {
    /// Takes the job's run, or makes one.
    pub fn queue(bench: &Arc<Bench>, job: Job) -> Result<Run> {
        let (store, project) = (&bench.store, &bench.crew.project);
        let name = &job.subject.branch;
        let resumed = job.run.map(|run| store.lock_run(run)?.with_context(|| worked_on(name, run)));
        let resumed = resumed.transpose()?;
        let Some(branch) = Checkout::named(project, name.as_str()).take()? else {
            let filter = RunFilter {
                project: Some(project.key()),
                branch: Some(name.as_str()),
                ..RunFilter::default()
            };
            let mut others = store.runs(&filter)?.into_iter().filter(|run| Some(run.id) != job.run);
            bail!(match others.find(|run| run.state.is_live()) {
                Some(run) => worked_on(name, run.id),
                None => Failure::no(format!("{name} is in use by another run")).hint(format!(
                    "wait for it, or end it with `ringwall stop {}`",
                    shell_word(name.as_str())
                )),
            });
        };
        if branch.origin()?.is_some() {
            let message =
                format!("a clone of {name} from `ringwall run` has work that has not landed");
            bail!(Failure::decide(message).hint(format!(
                "finish it with `ringwall run --branch {0}`, or give it up with \
                 `ringwall clean {0} --force`",
                shell_word(name.as_str())
            )));
        }
        let hold = resumed.map_or_else(|| store.create(project, &job.subject), Ok)?;
        let progress = Mutex::new(Progress::load(store, hold.run())?);
        let activity = store.activity_count(hold.run())?.into();
        Ok(Run { bench: bench.clone(), job, progress, activity, hold, _branch: branch })
    }

    /// Works until every stage has passed, or something stops it.
    pub async fn drive(&self) -> Result<Stop> {
        self.record(Event::TakenUp { stages: self.job.stages.clone() })?;
        let stop = self.take_steps().await.unwrap_or_else(|error| self.stop_for(error));
        self.record(Event::Stopped { stop: stop.clone() })?;
        if stop == Stop::Done {
            self.discard_clones().await?;
        }
        let progress = self.progress();
        notes::write_receipt(&self.bench, &progress)?;
        if let Err(error) = notify::announce(&self.bench, &progress).await {
            self.warn(format!("the notify hook failed: {error:#}"))?;
        }
        Ok(stop)
    }

    /// Gives the implementer findings from `source`, which is outside the pipeline. The next
    /// [`Run::drive`] has fresh rounds, and leaves each of them closed or declined.
    pub fn send_back(&self, source: &str, findings: Vec<Finding>) -> Result<()> {
        let open = |finding| Finding {
            source: source.to_owned(),
            owner: IMPLEMENT.to_owned(),
            standing: Standing::Open,
            ..finding
        };
        self.record(Event::SentBack { findings: findings.into_iter().map(open).collect() })
    }

    /// Waits, which uses no retries and none of the run's time. A signal or a cancel ends it with
    /// an error.
    pub async fn wait(&self, reason: &str, time: Duration) -> Result<()> {
        let until = Timestamp::now().checked_add(time).ok();
        self.record(Event::Waiting { reason: reason.to_owned(), until })?;
        self.unless_halted(sleep(time).map(Ok)).await?;
        self.record(Event::Working)
    }

    /// Appends what is kept of an event, and catches up with any that other processes appended.
    pub fn record(&self, event: Event) -> Result<()> {
        let history = &self.crew().history;
        if matches!(event, Event::Activity { .. }) {
            self.bench.board.show(&self.state(), &event);
        }
        let Some(mut event) = event.to_store(history.detail) else { return Ok(()) };
        if matches!(&event, Event::Warned { text } if self.state().warnings.contains(text)) {
            return Ok(());
        }
        if let Event::Activity { activity, .. } = &mut event {
            match (self.activity.fetch_add(1, Relaxed) + 1).cmp(&history.max_events) {
                Ordering::Less => {}
                Ordering::Equal => {
                    let text = "[ringwall: the run reached `max_events`; no more activity is kept]";
                    *activity = Activity::Stderr { text: text.into() };
                }
                Ordering::Greater => return Ok(()),
            }
            return self.bench.store.append(self.hold.run(), event).map(drop);
        }
        let entry = self.bench.store.append(self.hold.run(), event)?;
        self.bench.board.show(&*self.refreshed()?, &entry.event);
        Ok(())
    }

    /// A run has each warning once.
    pub fn warn(&self, text: String) -> Result<()> {
        self.record(Event::Warned { text })
    }

    pub fn progress(&self) -> Progress {
        self.state().clone()
    }

    /// A log that cannot be read is left for [`Run::drive`] to report.
    pub(super) fn is_cancelled(&self) -> bool {
        self.refreshed().is_ok_and(|progress| progress.cancel_requested)
    }

    pub(super) fn crew(&self) -> &Crew {
        &self.bench.crew
    }

    /// Does `work`, unless a signal, a cancel or the batch's deadline comes first.
    pub(super) async fn unless_halted<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let halted = async {
            loop {
                self.check_halt()?;
                sleep(POLL).await;
            }
        };
        tokio::select! {
            biased;
            halt = halted => halt,
            done = work => done,
        }
    }

    fn check_halt(&self) -> Result<()> {
        let stop = if self.bench.signal().is_some() {
            Stop::Interrupted
        } else if self.refreshed()?.cancel_requested {
            Stop::Cancelled
        } else if let Some(reason) = self.bench.broken.get() {
            Stop::Blocked { reason: reason.clone() }
        } else if self.bench.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Stop::Failed { cause: Cause::Time, reason: "the batch reached its `batch_time`".into() }
        } else {
            return Ok(());
        };
        bail!(Halt(stop))
    }

    async fn take_steps(&self) -> Result<Stop> {
        self.check_halt()?;
        for warning in self.crew().check(&self.job.stages)? {
            self.warn(warning)?;
        }
        self.prepare_delivery().await?;
        self.follow_branch()?;
        self.release_replaced().await?;
        let (mut is_first, mut returns) = (true, 0);
        loop {
            self.check_halt()?;
            let next = self.state().next(self.crew().pipeline().rounds);
            let steps = match next {
                Next::Stop(Stop::Done) => match self.deliver(&mut returns).await? {
                    Some(stop) => return Ok(stop),
                    None => continue,
                },
                Next::Stop(stop) => return Ok(stop),
                Next::Resume(steps) => steps,
                // What a person committed meanwhile must pass the gates and the reviews too.
                Next::Start(stages)
                    if stages[0].phase == Phase::Land && self.follow_branch()? =>
                {
                    continue;
                }
                Next::Start(stages)
                    if self.bench.stepwise && !is_first && !self.may_go_on(&stages[0]).await? =>
                {
                    return Ok(Stop::Paused);
                }
                Next::Start(stages) => {
                    stages.into_iter().map(|stage| self.start(stage)).collect::<Result<_>>()?
                }
            };
            is_first = false;
            // Each runs to its end, so that none is dropped with its sandbox up.
            let taken = join_all(steps.iter().map(|step| self.take(step))).await;
            notes::write_progress(self.crew(), &self.progress())?;
            taken.into_iter().collect::<Result<()>>()?;
        }
    }

    fn start(&self, stage: Stage) -> Result<StepStart> {
        let agent = has_agent(&stage)
            .then(|| self.crew().player(&stage.role))
            .transpose()?
            .map(|it| it.agent);
        let progress = self.progress();
        let start = StepStart {
            step: progress.steps.len() as u32 + 1,
            round: progress.round,
            commit: self.tips()?.head,
            model: agent.as_ref().and_then(|agent| agent.model.clone()),
            harness: agent.map(|agent| agent.name),
            stage,
        };
        self.record(Event::StepStarted(start.clone()))?;
        Ok(start)
    }

    async fn may_go_on(&self, stage: &Stage) -> Result<bool> {
        let question = format!("Go on with {}?", stage.name);
        let asked = tokio::task::spawn_blocking(move || ui::confirm(question));
        Ok(self.unless_halted(async { asked.await? }).await? == Some(true))
    }

    /// Fails if the disk of the clones, or that of the checkout, is full.
    pub(super) fn check_disks(&self) -> Result<(), Failure> {
        let project = &self.crew().project;
        check_room(project.state().path()).and(check_room(project.root()))
    }

    fn stop_for(&self, error: anyhow::Error) -> Stop {
        let error = match error.downcast() {
            Ok(Halt(stop)) => return stop,
            Err(error) => error,
        };
        // Git and the engine tell of a full disk only in words.
        let error = match (cause_of(&error, self.bench.launcher.engine()), self.check_disks()) {
            (Cause::System | Cause::Engine | Cause::Proof | Cause::Disk, Err(full)) => {
                if error.to_string() == full.to_string() { error } else { error.context(full) }
            }
            _ => error,
        };
        let reason = error::render(&error).trim_start_matches("error: ").to_owned();
        match error::exit_of(&error) {
            Exit::DECIDE => Stop::Parked { reason },
            _ => Stop::Failed { cause: cause_of(&error, self.bench.launcher.engine()), reason },
        }
    }

    fn refreshed(&self) -> Result<MutexGuard<'_, Progress>> {
        let mut progress = self.state();
        let entries = self.bench.store.facts(progress.id, progress.seq)?;
        entries.into_iter().for_each(|entry| progress.apply(entry));
        Ok(progress)
    }

    fn state(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The clients of the engine and of forges each have a type of error, which is as good as a cause.
fn cause_of(error: &anyhow::Error, engine: &dyn Engine) -> Cause {
    match error::cause_of(error) {
        Cause::System if engine.fault_of(error).is_some() => Cause::Engine,
        Cause::System if error.is::<api::RequestError>() => Cause::Forge,
        cause => cause,
    }
}

fn worked_on(branch: &Branch, run: RunId) -> Failure {
    Failure::no(format!("{branch} is being worked on already, as {run}")).hint(format!(
        "follow it with `ringwall logs --follow {run}`, or end it with `ringwall stop {run}`"
    ))
}

impl Stop {
    /// `watch` takes up again what exits with [`Exit::SYSTEM`], so no cause that an agent's code
    /// could bring about on each try has that code. No step starts while a disk is full.
    pub fn exit(&self) -> Exit {
        match self {
            Stop::Done => Exit::SUCCESS,
            Stop::Parked { .. } | Stop::Blocked { .. } | Stop::Paused => Exit::DECIDE,
            Stop::Failed {
                cause: Cause::System | Cause::Engine | Cause::Image | Cause::Forge | Cause::Disk,
                ..
            } => Exit::SYSTEM,
            Stop::Failed { .. } | Stop::Interrupted | Stop::Cancelled => Exit::NO,
        }
    }
}
