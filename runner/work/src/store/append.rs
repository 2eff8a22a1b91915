//! This module adds runs and events to the event log.

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::project::Project;
use rusqlite::{Transaction, params};

use super::{Event, LoggedEvent, RunId, RunLock, Store, Subject, tally};

impl Store {
    /// Adds a run, and locks it before anyone else can see it.
    pub fn create(&self, project: &Project, subject: &Subject) -> Result<RunLock> {
        self.database.write(|transaction| {
            let run = self.next_number(transaction, project)?;
            let now = Timestamp::now();
            add_run(
                transaction,
                run,
                (project.key(), &project.root().to_string_lossy()),
                subject,
                now,
            )?;
            insert(transaction, run, Event::Created(subject.clone()))?;
            self.locks.take(run)?.context("a new run is already held")
        })
    }

    pub fn append(&self, run: RunId, event: Event) -> Result<LoggedEvent> {
        self.database.write(|transaction| insert(transaction, run, event))
    }
}

/// Adds a row to `runs`. `project` is the project's key and its top folder.
pub(super) fn add_run(
    transaction: &Transaction,
    run: RunId,
    project: (&str, &str),
    subject: &Subject,
    time: Timestamp,
) -> Result<()> {
    let Subject { command, variant, title, .. } = subject;
    let unit = subject.unit.as_ref().map(ToString::to_string);
    let branch = subject.branch.as_str();
    let time = time.as_millisecond();
    transaction.execute(
        "INSERT INTO runs (id, project, root, command, unit, variant, title, branch, started, updated)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9)",
        params![run.0, project.0, project.1, command, unit, variant, title, branch, time],
    )?;
    Ok(())
}

pub(super) fn insert(transaction: &Transaction, run: RunId, event: Event) -> Result<LoggedEvent> {
    insert_at(transaction, run, None, Timestamp::now(), event)
}

/// Inserts an event at position `seq`, or at the end if `seq` is `None`.
pub(super) fn insert_at(
    transaction: &Transaction,
    run: RunId,
    seq: Option<i64>,
    time: Timestamp,
    event: Event,
) -> Result<LoggedEvent> {
    let data = serde_json::to_value(&event)?;
    let time = time.as_millisecond();
    transaction
        .prepare_cached(
            "INSERT INTO events (seq, run, time, kind, data) VALUES (?1, ?2, ?3, ?4, ?5)",
        )?
        .execute(params![seq, run.0, time, data["kind"].as_str(), data.to_string()])?;
    let seq = transaction.last_insert_rowid();
    tally::apply(transaction, run, time, &event)?;
    Ok(LoggedEvent { seq, run, time: Timestamp::from_millisecond(time)?, event })
}
