//! This module keeps a session's folder, which only the user can enter and no sandbox has.
//!
//! ```text
//! sessions/SANDBOX/   locked while the session's runner lives
//!   session.json      `SessionRecord`
//!   socket            where `ringwall attach` connects
//!   log               what the runner has said since it left the terminal
//!   screen            the command's last screen, as text
//! ```

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::project::Project;
use ringwall_base::state::{read_record, write_whole};
use ringwall_base::version::{Damaged, warn_of_damage};
use serde::{Deserialize, Serialize};

const SESSIONS: &str = "sessions";
const RECORD: &str = "session.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct SessionFolder {
    sandbox: String,
    path: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SessionRecord {
    version: u32,
    branch: Option<String>,
    pub(super) waiting_since: Option<Timestamp>,
    pub(super) exit: Option<u8>,
}

/// This is what a listing shows of a session.
#[derive(Clone, Debug, Serialize)]
pub struct SessionState {
    pub sandbox: String,
    /// A session that works in place has no branch.
    pub branch: Option<String>,
    pub state: Phase,
    /// The command has seemed to wait for input since this time.
    pub waiting_since: Option<Timestamp>,
    /// `ringwall run` would have exited with this code.
    pub exit: Option<u8>,
    #[serde(skip)]
    pub folder: SessionFolder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Running,
    Waiting,
    Ended,
    /// Its runner was killed.
    Abandoned,
}

impl SessionRecord {
    pub(super) fn new(branch: Option<String>) -> SessionRecord {
        SessionRecord { version: VERSION, branch, ..SessionRecord::default() }
    }
}

impl SessionFolder {
    /// Makes a session's folder. Hold the returned lock for as long as the session lives.
    pub(super) fn create(project: &Project, sandbox: &str) -> Result<(SessionFolder, File)> {
        let path = project.state().folder(Path::new(SESSIONS).join(sandbox))?;
        let lock = File::open(&path)?;
        lock.lock()?;
        Ok((SessionFolder { sandbox: sandbox.to_owned(), path }, lock))
    }

    /// Lists the project's sessions. One that has ended stays until someone has seen its end.
    pub fn all(project: &Project) -> Result<Vec<SessionState>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(project.state().path().join(SESSIONS)).into_iter().flatten() {
            let entry = entry?;
            let sandbox = entry.file_name().to_string_lossy().into_owned();
            match (SessionFolder { sandbox, path: entry.path() }).state() {
                Err(error) if error.is::<Damaged>() => warn_of_damage(error),
                state => all.extend(state?),
            }
        }
        all.sort_by(|a, b| (&a.branch, &a.sandbox).cmp(&(&b.branch, &b.sandbox)));
        Ok(all)
    }

    /// Gives none if the session is still starting, or has been removed.
    pub fn state(&self) -> Result<Option<SessionState>> {
        // The lock is tried first, since a runner writes its exit code before it lets go.
        let lives = File::open(&self.path).is_ok_and(|lock| lock.try_lock_shared().is_err());
        let record = read_record(&self.path.join(RECORD), VERSION)?;
        Ok(record.map(|SessionRecord { branch, waiting_since, exit, .. }| {
            let state = match (exit, waiting_since) {
                (Some(_), _) => Phase::Ended,
                _ if !lives => Phase::Abandoned,
                (None, Some(_)) => Phase::Waiting,
                (None, None) => Phase::Running,
            };
            let waiting_since = waiting_since.filter(|_| state == Phase::Waiting);
            let (sandbox, folder) = (self.sandbox.clone(), self.clone());
            SessionState { sandbox, branch, state, waiting_since, exit, folder }
        }))
    }

    pub(super) fn write(&self, record: &SessionRecord) -> Result<()> {
        write_whole(&self.path.join(RECORD), serde_json::to_vec_pretty(record)?)
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join("log")
    }

    pub fn screen_path(&self) -> PathBuf {
        self.path.join("screen")
    }

    /// Calls `open` with a path of the socket. A socket's path may have only about 100 bytes, so this
    /// one leads through a temporary link.
    pub(super) fn with_socket<T>(
        &self,
        open: impl FnOnce(PathBuf) -> io::Result<T>,
    ) -> io::Result<T> {
        let short =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        symlink(&self.path, short.path().join("s"))?;
        open(short.path().join("s/socket"))
    }

    pub fn remove(&self) -> Result<()> {
        match fs::remove_dir_all(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", self.path.display())),
        }
    }
}

impl SessionState {
    pub fn is_over(&self) -> bool {
        matches!(self.state, Phase::Ended | Phase::Abandoned)
    }

    /// Gives the names by which people refer to the session.
    pub fn names(&self) -> Vec<String> {
        self.branch.iter().chain([&self.sandbox]).cloned().collect()
    }
}
