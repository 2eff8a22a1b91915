//! This module makes a sound event log from what can be read of a damaged one.
//!
//! The other tables follow from the events, so the new log is made by replaying them. A run keeps
//! its events up to the first fact that is lost. If it was live at that point, it is paused there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use rusqlite::{Connection, OpenFlags, Transaction};

use super::append::{add_run, insert, insert_at};
use super::damage::EventRow;
use super::database::{FILE, known_version};
use super::{Event, RunId, RunState, Stop, Store};

/// These suffixes name the database, its write-ahead log, and that log's index.
const ENDINGS: [&str; 3] = ["", "-wal", "-shm"];

/// In a range of rows that cannot be read, each try skips ahead by the range so far divided by this
/// number. Passing the end of a file that was cut short then takes a few thousand tries.
const SKIPPED_FRACTION: i64 = 64;

/// This says what was saved from a damaged log.
pub struct Salvaged {
    /// This folder holds the damaged files, unchanged.
    pub aside: PathBuf,
    /// This maps each run of the new log to whether it is known to have all its facts.
    pub runs: BTreeMap<RunId, bool>,
}

impl Store {
    /// Replaces the log in `folder` with a sound one. This fails if another command has the log
    /// open.
    pub fn salvage(folder: &Path) -> Result<Salvaged> {
        let lock = File::open(folder)?;
        if lock.try_lock().is_err() {
            bail!(Failure::no("another command has the event log open").hint(
                "end each `ringwall work`, `watch` and `portal`, then run `ringwall doctor --repair`"
            ));
        }
        let salvaged = replace(folder);
        // Closing the file would not free the lock while a child that another thread has just
        // forked has it open.
        lock.unlock()?;
        salvaged.context("cannot repair the event log")
    }
}

fn replace(folder: &Path) -> Result<Salvaged> {
    let prefix = Timestamp::now().strftime("damaged-%F-").to_string();
    let aside = tempfile::Builder::new().prefix(&prefix).tempdir_in(folder)?;
    for name in ENDINGS.map(|ending| format!("{FILE}{ending}")) {
        unless_missing(fs::copy(folder.join(&name), aside.path().join(&name)).map(drop))?;
    }
    let old =
        Connection::open_with_flags(aside.path().join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // With this pragma, SQLite reads a file that is shorter than its header says.
    let _ = old.pragma_update(None, "writable_schema", true);
    if let Some(newer) = known_version(&old).err().filter(|error| error.is::<Failure>()) {
        return Err(newer);
    }
    let new_folder = tempfile::Builder::new().prefix("making-").tempdir_in(folder)?;
    let runs = Store::at(new_folder.path())?.database.write(|new| replay(&old, new))?;

    let aside = aside.keep();
    // If the old write-ahead log stayed, SQLite would apply it to the new file.
    for ending in &ENDINGS[1..] {
        unless_missing(fs::remove_file(folder.join(format!("{FILE}{ending}"))))?;
    }
    fs::rename(new_folder.path().join(FILE), folder.join(FILE))?;
    Ok(Salvaged { aside, runs })
}

fn unless_missing(outcome: std::io::Result<()>) -> std::io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// This tracks how far one run has been replayed.
struct Replayed {
    /// This is the `seq` of the run's last event so far.
    last: i64,
    /// This lists the `seq` of each fact that is still to come, with the next one last. It is
    /// absent if the index of facts cannot be read.
    expected: Option<Vec<i64>>,
    is_cut: bool,
}

fn replay(old: &Connection, new: &Transaction) -> Result<BTreeMap<RunId, bool>> {
    let mut runs = BTreeMap::new();
    let last_gap = each_readable(old, |row, last_gap| {
        if let Some(Event::Created(subject)) = &row.event
            && !runs.contains_key(&row.run)
            && let Ok((project, root)) = project_of(old, row.run)
        {
            add_run(new, row.run, (&project, &root), subject, row.time)?;
            let expected = facts_of(old, row.run).ok();
            runs.insert(row.run, Replayed { last: row.seq, expected, is_cut: false });
        }
        let Some(run) = runs.get_mut(&row.run).filter(|run| !run.is_cut) else { return Ok(()) };
        run.is_cut = !row.is_activity && row.event.is_none()
            || match &mut run.expected {
                Some(_) if row.is_activity => false,
                Some(expected) => expected.pop() != Some(row.seq),
                None => last_gap > run.last,
            };
        if let Some(event) = row.event.filter(|event| !run.is_cut && *event != Event::Unknown) {
            insert_at(new, row.run, Some(row.seq), row.time, event)?;
        }
        run.last = row.seq;
        Ok(())
    })?;

    let mut outcome = BTreeMap::new();
    for (id, run) in runs {
        let lacks_end = run.expected.map_or(last_gap > run.last, |left| !left.is_empty());
        if run.is_cut || lacks_end {
            let text = "the event log was damaged, and this run's later events may be lost".into();
            // The run may have been stopped or merged since, so `watch` must leave it to a person.
            let sql = "SELECT state FROM runs WHERE id = ?1";
            let state: String = new.query_row(sql, [id.0], |row| row.get(0))?;
            if state.parse::<RunState>()?.is_live() {
                insert(new, id, Event::Stopped { stop: Stop::Paused })?;
            }
            insert(new, id, Event::Warned { text })?;
        }
        outcome.insert(id, !run.is_cut && !lacks_end);
    }
    // The numbers of runs that were lost or pruned must not be given out again.
    let counted = "SELECT seq FROM sqlite_sequence WHERE name = 'runs'";
    if let Ok(last) = old.query_row(counted, [], |row| row.get::<_, i64>(0)) {
        new.execute("DELETE FROM sqlite_sequence WHERE name = 'runs' AND seq < ?1", [last])?;
        let sql =
            format!("INSERT INTO sqlite_sequence SELECT 'runs', ?1 WHERE NOT EXISTS ({counted})");
        new.execute(&sql, [last])?;
    }
    Ok(outcome)
}

/// Calls `visit` with each readable event in order, and with the last `seq` so far that could not
/// be read. Returns the last unreadable `seq`, or 0 if everything was read.
fn each_readable(
    old: &Connection,
    mut visit: impl FnMut(EventRow, i64) -> Result<()>,
) -> Result<i64> {
    let sql = format!("SELECT {} FROM events WHERE seq > ?1 ORDER BY seq", EventRow::COLUMNS);
    let Ok(mut statement) = old.prepare(&sql) else { return Ok(i64::MAX) };
    let mut read = 0;
    let mut last_gap = 0;
    while last_gap < i64::MAX {
        let mut rows = statement.query_and_then([read.max(last_gap)], EventRow::read)?;
        loop {
            match rows.next() {
                None => return Ok(last_gap),
                // A damaged page can hold rows in any order.
                Some(Ok(row)) if row.seq > read.max(last_gap) => {
                    read = row.seq;
                    visit(row, last_gap)?;
                }
                Some(_) => break,
            }
        }
        let reached = read.max(last_gap);
        last_gap = reached.saturating_add(1 + (reached - read) / SKIPPED_FRACTION);
    }
    Ok(last_gap)
}

fn project_of(old: &Connection, run: RunId) -> rusqlite::Result<(String, String)> {
    let sql = "SELECT project, root FROM runs WHERE id = ?1";
    old.query_row(sql, [run.0], |row| Ok((row.get(0)?, row.get(1)?)))
}

/// Returns the `seq` of each of a run's facts, last one first.
fn facts_of(old: &Connection, run: RunId) -> rusqlite::Result<Vec<i64>> {
    let sql = "SELECT seq FROM events INDEXED BY facts_by_run
        WHERE run = ?1 AND kind <> 'activity' ORDER BY seq DESC";
    old.prepare_cached(sql)?.query_map([run.0], |row| row.get(0))?.collect()
}

#[cfg(test)]
mod tests;
