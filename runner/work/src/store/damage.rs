//! This module finds damage in the event log, reports it, and confines it to the run that it
//! affects.

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::version::{Damaged, REPAIR, warn_of_damage};

use super::database::damaged;
use super::{Cause, Event, LoggedEvent, RunFilter, RunId, Stop, Store, Subject};

/// This is a row of the `events` table, whose event may be unreadable.
pub(super) struct EventRow {
    pub(super) seq: i64,
    pub(super) run: RunId,
    pub(super) time: Timestamp,
    pub(super) is_activity: bool,
    pub(super) event: Option<Event>,
}

impl EventRow {
    pub(super) const COLUMNS: &str = "seq, run, time, kind, data";

    pub(super) fn read(row: &rusqlite::Row) -> Result<EventRow> {
        let data = row.get_ref(4)?.as_bytes().ok();
        let time = row.get(2).ok().and_then(|time| Timestamp::from_millisecond(time).ok());
        Ok(EventRow {
            seq: row.get(0)?,
            run: RunId(row.get(1)?),
            time: time.unwrap_or_default(),
            is_activity: row.get_ref(3)?.as_bytes().ok() == Some(b"activity"),
            event: time.and(data).and_then(|data| serde_json::from_slice(data).ok()),
        })
    }

    /// Converts the row for a reader of the log. An unreadable event becomes a warning.
    pub(super) fn into_logged(mut self) -> LoggedEvent {
        let event =
            self.event.take().unwrap_or_else(|| Event::Warned { text: self.fault().to_string() });
        self.with(event)
    }

    fn with(&self, event: Event) -> LoggedEvent {
        LoggedEvent { seq: self.seq, run: self.run, time: self.time, event }
    }

    fn fault(&self) -> Damaged {
        Damaged(format!("event {} of {}", self.seq, self.run))
    }
}

impl Store {
    /// Returns the facts in `rows`, up to the first damaged one. Nothing after that can be
    /// understood, so the run is shown as failed there, and commands that list runs can go on.
    pub(super) fn facts_before_damage(
        &self,
        rows: Vec<EventRow>,
        from_start: bool,
    ) -> Result<Vec<LoggedEvent>> {
        let mut facts = Vec::new();
        for row in rows {
            if row.event.is_some() {
                facts.push(row.into_logged());
                continue;
            }
            if from_start && facts.is_empty() {
                facts.push(row.with(Event::Created(self.listed_subject(row.run)?)));
            }
            warn_of_damage(row.fault());
            let reason = format!("{}; {REPAIR}", row.fault());
            facts.push(
                row.with(Event::Stopped { stop: Stop::Failed { cause: Cause::System, reason } }),
            );
            break;
        }
        Ok(facts)
    }

    /// Fails if one of a run's facts is damaged. Such a run must not be resumed or pruned.
    pub(super) fn refuse_damaged(&self, run: RunId) -> Result<()> {
        match self.fact_rows(run, 0)?.iter().find(|row| row.event.is_none()) {
            Some(row) => {
                Err(Failure::system("the run cannot go on").hint(REPAIR)).context(row.fault())
            }
            None => Ok(()),
        }
    }

    /// Reads the whole log, and fails at the first damage.
    pub fn verify(&self) -> Result<()> {
        let verdict = self
            .database
            .select("PRAGMA integrity_check(1)", [], |row| Ok(row.get::<_, String>(0)?));
        let check = || -> Result<()> {
            let verdict = verdict?.concat();
            anyhow::ensure!(verdict == "ok", "{}", verdict.replace('\n', " "));
            self.runs(&RunFilter::default())?;
            self.database.select(
                &format!("SELECT {} FROM events", EventRow::COLUMNS),
                [],
                |row| {
                    let row = EventRow::read(row)?;
                    row.event.as_ref().map(drop).with_context(|| row.fault().to_string())
                },
            )?;
            Ok(())
        };
        check().map_err(|error| match error.is::<Damaged>() {
            true => error,
            false => damaged(error, &self.database.folder),
        })
    }

    fn listed_subject(&self, run: RunId) -> Result<Subject> {
        let listed = self.run(run)?.context("the run is gone")?;
        Ok(Subject {
            command: listed.command,
            unit: listed.unit.map(|unit| unit.parse()).transpose()?,
            variant: listed.variant,
            title: listed.title,
            branch: listed.branch.parse()?,
            task: None,
        })
    }
}
