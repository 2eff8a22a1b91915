//! This module keeps the folder that each sandbox leaves behind.
//!
//! ```text
//! sandbox.json          `SandboxRecord`. Only the runner can write it
//! policy/ringwall.toml  the policy that this sandbox follows. Read-only to its proxy
//! proxy/audit.jsonl     the proxy's state: the log, and the sandbox's CA
//! lost                  why the engine could not bring all of the sandbox's files back, if so
//! ```

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ring::rand::{SystemRandom, generate};
use ringwall_protocol::audit::{self, Head};
use serde::{Deserialize, Serialize};

use super::{HeldLock, ProjectState, read_if_present, read_record, set_aside, write_whole};
use crate::error::Failure;
use crate::policy_file::POLICY_FILE;
use crate::user::User;
use crate::version::{Damaged, warn_of_damage};

const SANDBOXES: &str = "sandboxes";
/// The sandbox that Compose starts has this as both its id and its purpose.
pub const COMPOSE: &str = "compose";
/// This is the id of the sandbox in which Compose runs setup. No id may start with another.
pub const COMPOSE_SETUP: &str = "setupofcompose";
const RECORD_FILE: &str = "sandbox.json";
const RECORD_VERSION: u32 = 1;
const LOSS_FILE: &str = "lost";
const RUNNER_LOCK: &str = "runner.lock";

#[derive(Clone, Debug)]
pub struct SandboxFolder {
    id: String,
    path: PathBuf,
}

/// This record holds what the runner knows about a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxRecord {
    pub version: u32,
    /// This says what the sandbox was started for, such as `run`, `prove` or `compose`.
    pub purpose: String,
    pub started: Timestamp,
    /// The end is absent while the sandbox runs, if its runner was killed, and under Compose.
    pub ended: Option<Timestamp>,
    /// This is the log head at the time when the sandbox ended. A log that was cut short no longer
    /// has that record.
    pub head: Option<Head>,
}

/// Returns a short random name.
pub fn random_id() -> Result<String> {
    let random = generate::<[u8; 5]>(&SystemRandom::new()).ok();
    Ok(hex::encode(random.context("the system gave no random bytes")?.expose()))
}

impl ProjectState {
    /// Makes the folder of a new sandbox, whose proxy will run as `user`.
    pub fn new_sandbox(&self, purpose: &str, user: User) -> Result<SandboxFolder> {
        self.named_sandbox(&random_id()?, purpose, user)
    }

    /// Makes the folder of a sandbox that Compose starts, which uses the same folder at every start.
    pub fn compose_sandbox(&self, id: &str, user: User) -> Result<SandboxFolder> {
        // A newer Ringwall's record must not be overwritten, and a damaged one is set aside first.
        self.existing_sandbox(id).map(|folder| folder.mend()).transpose()?;
        self.named_sandbox(id, COMPOSE, user)
    }

    fn named_sandbox(&self, id: &str, purpose: &str, user: User) -> Result<SandboxFolder> {
        let folder =
            SandboxFolder { id: id.to_owned(), path: self.folder(Path::new(SANDBOXES).join(id))? };
        user.make_folder(&folder.policy_folder())?;
        user.make_folder(&folder.proxy_folder())?;
        folder.write(&SandboxRecord {
            version: RECORD_VERSION,
            purpose: purpose.to_owned(),
            started: Timestamp::now(),
            ended: None,
            head: None,
        })?;
        Ok(folder)
    }

    /// Lists this project's sandboxes, running or not. The one that last wrote to its audit log
    /// comes first.
    pub fn sandboxes(&self) -> Result<Vec<SandboxFolder>> {
        let path = self.path.join(SANDBOXES);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {}", path.display()))?,
        };
        let mut folders = Vec::new();
        for entry in entries {
            folders.extend(self.existing_sandbox(&entry?.file_name().to_string_lossy()));
        }
        folders.sort_by_cached_key(|folder| Reverse(folder.last_logged()));
        Ok(folders)
    }

    /// Returns false if every sandbox is known to have ended, so that the engine need not be asked.
    pub fn may_have_running_sandboxes(&self) -> Result<bool> {
        let has_ended =
            |folder: &SandboxFolder| folder.record().is_ok_and(|record| record.ended.is_some());
        Ok(!self.sandboxes()?.iter().all(has_ended))
    }

    /// Returns the sandbox with exactly this id.
    pub fn existing_sandbox(&self, id: &str) -> Option<SandboxFolder> {
        let path = self.path.join(SANDBOXES).join(id);
        let known = id.chars().all(char::is_alphanumeric) && path.join(RECORD_FILE).exists();
        known.then(|| SandboxFolder { id: id.to_owned(), path })
    }

    /// Returns the one sandbox whose id starts with `prefix`.
    pub fn sandbox(&self, prefix: &str) -> Result<SandboxFolder> {
        let mut found = self.sandboxes()?;
        found.retain(|folder| folder.id.starts_with(prefix));
        match found.len() {
            1 => Ok(found.remove(0)),
            0 => bail!(Failure::usage(format!("this project has no sandbox `{prefix}`"))),
            n => {
                bail!(Failure::usage(format!("{n} sandboxes have ids that start with `{prefix}`")))
            }
        }
    }
}

impl SandboxFolder {
    /// Gives a folder in `scratch` for a sandbox that is only described, and never runs on this machine.
    pub fn imagined(id: &str, scratch: &Path) -> SandboxFolder {
        SandboxFolder { id: id.to_owned(), path: scratch.join(id) }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_compose(&self) -> bool {
        [COMPOSE, COMPOSE_SETUP].contains(&self.id())
    }

    pub fn policy_folder(&self) -> PathBuf {
        self.path.join("policy")
    }

    pub fn policy_path(&self) -> PathBuf {
        self.policy_folder().join(POLICY_FILE)
    }

    pub fn proxy_folder(&self) -> PathBuf {
        self.path.join("proxy")
    }

    /// Returns the path of the current audit log, which is missing if the proxy never started.
    pub fn audit_path(&self) -> PathBuf {
        self.proxy_folder().join(audit::FILE)
    }

    /// Returns when the sandbox's proxy last wrote to the audit log.
    pub fn last_logged(&self) -> Option<SystemTime> {
        fs::metadata(self.audit_path()).and_then(|log| log.modified()).ok()
    }

    /// Returns the sandbox's record. If the record is damaged, this warns and reconstructs one from
    /// the folder.
    pub fn record(&self) -> Result<SandboxRecord> {
        match self.stored_record() {
            Err(error) if error.is::<Damaged>() => {
                warn_of_damage(error);
                Ok(self.reconstructed_record())
            }
            read => read,
        }
    }

    /// Returns the record exactly as the runner wrote it, and fails if it is damaged.
    pub fn stored_record(&self) -> Result<SandboxRecord> {
        let path = self.path.join(RECORD_FILE);
        let record = read_record(&path, RECORD_VERSION).map_err(Damaged::with_repair)?;
        record.with_context(|| format!("{} is gone", path.display()))
    }

    /// Returns the sandbox's record. If the record is damaged, this sets it aside and stores one
    /// that is reconstructed from the folder.
    pub fn mend(&self) -> Result<SandboxRecord> {
        match self.stored_record() {
            Err(error) if error.is::<Damaged>() => {
                let record = self.reconstructed_record();
                set_aside(&self.path.join(RECORD_FILE))?;
                self.write(&record).map(|()| record)
            }
            read => read,
        }
    }

    /// Reconstructs a record from the folder's files. It has no log head, because one that was read
    /// from the log at this point would vouch for nothing.
    fn reconstructed_record(&self) -> SandboxRecord {
        let changed = |path: PathBuf| fs::metadata(path).and_then(|file| file.modified()).ok();
        let time = |time: Option<SystemTime>| time.and_then(|time| time.try_into().ok());
        let started = time(changed(self.path.join(RUNNER_LOCK))).unwrap_or_else(Timestamp::now);
        let lock = File::open(self.path.join(RUNNER_LOCK));
        let may_run = self.is_compose() || lock.is_ok_and(|lock| lock.try_lock_shared().is_err());
        SandboxRecord {
            version: RECORD_VERSION,
            purpose: if self.is_compose() { COMPOSE } else { "unknown" }.to_owned(),
            started,
            ended: (!may_run).then(|| time(self.last_logged()).unwrap_or(started)),
            head: None,
        }
    }

    /// Takes the lock that a sandbox's runner holds for as long as it lives. Returns `None` if that
    /// runner is still alive.
    pub fn claim(&self) -> Result<Option<HeldLock>> {
        let path = self.path.join(RUNNER_LOCK);
        let lock = File::create(&path).and_then(super::lock_if_free);
        Ok(lock.with_context(|| format!("cannot lock {}", path.display()))?.map(HeldLock))
    }

    /// Notes that the sandbox has ended, and where its audit log ended.
    pub fn end(&self, head: Option<Head>) -> Result<()> {
        self.write(&SandboxRecord { ended: Some(Timestamp::now()), head, ..self.mend()? })
    }

    /// Notes that this machine will never have all that the sandbox wrote, and why.
    pub fn note_loss(&self, reason: &str) -> Result<()> {
        write_whole(&self.path.join(LOSS_FILE), reason)
    }

    pub fn loss(&self) -> Result<Option<String>> {
        read_if_present(&self.path.join(LOSS_FILE))
    }

    fn write(&self, record: &SandboxRecord) -> Result<()> {
        write_whole(&self.path.join(RECORD_FILE), serde_json::to_vec_pretty(record)?)
    }
}
