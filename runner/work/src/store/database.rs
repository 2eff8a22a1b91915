//! This module opens and migrates the SQLite file, and runs queries and transactions on it. It
//! knows nothing about runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::state::HeldLock;
use ringwall_base::version::Damaged;
use ringwall_base::{state, version};
use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

pub(super) const FILE: &str = "events.db";

/// Each script upgrades the file from the version before it. Add a script, and never edit one.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

/// A write takes about a millisecond, so only a stuck process makes another wait this long.
pub(super) const BUSY_DEADLINE: Duration = Duration::from_secs(60);

/// This is one connection to the file. Its clones share that connection.
#[derive(Clone)]
pub(super) struct Database {
    connection: Arc<Mutex<Connection>>,
    pub(super) folder: PathBuf,
    /// This field is declared last, so that the lock is freed only after the connection has closed.
    /// This shared lock on the log's folder keeps a repair from replacing a file that is open.
    _in_use: Arc<HeldLock>,
}

impl Database {
    pub(super) fn open(folder: &Path) -> Result<Database> {
        state::make_private_folder(folder)?;
        let path = folder.join(FILE);
        let open = || -> Result<Database> {
            let in_use = HeldLock(File::open(folder)?);
            in_use.0.lock_shared()?;
            let connection = Arc::new(Mutex::new(connect(folder, &path)?));
            Ok(Database { connection, folder: folder.to_owned(), _in_use: Arc::new(in_use) })
        };
        let opened =
            open().with_context(|| format!("cannot open the event log {}", path.display()));
        opened.map_err(|error| explain(error, folder))
    }

    /// Runs a query, and converts each of its rows with `read`.
    pub(super) fn select<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|connection| {
            connection.prepare_cached(sql)?.query_and_then(values, read)?.collect()
        })
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&self.connection()).map_err(|error| explain(error, &self.folder))
    }

    pub(super) fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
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

    pub(super) fn connection(&self) -> MutexGuard<'_, Connection> {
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

pub(super) fn known_version(connection: &Connection) -> Result<u32> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    version::check("it", found.into(), MIGRATIONS.len() as u32).map(|()| found)
}

/// Adds the hint on how to repair the log in `folder`, if `error` means that the log is damaged.
fn explain(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    let is_damage = match error.downcast_ref::<rusqlite::Error>() {
        Some(rusqlite::Error::InvalidColumnType(..) | rusqlite::Error::Utf8Error(..)) => true,
        Some(other) => matches!(other.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)),
        None => error.is::<strum::ParseError>() || error.is::<rusqlite::types::FromSqlError>(),
    };
    if is_damage && !error.is::<Damaged>() { damaged(error, folder) } else { error }
}

pub(super) fn damaged(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    Damaged::repairable(error, format_args!("the event log {}", folder.join(FILE).display()))
}
