//! This is the one HTTP client for forges and trackers. A client holds one token, and sends it to
//! only one origin.
//!
//! Its calls block. From an async task, make them through [`blocking`].

mod exchange;
mod pages;
mod response;
mod transport;
mod variables;

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ringwall_base::error::Failure;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use ureq::http::Method;
use url::Url;

pub use self::pages::MAX_PAGES;
use self::response::Response;
pub use self::response::{RequestError, says, status_of};
use self::transport::HttpClient;
pub use self::variables::{address, variable};

/// With pauses of 1, 2 and 4 s, this many tries outlast a brief outage. The caller reports a longer
/// one.
const TRIES: u32 = 4;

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

/// A renewal is given the `Authorization` header that was refused, and returns a newer one if there
/// is one.
type Renewal = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

pub struct Client {
    /// Messages call the service by this name.
    name: String,
    /// Paths are relative to this address, which ends in a slash.
    base: Url,
    credentials: Mutex<Credentials>,
    renewal: Renewal,
    transport: HttpClient,
    write_pause: Duration,
    /// This is when the last write was sent. The mutex is held during each request, so that
    /// requests go one at a time.
    last_write: Mutex<Option<Instant>>,
    /// These are earlier responses that have an ETag. Asking whether one is still current does not
    /// count against a rate limit.
    remembered: Mutex<HashMap<Url, Response>>,
    /// This counts the rate limits that the client has waited out.
    waits: AtomicU32,
}

impl Client {
    pub fn new(name: impl ToString, base: Url, credentials: Credentials) -> Result<Client> {
        if !credentials.authorization.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let message = format!("{} has characters that no token has", credentials.source);
            bail!(Failure::usage(message).hint("copy the token again"));
        }
        Ok(Client {
            name: name.to_string(),
            transport: HttpClient::to(&base),
            base,
            credentials: Mutex::new(credentials),
            renewal: Box::new(|_| None),
            write_pause: Duration::ZERO,
            last_write: Mutex::default(),
            remembered: Mutex::default(),
            waits: AtomicU32::default(),
        })
    }

    /// Makes the client wait at least `write_pause` between two writes.
    pub fn paced(self, write_pause: Duration) -> Client {
        Client { write_pause, ..self }
    }

    /// Makes the client ask `renewal` for a new token whenever its own is refused.
    pub fn renewed_by(
        self,
        renewal: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Client {
        Client { renewal: Box::new(renewal), ..self }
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
        let url = self.url(path)?;
        let body = json!({ "query": query, "variables": variables });
        let response =
            self.with_retries(|| self.exchange(&Method::POST, url.clone(), Some(&body)))?;
        let mut answer: Value = self.parse(&response)?;
        serde_json::from_value(answer["data"].take()).with_context(|| self.not_the_api(&response))
    }

    /// Downloads a file, such as a log. The file is often on another host, which is not sent the
    /// token.
    pub fn download(&self, path: &str) -> Result<String> {
        let url = self.url(path)?;
        self.with_retries(|| {
            let mut response = self.send(&Method::GET, &url, None)?;
            if let Some(elsewhere) = response.location().filter(|to| to.scheme() == url.scheme()) {
                response = self.transport.send(&Method::GET, &elsewhere, &[], None)?;
            }
            Ok(String::from_utf8_lossy(&self.accept(response)?.body).into_owned())
        })
    }

    /// Sends a write that has the same effect however often it is sent, and tries again after a
    /// temporary failure.
    pub fn set(&self, method: Method, path: &str, body: &Value) -> Result<()> {
        self.with_retries(|| self.write(method.clone(), path, body))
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
                Err(error) if RequestError::is_temporary(&error) && tried < TRIES => {
                    back_off(tried)
                }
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

    fn read(&self, url: Url) -> Result<Response> {
        self.with_retries(|| self.exchange(&Method::GET, url.clone(), None))
    }

    fn with_retries<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for tried in 1..TRIES {
            match attempt() {
                Err(error) if RequestError::is_temporary(&error) => back_off(tried),
                ended => return ended,
            }
        }
        attempt()
    }

    fn parse<T: DeserializeOwned>(&self, response: &Response) -> Result<T> {
        serde_json::from_slice(&response.body).with_context(|| self.not_the_api(response))
    }

    fn not_the_api(&self, response: &Response) -> Failure {
        Failure::system(format!(
            "the answer from {} is not that of {}'s API",
            response.url, self.name
        ))
        .hint("check the address, and that no login page stands before it")
    }
}

/// Requests `url` without a token, and returns the status, the headers and the JSON body.
pub fn probe(url: &Url) -> Result<(u16, ureq::http::HeaderMap, Value)> {
    let response = HttpClient::to(url).send(&Method::GET, url, &[], None)?;
    Ok((
        response.status,
        response.headers,
        serde_json::from_slice(&response.body).unwrap_or_default(),
    ))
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
