//! A run's part of the event log, and the progress that follows from it.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use ringwall_policy::History;

use crate::harness::Activity;
use crate::pipeline::batch::ProgressDisplay;
use crate::pipeline::stages::IMPLEMENT;
use crate::pipeline::{Batch, Progress, Tips};
use crate::store::{Delivery, Event, Finding, RunId, RunLock, Standing, Store};

/// Appends a run's events, shows them to the user, and keeps the run's [`Progress`] up to date.
///
/// Steps that run side by side share one log, so it holds no lock while it calls SQLite.
pub struct RunLog {
    writer: Store,
    reader: Store,
    history: History,
    display: Arc<ProgressDisplay>,
    progress: Mutex<Progress>,
    /// The warnings that the run has had, or that one of its steps is about to append.
    warnings: Mutex<BTreeSet<String>>,
    /// How many events of activity the run has had.
    activities: AtomicU64,
    hold: RunLock,
}

impl RunLog {
    pub(super) fn open(batch: &Batch, hold: RunLock) -> Result<RunLog> {
        let progress = Progress::load(&batch.reader, hold.run())?;
        Ok(RunLog {
            writer: batch.store.clone(),
            reader: batch.reader.clone(),
            history: batch.context.history,
            display: batch.display.clone(),
            warnings: Mutex::new(progress.warnings.iter().cloned().collect()),
            progress: Mutex::new(progress),
            activities: batch.reader.activity_count(hold.run())?.into(),
            hold,
        })
    }

    pub fn id(&self) -> RunId {
        self.hold.run()
    }

    pub fn progress(&self) -> Progress {
        self.lock().clone()
    }

    /// Returns the commits that the work is at. It fails if the run has not started.
    pub fn tips(&self) -> Result<Tips> {
        self.lock().require_tips().cloned()
    }

    /// Appends as much of an event as the history keeps, and catches up with the events that other
    /// processes have appended.
    pub fn record(&self, event: Event) -> Result<()> {
        if matches!(event, Event::Activity { .. }) {
            self.display.show(&self.lock(), &event);
        }
        let Some(mut event) = event.to_store(self.history.detail) else { return Ok(()) };
        if matches!(&event, Event::Warned { text } if !self.is_new_warning(text)) {
            return Ok(());
        }
        if let Event::Activity { activity, .. } = &mut event {
            match (self.activities.fetch_add(1, Relaxed) + 1).cmp(&self.history.max_events) {
                Ordering::Less => {}
                Ordering::Equal => {
                    let text = "[ringwall: the run reached `max_events`; no more activity is kept]";
                    *activity = Activity::Stderr { text: text.into() };
                }
                Ordering::Greater => return Ok(()),
            }
            return self.writer.append(self.id(), event).map(drop);
        }
        let entry = self.writer.append(self.id(), event)?;
        self.display.show(&*self.catch_up()?, &entry.event);
        Ok(())
    }

    /// Records a warning, unless the run has had it already.
    pub fn warn(&self, text: String) -> Result<()> {
        self.record(Event::Warned { text })
    }

    /// Records what became of the work on the forge, unless the log says so already.
    pub fn record_delivery(&self, fact: Delivery) -> Result<()> {
        let is_known = match &fact {
            Delivery::Pushed { commit } => self.lock().pushed() == Some(commit),
            Delivery::Rounds { .. } | Delivery::Queue { .. } => false,
            _ => self.lock().delivery.contains(&fact),
        };
        if is_known { Ok(()) } else { self.record(Event::Delivery { fact }) }
    }

    /// Gives the implementer findings from `source`, which is outside the pipeline. The run gets
    /// fresh rounds, and leaves each of the findings closed or declined.
    pub fn send_back(&self, source: &str, findings: Vec<Finding>) -> Result<()> {
        let open = |finding| Finding {
            source: source.to_owned(),
            owner: IMPLEMENT.to_owned(),
            standing: Standing::Open,
            ..finding
        };
        self.record(Event::SentBack { findings: findings.into_iter().map(open).collect() })
    }

    /// Reads the log to see whether a person has asked to cancel the run.
    pub(in crate::pipeline) fn is_cancel_requested(&self) -> Result<bool> {
        Ok(self.catch_up()?.cancel_requested)
    }

    fn is_new_warning(&self, text: &str) -> bool {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_owned())
    }

    fn catch_up(&self) -> Result<MutexGuard<'_, Progress>> {
        let applied = self.lock().seq;
        let entries = self.reader.facts(self.id(), applied)?;
        let mut progress = self.lock();
        // Another step may have applied some of these during the read.
        let applied = progress.seq;
        let new = entries.into_iter().filter(|entry| entry.seq > applied);
        new.for_each(|entry| progress.apply(entry));
        Ok(progress)
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
