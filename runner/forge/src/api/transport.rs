//! This module sends one HTTP request, and reads its response.

use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_base::https;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request};
use url::Url;

use super::response::{RequestError, Response};

/// Forges end a request themselves after 10 to 60 s.
const REQUEST_DEADLINE: Duration = Duration::from_secs(120);

/// This limit fits a hundred issues of the greatest length, or a long CI log.
const MAX_RESPONSE_BYTES: u64 = 64 << 20;

pub(super) struct HttpClient(Agent);

impl HttpClient {
    pub(super) fn to(url: &Url) -> HttpClient {
        HttpClient(https::client(url, REQUEST_DEADLINE))
    }

    pub(super) fn send(
        &self,
        method: &Method,
        url: &Url,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Response> {
        let request = Request::builder().method(method).uri(url.as_str());
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let received = match body {
            Some(body) => self
                .0
                .run(request.header("content-type", "application/json").body(body.to_string())?),
            None => self.0.run(request.body(())?),
        };
        let response = received.and_then(|received| {
            let (head, body) = received.into_parts();
            let body = body.into_with_config().limit(MAX_RESPONSE_BYTES).read_to_vec()?;
            let method = method.clone();
            let url = url.clone();
            Ok(Response { method, url, status: head.status.as_u16(), headers: head.headers, body })
        });
        match response {
            Ok(response) => Ok(response),
            Err(ureq::Error::BodyExceedsLimit(_)) => {
                bail!("its reply is larger than {} MiB", MAX_RESPONSE_BYTES >> 20)
            }
            Err(error) if is_tls(&error) => {
                bail!("{error}; SSL_CERT_FILE names a private CA's file")
            }
            Err(error) => Err(RequestError { status: None, message: error.to_string() }.into()),
        }
    }
}

/// Returns whether `error` comes from TLS. Such an error is not retried, since a refused
/// certificate would be refused again.
fn is_tls(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        error => matches!(error, ureq::Error::Rustls(_)),
    }
}
