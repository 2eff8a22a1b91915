//! This module stores what `ringwall login` keeps on this machine, for all projects, where only the
//! user can read it.
//!
//! ```text
//! $XDG_STATE_HOME/ringwall/logins/HARNESS/
//!   NAME         a long-lived key, under the name of its variable; or
//!   login.json   the harness's own refreshing login, in the harness's own format
//!   .loans/      a file for each home that has been given that login
//!   .offered/    a second name for the key, if a Compose file mounts it. No login is ever here
//! ```

use std::fs::{self, DirEntry, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::removal::remove_all;
use ringwall_base::sha256;
use ringwall_base::state::{make_private_folder, state_home, write_with_mode};
use ringwall_base::user::User;

use super::value::{SecretValue, Shape};

const LOGIN_FILE: &str = "login.json";
const OFFERED: &str = ".offered";

pub(super) struct CredentialStore {
    pub(super) folder: PathBuf,
}

/// This is a copy of a login's file.
pub(super) struct LoginCopy {
    pub(super) bytes: Vec<u8>,
    /// This is when the file was written. A copy from an engine keeps that as its modification time, but
    /// an agent could set one in the future, so the change time bounds it.
    pub(super) changed: (i64, i64),
}

impl LoginCopy {
    pub(super) fn new(bytes: Vec<u8>, file: &Metadata) -> LoginCopy {
        LoginCopy {
            bytes,
            changed: (file.ctime(), file.ctime_nsec()).min((file.mtime(), file.mtime_nsec())),
        }
    }
}

impl CredentialStore {
    pub(super) fn of(harness: &str) -> Result<CredentialStore> {
        Ok(CredentialStore { folder: state_home()?.join("logins").join(harness) })
    }

    pub(super) fn key(&self, name: &str) -> Result<Option<SecretValue>> {
        let path = self.folder.join(name);
        path.exists().then(|| SecretValue::of_file(&path, Shape::Line)).transpose()
    }

    pub(super) fn login(&self) -> Result<Option<LoginCopy>> {
        let path = self.folder.join(LOGIN_FILE);
        match fs::metadata(&path).and_then(|file| Ok(LoginCopy::new(fs::read(&path)?, &file))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Waits until no other runner refreshes or replaces the credential. Dropping the file ends that.
    pub(super) fn lock(&self) -> Result<File> {
        make_private_folder(&self.folder)?;
        let folder = File::open(&self.folder)?;
        folder.lock().with_context(|| format!("cannot lock {}", self.folder.display()))?;
        Ok(folder)
    }

    pub(super) fn keep_key(&self, name: &str, value: &SecretValue) -> Result<()> {
        self.keep_only(name, value.expose().as_bytes())
    }

    pub(super) fn keep_login(&self, bytes: &[u8]) -> Result<()> {
        self.keep_only(LOGIN_FILE, bytes)
    }

    /// Returns the path of the file which says that `home` has been given the login. No agent can
    /// make that file.
    pub(super) fn loan(&self, home: &Path) -> PathBuf {
        let name = sha256::hex(home.as_os_str().as_encoded_bytes());
        self.folder.join(".loans").join(name)
    }

    pub(super) fn record_loan(&self, home: &Path) -> Result<()> {
        let loan = self.loan(home);
        loan.parent().map(make_private_folder).transpose()?;
        write_with_mode(&loan, "", 0o600)
    }

    pub(super) fn end_loan(&self, home: &Path) -> Result<()> {
        match fs::remove_file(self.loan(home)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.context("cannot end the loan of a login"),
        }
    }

    /// Gives a folder for a proxy to mount, which has the stored key now and whenever that changes.
    pub(super) fn offer(&self) -> Result<PathBuf> {
        let offered = self.folder.join(OFFERED);
        make_private_folder(&offered)?;
        User::current().own(&offered)?;
        self.update_offer().map(|()| offered)
    }

    /// Deletes the stored credential, and says whether there was one.
    pub(super) fn forget(&self) -> Result<bool> {
        let mut entries = list(&self.folder)?;
        entries.retain(|entry| entry.file_name() != OFFERED);
        entries.iter().try_for_each(|entry| remove_all(&entry.path()))?;
        // This fails if a Compose file mounts a part of the folder, which must then stay.
        let _ = fs::remove_dir(&self.folder);
        self.update_offer().map(|()| !entries.is_empty())
    }

    fn update_offer(&self) -> Result<()> {
        let offered = self.folder.join(OFFERED);
        list(&offered)?.iter().try_for_each(|entry| fs::remove_file(entry.path()))?;
        for entry in list(&self.folder)?.into_iter().filter(|_| offered.exists()) {
            let name = entry.file_name();
            if name != LOGIN_FILE && !name.as_encoded_bytes().starts_with(b".") {
                fs::hard_link(entry.path(), offered.join(name))?;
                User::current().own(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Stores one credential and removes any other. The latest one counts, whatever its kind.
    fn keep_only(&self, name: &str, bytes: &[u8]) -> Result<()> {
        make_private_folder(&self.folder)?;
        write_with_mode(&self.folder.join(name), bytes, 0o600)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            // A name that starts with a dot is one of the folders, or another runner's draft.
            if entry.file_name() != name && !entry.file_name().as_encoded_bytes().starts_with(b".")
            {
                fs::remove_file(entry.path())?;
            }
        }
        self.update_offer()
    }
}

/// Lists a folder, which is empty if it is not there.
fn list(folder: &Path) -> Result<Vec<DirEntry>> {
    match fs::read_dir(folder).and_then(Iterator::collect) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", folder.display())),
    }
}
