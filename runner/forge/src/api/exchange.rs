//! This module carries out one request: it adds the token, follows redirects, waits out rate
//! limits, and turns a refusal into an error.

use std::sync::atomic::Ordering;
use std::sync::{MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use serde_json::Value;
use url::Url;

use super::response::Response;
use super::{Client, Credentials, Method};

/// GitHub and Linear limit requests by the hour, so no honest wait is longer than this.
const MAX_RATE_WAIT: Duration = Duration::from_mins(65);

const MAX_RATE_WAITS: u32 = 5;

/// A renamed repository takes one redirect, and a moved issue takes two.
const MAX_REDIRECTS: u32 = 5;

/// This many responses cover everything that one poll of `ringwall watch` reads.
const MAX_REMEMBERED: usize = 1000;

impl Client {
    pub(super) fn exchange(
        &self,
        method: &Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Response> {
        let response = self.exchange_if(|| Ok(true), method, url, body)?;
        Ok(response.expect("a request that is always wanted is sent"))
    }

    /// Sends one request, following redirects, renewing an expired token and waiting out rate
    /// limits. Sending it again is safe in each case, because the server has written nothing.
    /// Returns `None` if `is_wanted` says no before a send.
    pub(super) fn exchange_if(
        &self,
        is_wanted: impl Fn() -> Result<bool>,
        method: &Method,
        mut url: Url,
        body: Option<&Value>,
    ) -> Result<Option<Response>> {
        let mut redirects = 0;
        let mut waits = 0;
        let mut may_renew = true;
        while is_wanted()? {
            let response = self.send(method, &url, body)?;
            let keeps_method = method == Method::GET || matches!(response.status, 307 | 308);
            if let Some(to) =
                response.location().filter(|_| keeps_method && redirects < MAX_REDIRECTS)
            {
                (url, redirects) = (to, redirects + 1);
            } else if response.status == 401 && may_renew && self.renew() {
                may_renew = false;
            } else if let Some(wait) = response.rate_limit(waits) {
                let length = humantime::format_duration(Duration::from_secs(wait.as_secs()));
                if wait > MAX_RATE_WAIT || waits == MAX_RATE_WAITS {
                    let message = format!("{} limits this token for {length} more", self.name);
                    bail!(Failure::system(message).hint("run the same command again later"));
                }
                ui::note(format_args!("{} asks for a pause of {length}.", self.name));
                sleep(wait);
                waits += 1;
                self.waits.fetch_add(1, Ordering::Relaxed);
            } else {
                return self.accept(response).map(Some);
            }
        }
        Ok(None)
    }

    fn credentials(&self) -> MutexGuard<'_, Credentials> {
        self.credentials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether there is a newer token to try.
    fn renew(&self) -> bool {
        let mut credentials = self.credentials();
        let newer = (self.renewal)(&credentials.authorization);
        newer.map(|newer| credentials.authorization = newer).is_some()
    }

    /// Sends one request. This is the only place that adds the token to a request.
    pub(super) fn send(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Response> {
        if url.origin() != self.base.origin() {
            let to = url.origin().ascii_serialization();
            let message = format!("{} redirects to {to}, and the token does not follow", self.name);
            bail!(Failure::system(message).hint("if it has moved, give Ringwall the new address"));
        }
        let mut last_write = self.last_write.lock().unwrap_or_else(PoisonError::into_inner);
        if method != Method::GET && body.is_none_or(|body| body.get("query").is_none()) {
            sleep(
                last_write
                    .map_or(Duration::ZERO, |sent| self.write_pause.saturating_sub(sent.elapsed())),
            );
            *last_write = Some(Instant::now());
        }
        let mut remembered = self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        let known = remembered.get(url).filter(|_| method == Method::GET);
        let authorization = self.credentials().authorization.clone();
        let mut headers = vec![("authorization", authorization.as_str())];
        headers.extend(known.and_then(|known| Some(("if-none-match", known.header("etag")?))));
        let response = self.transport.send(method, url, &headers, body).with_context(|| {
            let at = self.base.origin().ascii_serialization();
            Failure::system(format!("cannot reach {} at {at}", self.name))
        })?;
        if let Some(known) = known.filter(|_| response.status == 304) {
            return Ok(known.clone());
        }
        if method == Method::GET && response.status == 200 && response.header("etag").is_some() {
            if remembered.len() == MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(url.clone(), response.clone());
        }
        Ok(response)
    }

    pub(super) fn accept(&self, response: Response) -> Result<Response> {
        let Credentials { authorization, source, needs } = &*self.credentials();
        let token = authorization.rsplit(' ').next().unwrap_or(authorization);
        let Some(error) = response.error(token) else { return Ok(response) };
        let name = &self.name;
        let request = format!("{} {}", response.method, response.url.path());
        let failure = match error.status {
            Some(401) => Failure::system(format!("{name} does not accept the token from {source}"))
                .hint(format!("it may have expired; make a new one, with {needs}")),
            Some(403) => Failure::system(format!("{name} does not let this token {request}"))
                .hint(format!("the token from {source} needs {needs}")),
            _ => Failure::system(format!("{name} refused {request}")),
        };
        Err(anyhow::Error::new(error).context(failure))
    }
}
