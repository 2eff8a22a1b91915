//! This module deletes from the event log. The pipeline decides which runs may be deleted.

use std::fs::{self, File};
use std::time::Duration;

use anyhow::Result;

use super::{RunId, RunLock, Store};

impl Store {
    /// Counts a run's activity events.
    pub fn activity_count(&self, run: RunId) -> Result<u64> {
        let sql = "SELECT (SELECT count(*) FROM events WHERE run = ?1)
            - (SELECT count(*) FROM events WHERE run = ?1 AND kind <> 'activity')";
        self.database
            .read(|log| Ok(log.query_row(sql, [run.0], |row| row.get::<_, i64>(0))? as u64))
    }

    /// Returns the size that the log will have on disk once [`Store::shrink`] has run.
    pub fn bytes(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        self.database.read(|log| Ok(log.query_row(sql, [], |row| row.get::<_, i64>(0))? as u64))
    }

    pub fn delete_activity(&self, run_lock: &RunLock) -> Result<()> {
        self.erase("DELETE FROM events WHERE run = ?1 AND kind = 'activity'", run_lock.run())
    }

    /// Deletes a run with its steps, its events and its lock.
    pub fn delete(&self, run_lock: RunLock) -> Result<()> {
        self.erase("DELETE FROM runs WHERE id = ?1", run_lock.run())?;
        Ok(fs::remove_file(self.locks.path(run_lock.run()))?)
    }

    /// Gives the space of deleted rows back to the file system. An active reader can delay that
    /// until a later call.
    pub fn shrink(&self) -> Result<()> {
        let connection = self.database.connection();
        // This pragma frees one page for each row that is fetched from it, so all its rows are
        // fetched.
        connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
        connection.busy_timeout(Duration::ZERO)?;
        let emptied = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        connection.busy_timeout(super::database::BUSY_DEADLINE)?;
        Ok(emptied?)
    }

    /// Takes the exclusive lock for pruning, or returns `None` if pruning last began less than
    /// `pause` ago.
    pub fn lock_for_pruning(&self, pause: Duration) -> Result<Option<File>> {
        let path = self.database.folder.join("prune.lock");
        let since =
            fs::metadata(&path).ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        if since.is_some_and(|since| since < pause) {
            return Ok(None);
        }
        let lock = File::create(path)?;
        lock.lock()?;
        Ok(Some(lock))
    }

    /// Takes the shared lock that a command holds while it works on runs. The command still reports
    /// on its runs after it has freed their own locks.
    pub fn lock_for_command(&self) -> Result<File> {
        let lock = File::create(self.database.folder.join("commands.lock"))?;
        lock.lock_shared()?;
        Ok(lock)
    }

    fn erase(&self, sql: &str, run: RunId) -> Result<()> {
        self.database.write(|transaction| {
            // Otherwise, the deleted text would stay readable in the file's free space.
            transaction.pragma_update(None, "secure_delete", true)?;
            Ok(transaction.execute(sql, [run.0]).map(drop)?)
        })
    }
}
