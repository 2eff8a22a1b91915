//! This module holds what `ringwall login` does with each kind of credential.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use ringwall_base::user::User;

use super::home::{AgentHome, MAX_LOGIN_BYTES};
pub use super::login_policy::policy;
use super::preset::{self, Preset};
use super::shape;
pub use super::shape::is_cut;
use super::store::CredentialStore;
pub use super::value::MAX_BYTES;

pub struct HarnessLogin {
    name: &'static str,
    preset: &'static Preset,
    store: CredentialStore,
}

/// This says what kind of credential was stored.
pub enum StoredCredential {
    /// A long-lived key was stored. The variable with this name will hold its placeholder.
    Key(&'static str),
    /// A refreshing login was stored, which the runner keeps from agents.
    LoginOnHost,
    /// A refreshing login was stored, which agents can read.
    Login,
}

/// Returns the names that `ringwall login` takes.
pub fn names() -> Vec<&'static str> {
    preset::all().map(|(name, _)| name).collect()
}

impl HarnessLogin {
    pub fn find(name: &str) -> Result<HarnessLogin> {
        let found = preset::all().find(|(known, _)| *known == name);
        let (name, preset) =
            found.with_context(|| Failure::usage(format!("there is no harness {name}")))?;
        Ok(HarnessLogin { name, preset, store: CredentialStore::of(name)? })
    }

    /// Returns what the user should know before the harness's own login, if it has one.
    pub fn advice(&self) -> Option<&'static str> {
        Some(&self.preset.login.as_ref()?.advice)
    }

    /// Returns the command of the harness's own login, followed by the command that checks it, if
    /// there is one.
    pub fn command(&self) -> Result<Vec<String>> {
        let login = self.preset.login.as_ref().context("it has no login of its own")?;
        if login.check.is_empty() {
            return Ok(login.command.clone());
        }
        let line =
            |command_line: &[String]| shlex::try_join(command_line.iter().map(String::as_str));
        let script = format!("{} && {}", line(&login.command)?, line(&login.check)?);
        Ok(vec!["sh".to_owned(), "-c".to_owned(), script])
    }

    /// Returns the file that the login's command leaves in the home. If there is none, the command
    /// prints a key.
    pub fn file(&self) -> Option<&'static str> {
        self.preset.login.as_ref()?.file.as_deref()
    }

    /// Stores what `input` holds: a key, or the file of a login that was made elsewhere.
    pub fn keep_input(&self, input: impl Read) -> Result<StoredCredential> {
        let mut bytes = Vec::new();
        input.take(MAX_LOGIN_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_LOGIN_BYTES,
            Failure::usage(format!("stdin is longer than {} KiB", MAX_LOGIN_BYTES >> 10))
        );
        let text = str::from_utf8(&bytes).context(Failure::usage("stdin is not UTF-8 text"))?;
        let text = text.trim_start_matches('\u{feff}');
        if self.file().is_some() && text.trim_start().starts_with('{') {
            self.keep_checked_login(text.as_bytes(), Failure::usage("stdin holds no login"))
        } else {
            self.keep_key(text)
        }
    }

    /// Stores a long-lived key. A key that does not start as the provider's do may be a gateway's
    /// or a mistake, so the user is asked if there is a terminal.
    pub fn keep_key(&self, text: &str) -> Result<StoredCredential> {
        let value = shape::key(self.name, text)?;
        if let Err(doubt) = self.check_start(value.expose()) {
            ui::warn(format_args!("{doubt}, so it is of use only if it is a gateway's"));
            if ui::confirm("Keep it?")? == Some(false) {
                bail!(Failure::no("nothing was kept"));
            }
        }
        let key = self.preset.keys.iter().find(|key| value.expose().starts_with(&key.prefix));
        let name = &key.context(Failure::usage("that is not a key of this harness"))?.name;
        let _alone = self.store.lock()?;
        self.store.keep_key(name, &value)?;
        Ok(StoredCredential::Key(name))
    }

    /// Stores the key that the harness's own login printed, which must start as the provider's keys
    /// do.
    pub fn keep_printed_key(&self, text: &str) -> Result<StoredCredential> {
        self.check_start(text)?;
        self.keep_key(text)
    }

    fn check_start(&self, key: &str) -> Result<()> {
        let starts = &self.preset.key_starts;
        ensure!(
            starts.iter().any(|start| key.starts_with(start)),
            Failure::usage(format!("it does not start with {}", starts.join(" or ")))
        );
        Ok(())
    }

    /// Stores the login that the harness's command left at `file` in `home`.
    pub fn keep_login(&self, home: &Path, file: &str, user: User) -> Result<StoredCredential> {
        let missing = || Failure::no(format!("the harness left no login in ~/{file}"));
        let login = AgentHome::open(home, user)?.read(file).with_context(missing)?;
        self.keep_checked_login(&login.bytes, missing())
    }

    fn keep_checked_login(&self, bytes: &[u8], otherwise: Failure) -> Result<StoredCredential> {
        let tokens = self.preset.login.as_ref().map_or(&[][..], |login| &login.tokens);
        shape::check_login(bytes, tokens).context(otherwise)?;
        let _alone = self.store.lock()?;
        self.store.keep_login(bytes)?;
        let is_on_host = self.preset.login.as_ref().is_some_and(|login| login.on_host.is_some());
        Ok(if is_on_host { StoredCredential::LoginOnHost } else { StoredCredential::Login })
    }

    /// Deletes the stored credential, and says whether there was one.
    pub fn forget(&self) -> Result<bool> {
        let _alone = self.store.folder.exists().then(|| self.store.lock()).transpose()?;
        self.store.forget()
    }
}
