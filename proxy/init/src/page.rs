//! Talks to the page that the proxy serves inside the cell.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, anyhow, bail, ensure};
use ringwall_protocol::page::HOST;
use serde::de::DeserializeOwned;

use crate::dns::Resolver;

/// Init waits this long for the wall and the proxy, because the three containers start side by
/// side, on a machine that may be busy.
const START_WAIT: Duration = Duration::from_secs(30);

/// Init pauses this long between tries while the wall has no rules yet, since each try then fails
/// at once.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// Init waits this long for the first look-up. After each one that goes unanswered, it waits twice
/// as long.
const FIRST_LOOK_UP_TIMEOUT: Duration = Duration::from_millis(250);

/// This is longer than the proxy's own deadline for trying the allowed hosts, which is its slowest
/// answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// This is far more than the settings of a policy with a company's whole list of roots.
const MAX_ANSWER: u64 = 16 << 20;

const MAX_HEADERS: usize = 32;

pub(crate) struct PageClient {
    pub(crate) resolver: Resolver,
    address: Ipv4Addr,
}

impl PageClient {
    /// Waits for the wall and the proxy, either of which may still be starting.
    pub(crate) fn find() -> anyhow::Result<Self> {
        let resolver = Resolver::from_system()?;
        let wait = start_wait()?;
        let deadline = Instant::now() + wait;
        let mut timeout = FIRST_LOOK_UP_TIMEOUT;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let cause = match resolver.look_up(HOST, timeout.min(left).max(FIRST_LOOK_UP_TIMEOUT)) {
                Ok(Some(address)) => return Ok(Self { resolver, address }),
                Ok(None) => bail!("the name server is not Ringwall's: it does not know {HOST}"),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    timeout *= 2;
                    "the proxy does not answer: see the log of its container".to_owned()
                }
                Err(error) => {
                    thread::sleep(RETRY_PAUSE);
                    format!("the wall's rules are missing: DNS is not captured ({error})")
                }
            };
            ensure!(Instant::now() < deadline, "after {} s, {cause}", wait.as_secs());
        }
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, method: &str, path: &str) -> anyhow::Result<T> {
        serde_json::from_slice(&self.send(method, path, "")?)
            .context("the proxy is from another version of Ringwall")
    }

    pub(crate) fn send(&self, method: &str, path: &str, body: &str) -> anyhow::Result<Vec<u8>> {
        // The request is HTTP/1.0, so that the answer is not chunked and ends with the connection.
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: {HOST}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        self.exchange(&request).map_err(|error| anyhow!("the proxy's page failed: {error}"))
    }

    fn exchange(&self, request: &str) -> anyhow::Result<Vec<u8>> {
        let mut stream = TcpStream::connect_timeout(&(self.address, 80).into(), ANSWER_TIMEOUT)?;
        stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        stream.write_all(request.as_bytes())?;
        let mut answer = Vec::new();
        stream.take(MAX_ANSWER).read_to_end(&mut answer)?;

        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = head.parse(&answer)? else {
            bail!("the answer was cut short");
        };
        let status = head.code.unwrap_or_default();
        let body = &answer[length..];
        ensure!((200..300).contains(&status), "{status} {}", String::from_utf8_lossy(body).trim());
        Ok(body.into())
    }
}

/// Gives the time to wait for the wall and the proxy. `RINGWALL_PROOF_WAIT` can only shorten it.
fn start_wait() -> anyhow::Result<Duration> {
    let Some(seconds) = env::var("RINGWALL_PROOF_WAIT").ok().filter(|text| !text.is_empty()) else {
        return Ok(START_WAIT);
    };
    let seconds = seconds.parse().context("RINGWALL_PROOF_WAIT must be a number of seconds")?;
    Ok(START_WAIT.min(Duration::from_secs(seconds)))
}
