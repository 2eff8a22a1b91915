//! The event log is one SQLite file for all of a user's projects, and is the only source of a run's
//! state.
//!
//! Any number of processes may append and read at once. Every event that is not activity is called
//! a *fact*, and a run's state follows from its facts.

mod advice;
pub mod analysis;
mod damage;
mod delivery;
mod detail;
mod event;
mod ledger;
mod numbers;
mod prune;
mod report;
mod runs;
mod salvage;
mod scrub;
mod tally;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::project::Project;
use ringwall_base::{state, version};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use serde::Serialize;

use self::damage::{Row, explain};
pub use self::delivery::Delivery;
pub use self::detail::FAILED_CHECKS;
pub use self::event::*;
pub use self::ledger::RunTotals;
pub use self::numbers::PINS;
pub use self::report::*;
pub use self::runs::{RunFilter, RunId, RunLock, RunState, RunSummary};
pub use self::scrub::scrub;

const FILE: &str = "events.db";

/// Each script upgrades the file from the version before it. Add a script, and never edit one.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

/// A write takes about a millisecond, so only a stuck process makes another wait this long.
const BUSY_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Store {
    connection: Arc<Mutex<Connection>>,
    folder: PathBuf,
    /// This field is declared last, so that the lock is freed only after the connection has closed.
    _in_use: Arc<InUse>,
}

/// This is a shared lock on the log's folder, which keeps a repair from replacing a file that is
/// open.
struct InUse(File);

/// The lock is freed explicitly. Closing the file is not enough, because a child that another
/// thread has just forked has it open too.
impl Drop for InUse {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// This is an event with its run, its time and its position in the log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoggedEvent {
    pub seq: i64,
    pub run: RunId,
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

impl Store {
    /// Opens this user's event log, and makes it if it does not exist.
    pub fn open() -> Result<Store> {
        Self::at(&Self::folder()?)
    }

    /// Returns whether this user has an event log yet.
    pub fn exists() -> Result<bool> {
        Ok(Self::folder()?.join(FILE).exists())
    }

    /// Returns the folder of this user's event log.
    pub fn folder() -> Result<PathBuf> {
        Ok(state::state_home()?.join("runs"))
    }

    pub fn at(folder: &Path) -> Result<Store> {
        state::make_private_folder(folder)?;
        let path = folder.join(FILE);
        let open = || -> Result<Store> {
            let in_use = InUse(File::open(folder)?);
            in_use.0.lock_shared()?;
            let connection = Arc::new(Mutex::new(connect(folder, &path)?));
            Ok(Store { connection, folder: folder.to_owned(), _in_use: Arc::new(in_use) })
        };
        let opened =
            open().with_context(|| format!("cannot open the event log {}", path.display()));
        opened.map_err(|error| explain(error, folder))
    }

    /// Adds a run, and locks it before anyone else can see it.
    pub fn create(&self, project: &Project, subject: &Subject) -> Result<RunLock> {
        self.write(|transaction| {
            let (run, now) = (self.next_number(transaction, project)?, Timestamp::now());
            add_run(
                transaction,
                run,
                (project.key(), &project.root().to_string_lossy()),
                subject,
                now,
            )?;
            insert(transaction, run, Event::Created(subject.clone()))?;
            self.lock(run)?.context("a new run is already held")
        })
    }

    pub fn append(&self, run: RunId, event: Event) -> Result<LoggedEvent> {
        self.write(|transaction| insert(transaction, run, event))
    }

    /// Returns a run's facts after `seq`. These are all its events except activity.
    pub fn facts(&self, run: RunId, seq: i64) -> Result<Vec<LoggedEvent>> {
        self.sound_facts(self.fact_rows(run, seq)?, seq == 0)
    }

    fn fact_rows(&self, run: RunId, seq: i64) -> Result<Vec<Row>> {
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
        self.select(sql, [run.0, i64::MAX], |row| {
            let end = row
                .get::<_, Option<i64>>(1)?
                .map_or(Ok(Timestamp::MAX), Timestamp::from_millisecond);
            Ok(Timestamp::from_millisecond(row.get(0)?)?..end?)
        })
    }

    /// Runs a query, and converts each of its rows with `read`.
    fn select<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|connection| {
            connection.prepare_cached(sql)?.query_and_then(values, read)?.collect()
        })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&self.connection()).map_err(|error| explain(error, &self.folder))
    }

    fn entries<const N: usize>(&self, clause: &str, values: [i64; N]) -> Result<Vec<LoggedEvent>> {
        Ok(self.rows(clause, values)?.into_iter().map(Row::shown).collect())
    }

    fn rows<const N: usize>(&self, clause: &str, values: [i64; N]) -> Result<Vec<Row>> {
        let sql = format!("SELECT {} FROM events WHERE {clause}", Row::COLUMNS);
        self.select(&sql, rusqlite::params_from_iter(values), Row::read)
    }

    fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let write = || -> Result<T> {
            let mut connection = self.connection();
            // The write lock is taken at the start. A transaction that starts as a reader fails
            // without waiting if another process is writing.
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // A newer Ringwall may have migrated the file while a `watch` or a portal had it open.
            known_version(&transaction)?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        write()
            .map_err(|error| explain(error, &self.folder))
            .context("cannot write to the event log")
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        // A panic rolls its transaction back, so the connection is still sound.
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn connect(folder: &Path, path: &Path) -> Result<Connection> {
    // SQLite's switch to a write-ahead log does not wait for other processes, so they take turns by
    // this lock.
    let opening = File::create(folder.join("open.lock"))?;
    opening.lock()?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_DEADLINE)?;
    let version = known_version(&connection).inspect_err(|_| {
        // Otherwise, closing would copy what the newer Ringwall left in its write-ahead log into
        // the file.
        let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    })?;
    connection.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;",
    )?;
    for (script, version) in MIGRATIONS.iter().zip(1u32..).skip(version as usize) {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(script)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn known_version(connection: &Connection) -> Result<u32> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    version::check("it", found.into(), MIGRATIONS.len() as u32).map(|()| found)
}

/// Adds a row to `runs`. `project` is the project's key and its top folder.
fn add_run(
    transaction: &Transaction,
    run: RunId,
    project: (&str, &str),
    subject: &Subject,
    time: Timestamp,
) -> Result<()> {
    let Subject { command, variant, title, .. } = subject;
    let unit = subject.unit.as_ref().map(ToString::to_string);
    let (branch, time) = (subject.branch.as_str(), time.as_millisecond());
    transaction.execute(
        "INSERT INTO runs (id, project, root, command, unit, variant, title, branch, started, updated)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9)",
        params![run.0, project.0, project.1, command, unit, variant, title, branch, time],
    )?;
    Ok(())
}

fn insert(transaction: &Transaction, run: RunId, event: Event) -> Result<LoggedEvent> {
    insert_at(transaction, run, None, Timestamp::now(), event)
}

/// Inserts an event at position `seq`, or at the end if `seq` is `None`.
fn insert_at(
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::{Activity, Usage};

    pub(super) fn subject() -> Subject {
        Subject {
            command: "work".into(),
            unit: None,
            variant: None,
            title: String::new(),
            branch: "task-1".parse().unwrap(),
            task: None,
        }
    }

    pub(super) fn create(store: &Store) -> RunLock {
        store.create(&Project::at(&store.folder).unwrap(), &subject()).unwrap()
    }

    pub(super) fn said(text: impl ToString) -> Event {
        Event::Activity { step: 1, activity: Activity::Text { text: text.to_string() } }
    }

    #[test]
    fn eight_writers_at_once_lose_no_event() {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let store = Store::at(folder.path()).unwrap();
                    let run = create(&store).run();
                    (0..100).for_each(|n| drop(store.append(run, said(n)).unwrap()));
                });
            }
        });
        let store = Store::at(folder.path()).unwrap();
        let runs = store.runs(&RunFilter::default()).unwrap();
        assert_eq!(runs.len(), 8);
        for run in runs {
            let events = store.events(run.id, 0, 999).unwrap().into_iter().map(|it| it.event);
            assert!(events.skip(1).eq((0..100).map(said)));
            assert_eq!(store.facts(run.id, 0).unwrap().len(), 1);
        }
    }

    #[test]
    fn a_run_that_nobody_holds_is_not_shown_as_running() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path()).unwrap();
        let hold = create(&store);
        let run = hold.run();
        store.append(run, Event::TakenUp { stages: Vec::new() }).unwrap();
        assert_eq!(store.run(run).unwrap().unwrap().state, RunState::Running);
        assert!(store.lock_run(run).unwrap().is_none());
        drop(hold);
        assert!(store.lock_run(run).unwrap().is_some());
        assert_eq!(store.run(run).unwrap().unwrap().state, RunState::Interrupted);
    }

    #[test]
    fn a_pause_lasts_from_the_last_work_whatever_a_person_did_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path()).unwrap();
        let run = create(&store).run();
        let taken_up = || Event::TakenUp { stages: Vec::new() };
        let events = [taken_up(), said(1), Event::Dismissed, taken_up(), said(2), Event::Dismissed];
        let times = events.map(|event| {
            std::thread::sleep(Duration::from_millis(2));
            store.append(run, event).unwrap().time
        });
        assert_eq!(store.pauses(run).unwrap()[1..], [times[1]..times[3], times[4]..Timestamp::MAX]);
    }

    #[test]
    fn a_cost_that_was_not_reported_is_unknown() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path()).unwrap();
        let run = create(&store).run();
        let pay = |cost| {
            let usage = Usage { tokens: None, cost };
            let paid = Event::Paid { step: 1, usage, seconds: 1.0, session: None, outcome: None };
            store.append(run, paid).unwrap();
            store.run(run).unwrap().map(|run| (run.cost, run.unpriced)).unwrap()
        };
        assert_eq!(
            [None, Some(0.5), Some(1.0)].map(pay),
            [(None, 1), (Some(0.5), 1), (Some(1.5), 1)]
        );
    }

    #[test]
    fn a_newer_kind_of_event_is_skipped_and_a_newer_schema_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path()).unwrap();
        let run = create(&store).run();
        let newer = r#"INSERT INTO events VALUES (9, 1, 0, 'x', '{"kind":"x","y":1}')"#;
        store.connection().execute(newer, []).unwrap();
        assert_eq!(store.facts(run, 1).unwrap()[0].event, Event::Unknown);
        assert!(store.connection().execute("UPDATE events SET data = ''", []).is_err());

        store.connection().pragma_update(None, "user_version", 99).unwrap();
        let refusal = Store::at(folder.path()).err().unwrap();
        assert!(format!("{refusal:#}").contains("newer Ringwall"));
        let late = store.append(run, Event::Dismissed).unwrap_err();
        assert!(format!("{late:#}").contains("newer Ringwall"));
    }

    #[test]
    fn a_units_runs_are_found_without_reading_the_projects_others() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path()).unwrap();
        let explained = format!("EXPLAIN QUERY PLAN {}", runs::NAMED);
        let plan = store.select(&explained, [""; 4], |row| Ok(row.get::<_, String>("detail")?));
        let mut reads = plan.unwrap();
        reads.retain(|step| step.contains("runs"));
        assert_eq!(reads.len(), 3);
        assert!(reads.iter().all(|step| step.contains("(project=? AND ")), "{reads:?}");
    }
}
