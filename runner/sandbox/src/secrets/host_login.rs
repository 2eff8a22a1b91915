//! This module refreshes a login that stays on this machine, and brings each new access token to a
//! sandbox's proxy.
//!
//! A refresh makes the old refresh token invalid, and using that again ends the whole login. So every
//! runner refreshes under one lock, and only if the stored login still needs it then.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use ringwall_base::state::SandboxFolder;
use ringwall_base::{https, ui};
use ringwall_protocol::audit::Fields;
use serde_json::Value as Json;
use tokio::time::sleep;
use url::Url;

use super::Secrets;
use super::on_host::OnHost;
use super::store::CredentialStore;
use super::value::SecretValue;
use crate::audit::AuditReader;
use crate::engine::Instance;

const TICK: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(30);

/// After a failure the refresh is tried again this soon.
const RETRY_TIME: Duration = Duration::from_secs(60);

/// An agent can provoke a 401, so one causes a refresh only this long after the last.
const LEAST_AGE: SignedDuration = SignedDuration::from_mins(1);

/// The proxy has this value while a login has no access token.
const NO_TOKEN: &str = "ringwall-has-no-token-yet";

#[derive(Clone)]
pub(super) struct HostLogin {
    pub(super) harness: &'static str,
    pub(super) description: &'static OnHost,
    /// The sandbox's proxy has this access token.
    given: String,
    failed_at: Option<Instant>,
}

impl HostLogin {
    pub(super) fn new(harness: &'static str, description: &'static OnHost) -> Result<Self> {
        let mut login = Self { harness, description, given: String::new(), failed_at: None };
        login.take_stored_token()?;
        Ok(login)
    }

    pub(super) fn secret(&self) -> Result<(String, SecretValue)> {
        Ok((self.description.secret.clone(), SecretValue::new(self.given.as_bytes())?))
    }

    pub(super) fn agents_file(&self) -> Result<String> {
        Ok(self.description.agents_file(&self.stored()?).to_string())
    }

    /// Refreshes the login if that is due, or if the provider `was_refused` the token that the proxy
    /// has. Says whether there is a new token for the proxy.
    pub(super) async fn update(&mut self, was_refused: bool) -> Result<bool> {
        let may_try = self.failed_at.is_none_or(|at| at.elapsed() >= RETRY_TIME);
        if may_try && self.needs_refresh(&self.stored()?, was_refused) {
            let login = self.clone();
            // A thread is never cancelled, so new tokens are stored even if the sandbox ends meanwhile.
            let refreshed = tokio::task::spawn_blocking(move || login.refresh(was_refused)).await?;
            if let Some(error) = refreshed.as_ref().err().filter(|_| self.failed_at.is_none()) {
                let harness = self.harness;
                ui::warn(format_args!(
                    "cannot refresh your {harness} login: {error:#}. If that lasts, run `ringwall login {harness}`"
                ));
            }
            self.failed_at = refreshed.err().map(|_| Instant::now());
        }
        self.take_stored_token()
    }

    fn take_stored_token(&mut self) -> Result<bool> {
        let stored = self.stored()?;
        let token = self.description.access_token(&stored).unwrap_or(NO_TOKEN);
        Ok(std::mem::replace(&mut self.given, token.to_owned()) != token)
    }

    /// Returns the stored login, which is null once the user has had it forgotten.
    fn stored(&self) -> Result<Json> {
        let Some(file) = CredentialStore::of(self.harness)?.login()? else { return Ok(Json::Null) };
        serde_json::from_slice(&file.bytes).context("the stored login is not JSON")
    }

    fn needs_refresh(&self, stored: &Json, was_refused: bool) -> bool {
        let now = Timestamp::now();
        let is_old = self
            .description
            .refreshed_at(stored)
            .is_none_or(|at| now.duration_since(at) >= LEAST_AGE);
        let is_dead =
            was_refused && is_old && self.description.access_token(stored) == Some(&self.given);
        !stored.is_null() && (is_dead || self.description.due(stored) <= now)
    }

    fn refresh(&self, was_refused: bool) -> Result<()> {
        let store = CredentialStore::of(self.harness)?;
        let _alone = store.lock()?;
        let mut stored = self.stored()?;
        if !self.needs_refresh(&stored, was_refused) {
            return Ok(());
        }
        let url = self.token_url()?;
        let fields = self.description.refresh_request(&stored)?;
        let request = https::client(&url, DEADLINE).post(url.as_str());
        let mut response = match self.description.is_form {
            true => request.send_form(fields)?,
            false => {
                request.content_type("application/json").send(serde_json::to_string(&fields)?)?
            }
        };
        let status = response.status();
        ensure!(status.is_success(), "{} answered {status}", url.authority());
        let answer = serde_json::from_slice(&response.body_mut().read_to_vec()?);
        let answer = answer.ok().context("the answer is not JSON")?;
        self.description.take_answer(&mut stored, &answer, Timestamp::now())?;
        store.keep_login(&serde_json::to_vec_pretty(&stored)?)
    }

    fn token_url(&self) -> Result<Url> {
        let OnHost { token_url, token_url_variable, .. } = self.description;
        let chosen = token_url_variable.as_ref().and_then(|name| std::env::var(name).ok());
        let url = chosen.filter(|url| !url.is_empty()).as_ref().unwrap_or(token_url).parse().ok();
        url.filter(https::is_private).context("its server has no https:// address")
    }
}

/// These are the logins of one sandbox that stay on this machine.
#[derive(Clone, Default)]
pub struct HostLogins(pub(super) Vec<HostLogin>);

impl HostLogins {
    /// Keeps the proxy's tokens fresh for as long as its sandbox lives.
    pub(crate) async fn keep_fresh(
        mut self,
        instance: &dyn Instance,
        folder: &SandboxFolder,
    ) -> Result<Infallible> {
        let mut log = AuditReader::open(&folder.audit_path());
        while !self.0.is_empty() {
            sleep(TICK).await;
            let refused = secrets_refused(&mut log)?;
            for login in &mut self.0 {
                let mut next = login.clone();
                let renewed = async {
                    if next.update(refused.contains(&login.description.secret)).await? {
                        let values = [next.secret()?].into();
                        instance.take_secrets(&Secrets { values, ..Secrets::default() }).await?;
                    }
                    anyhow::Ok(())
                };
                // After a failure the proxy still has its last token, and the next turn tries again.
                if renewed.await.is_ok() {
                    *login = next;
                }
            }
        }
        std::future::pending().await
    }
}

/// Returns the secrets that origins have answered with 401 since `log` was last read.
fn secrets_refused(log: &mut AuditReader) -> Result<Vec<String>> {
    let mut names = Vec::new();
    while let Some(record) = log.next_record()? {
        if let Fields::Response(response) = record.fields {
            names.extend(response.secret.filter(|_| response.status == Some(401)));
        }
    }
    Ok(names)
}
