//! This module reads a run's events from the event log.

use anyhow::Result;
use jiff::Timestamp;

use super::damage::EventRow;
use super::{LoggedEvent, RunId, Store};

impl Store {
    /// Returns a run's facts after `seq`. These are all its events except activity.
    pub fn facts(&self, run: RunId, seq: i64) -> Result<Vec<LoggedEvent>> {
        self.facts_before_damage(self.fact_rows(run, seq)?, seq == 0)
    }

    pub(super) fn fact_rows(&self, run: RunId, seq: i64) -> Result<Vec<EventRow>> {
        self.rows("run = ?1 AND seq > ?2 AND kind <> 'activity' ORDER BY seq", [run.0, seq])
    }

    /// Returns up to `limit` of a run's events after `seq`.
    pub fn events(&self, run: RunId, seq: i64, limit: u32) -> Result<Vec<LoggedEvent>> {
        self.entries("run = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3", [run.0, seq, limit.into()])
    }

    /// Returns the last `limit` of a run's events, oldest first.
    pub fn last_events(&self, run: RunId, limit: u32) -> Result<Vec<LoggedEvent>> {
        let mut entries =
            self.entries("run = ?1 ORDER BY seq DESC LIMIT ?2", [run.0, limit.into()])?;
        entries.reverse();
        Ok(entries)
    }

    /// Returns each period in which no runner worked on a run. A period lasts from a runner's last
    /// sign of work until the run was taken up. The last period has no end, and is a real pause
    /// only if the run is not live.
    pub fn pauses(&self, run: RunId) -> Result<Vec<std::ops::Range<Timestamp>>> {
        let sql = "SELECT (SELECT time FROM events WHERE run = ?1 AND seq < next.seq AND kind NOT IN
                ('answered', 'cancel_requested', 'choices_read', 'dismissed', 'stopped')
                ORDER BY seq DESC LIMIT 1), time
            FROM (SELECT seq, time FROM events WHERE run = ?1 AND kind <> 'activity' AND kind = 'taken_up'
                UNION ALL SELECT ?2, NULL) next ORDER BY seq";
        self.database.select(sql, [run.0, i64::MAX], |row| {
            let end = row
                .get::<_, Option<i64>>(1)?
                .map_or(Ok(Timestamp::MAX), Timestamp::from_millisecond);
            Ok(Timestamp::from_millisecond(row.get(0)?)?..end?)
        })
    }

    fn entries<const N: usize>(&self, clause: &str, values: [i64; N]) -> Result<Vec<LoggedEvent>> {
        Ok(self.rows(clause, values)?.into_iter().map(EventRow::into_logged).collect())
    }

    fn rows<const N: usize>(&self, clause: &str, values: [i64; N]) -> Result<Vec<EventRow>> {
        let sql = format!("SELECT {} FROM events WHERE {clause}", EventRow::COLUMNS);
        self.database.select(&sql, rusqlite::params_from_iter(values), EventRow::read)
    }
}
