//! This is the one HTTP client for forges and trackers. A client holds one token, and sends it to
//! only one origin.
//!
//! Its calls block. From an async task, make them through [`blocking`].

mod pages;
mod reply;
mod transport;
mod variables;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use ureq::http::Method;
use url::Url;

pub use self::pages::MAX_PAGES;
use self::reply::Reply;
pub use self::reply::{RequestError, status_of};
use self::transport::Transport;
pub use self::variables::{address, variable};

/// With pauses of 1, 2 and 4 s, this many tries outlast a brief outage. The caller reports a longer
/// one.
const TRIES: u32 = 4;

/// GitHub and Linear limit requests by the hour, so no honest wait is longer than this.
const MAX_RATE_WAIT: Duration = Duration::from_mins(65);
const MAX_RATE_WAITS: u32 = 5;

/// A renamed repository takes one redirect, and a moved issue takes two.
const MAX_REDIRECTS: u32 = 5;

/// This many responses cover everything that one poll of `ringwall watch` reads.
const MAX_REMEMBERED: usize = 1000;

/// Credentials are a token, and what to tell the user if the token is refused.
#[derive(Clone)]
pub struct Credentials {
    /// This is the whole value of the `Authorization` header.
    pub authorization: String,
    /// This says where the token came from, such as `GITHUB_TOKEN`.
    pub source: String,
    /// This describes the rights that the token must have.
    pub needs: &'static str,
}

pub struct Client {
    /// Messages call the service by this name.
    name: String,
    /// Paths are relative to this address, which ends in a slash.
    base: Url,
    login: Credentials,
    transport: Transport,
    write_pause: Duration,
    /// This is when the last write was sent. The mutex is held during each request, so that
    /// requests go one at a time.
    turn: Mutex<Option<Instant>>,
    /// These are earlier responses that have an ETag. Asking whether one is still current does not
    /// count against a rate limit.
    remembered: Mutex<HashMap<Url, Reply>>,
    /// This counts the rate limits that the client has waited out.
    waits: AtomicU32,
}

impl Client {
    pub fn new(name: impl ToString, base: Url, login: Credentials) -> Result<Client> {
        if !login.authorization.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let message = format!("{} has characters that no token has", login.source);
            bail!(Failure::usage(message).hint("copy the token again"));
        }
        Ok(Client {
            name: name.to_string(),
            transport: Transport::to(&base),
            base,
            login,
            write_pause: Duration::ZERO,
            turn: Mutex::default(),
            remembered: Mutex::default(),
            waits: AtomicU32::default(),
        })
    }

    /// Makes the client wait at least `write_pause` between two writes.
    pub fn paced(self, write_pause: Duration) -> Client {
        Client { write_pause, ..self }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(&self.read(self.url(path)?)?)
    }

    /// Reads `path`, or returns `None` if it does not exist or the token may not see it.
    pub fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        unless_missing(self.get(path))
    }

    /// Sends a GraphQL query that changes nothing, and returns its `data`.
    pub fn query<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
        variables: Value,
    ) -> Result<T> {
        let (url, body) = (self.url(path)?, json!({ "query": query, "variables": variables }));
        let reply = self.patiently(|| self.exchange(&Method::POST, url.clone(), Some(&body)))?;
        let mut answer: Value = self.parse(&reply)?;
        serde_json::from_value(answer["data"].take()).with_context(|| self.strange(&reply))
    }

    /// Downloads a file, such as a log. The file is often on another host, which is not sent the
    /// token.
    pub fn download(&self, path: &str) -> Result<String> {
        let url = self.url(path)?;
        self.patiently(|| {
            let mut reply = self.send(&Method::GET, &url, None)?;
            if let Some(elsewhere) = reply.location().filter(|to| to.scheme() == url.scheme()) {
                reply = self.transport.send(&Method::GET, &elsewhere, &[], None)?;
            }
            Ok(String::from_utf8_lossy(&self.accept(reply)?.body).into_owned())
        })
    }

    /// Sends a write that has the same effect however often it is sent, and tries again after a
    /// temporary failure.
    pub fn set(&self, method: Method, path: &str, body: &Value) -> Result<()> {
        self.patiently(|| self.write(method.clone(), path, body))
    }

    /// Sends a write that must not happen twice, and does not try again. [`Client::once`] can
    /// repeat it safely.
    pub fn write(&self, method: Method, path: &str, body: &Value) -> Result<()> {
        self.exchange(&method, self.url(path)?, Some(body)).map(drop)
    }

    /// Sends a write as [`Client::write`] does, but only if `is_wanted` says so at the moment of
    /// sending. Returns whether it was sent.
    pub fn write_if(
        &self,
        is_wanted: impl Fn() -> Result<bool>,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<bool> {
        // If `is_wanted` had to wait for a rate limit, what it read before the wait can be an hour
        // old.
        let is_wanted_now = || {
            let waits = self.waits.load(Ordering::Relaxed);
            Ok(is_wanted()? && self.waits.load(Ordering::Relaxed) == waits)
        };
        Ok(self.exchange_if(is_wanted_now, &method, self.url(path)?, Some(body))?.is_some())
    }

    /// Makes a write happen exactly once. Before each try it asks `is_done` whether the write has
    /// happened, since a response can be lost, and an earlier runner may have been killed.
    pub fn once(
        &self,
        is_done: impl Fn() -> Result<bool>,
        write: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let mut tried = 0;
        while !is_done()? {
            tried += 1;
            match write() {
                Err(error) if RequestError::may_pass(&error) && tried < TRIES => back_off(tried),
                // The server may have refused this try because an earlier, slow one had taken
                // effect.
                Err(_) if tried > 1 && is_done()? => break,
                ended => return ended,
            }
        }
        Ok(())
    }

    fn url(&self, path: &str) -> Result<Url> {
        Ok(self.base.join(path)?)
    }

    fn read(&self, url: Url) -> Result<Reply> {
        self.patiently(|| self.exchange(&Method::GET, url.clone(), None))
    }

    fn patiently<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for tried in 1..TRIES {
            match attempt() {
                Err(error) if RequestError::may_pass(&error) => back_off(tried),
                ended => return ended,
            }
        }
        attempt()
    }

    fn exchange(&self, method: &Method, url: Url, body: Option<&Value>) -> Result<Reply> {
        let reply = self.exchange_if(|| Ok(true), method, url, body)?;
        Ok(reply.expect("a request that is always wanted is sent"))
    }

    /// Sends one request, following redirects and waiting out rate limits. Sending it again is safe
    /// in both cases, because the server has written nothing. Returns `None` if `is_wanted` says no
    /// before a send.
    fn exchange_if(
        &self,
        is_wanted: impl Fn() -> Result<bool>,
        method: &Method,
        mut url: Url,
        body: Option<&Value>,
    ) -> Result<Option<Reply>> {
        let (mut redirects, mut waits) = (0, 0);
        while is_wanted()? {
            let reply = self.send(method, &url, body)?;
            let keeps_method = method == Method::GET || matches!(reply.status, 307 | 308);
            if let Some(to) = reply.location().filter(|_| keeps_method && redirects < MAX_REDIRECTS)
            {
                (url, redirects) = (to, redirects + 1);
            } else if let Some(wait) = reply.rate_limit(waits) {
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
                return self.accept(reply).map(Some);
            }
        }
        Ok(None)
    }

    /// Sends one request. This is the only place that adds the token to a request.
    fn send(&self, method: &Method, url: &Url, body: Option<&Value>) -> Result<Reply> {
        if url.origin() != self.base.origin() {
            let to = url.origin().ascii_serialization();
            let message = format!("{} redirects to {to}, and the token does not follow", self.name);
            bail!(Failure::system(message).hint("if it has moved, give Ringwall the new address"));
        }
        let mut last_write = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        if method != Method::GET && body.is_none_or(|body| body.get("query").is_none()) {
            sleep(
                last_write
                    .map_or(Duration::ZERO, |it| self.write_pause.saturating_sub(it.elapsed())),
            );
            *last_write = Some(Instant::now());
        }
        let mut remembered = self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        let known = remembered.get(url).filter(|_| method == Method::GET);
        let mut headers = vec![("authorization", self.login.authorization.as_str())];
        headers.extend(known.and_then(|known| Some(("if-none-match", known.header("etag")?))));
        let reply = self.transport.send(method, url, &headers, body).with_context(|| {
            let at = self.base.origin().ascii_serialization();
            Failure::system(format!("cannot reach {} at {at}", self.name))
        })?;
        if let Some(known) = known.filter(|_| reply.status == 304) {
            return Ok(known.clone());
        }
        if method == Method::GET && reply.status == 200 && reply.header("etag").is_some() {
            if remembered.len() == MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(url.clone(), reply.clone());
        }
        Ok(reply)
    }

    fn accept(&self, reply: Reply) -> Result<Reply> {
        let Credentials { authorization, source, needs } = &self.login;
        let token = authorization.rsplit(' ').next().unwrap_or(authorization);
        let Some(fault) = reply.fault(token) else { return Ok(reply) };
        let (name, request) = (&self.name, format!("{} {}", reply.method, reply.url.path()));
        let failure = match fault.status {
            Some(401) => Failure::system(format!("{name} does not accept the token from {source}"))
                .hint(format!("it may have expired; make a new one, with {needs}")),
            Some(403) => Failure::system(format!("{name} does not let this token {request}"))
                .hint(format!("the token from {source} needs {needs}")),
            _ => Failure::system(format!("{name} refused {request}")),
        };
        Err(anyhow::Error::new(fault).context(failure))
    }

    fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        serde_json::from_slice(&reply.body).with_context(|| self.strange(reply))
    }

    fn strange(&self, reply: &Reply) -> Failure {
        Failure::system(format!("the answer from {} is not that of {}'s API", reply.url, self.name))
            .hint("check the address, and that no login page stands before it")
    }
}

/// Requests `url` without a token, and returns the status, the headers and the JSON body.
pub fn probe(url: &Url) -> Result<(u16, ureq::http::HeaderMap, Value)> {
    let reply = Transport::to(url).send(&Method::GET, url, &[], None)?;
    Ok((reply.status, reply.headers, serde_json::from_slice(&reply.body).unwrap_or_default()))
}

pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(status_of(&error), Some(404 | 410)) => Ok(None),
        other => other.map(Some),
    }
}

/// Encodes text as one segment of a path, or as one value of a query.
pub fn encode(text: &str) -> String {
    const OTHERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, OTHERS).to_string()
}

/// Runs blocking calls outside the async runtime's threads, so that a slow server holds up nothing
/// else.
pub async fn blocking<T: Send + 'static>(
    calls: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(calls).await?
}

fn back_off(tried: u32) {
    sleep(Duration::from_secs(1 << (tried - 1)));
}
