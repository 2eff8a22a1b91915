//! This module sends one HTTP request, using the machine's own trust roots and proxy settings.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_base::host;
use serde_json::Value;
use ureq::http::{Method, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::Url;

use super::response::{RequestError, Response};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);

/// Forges end a request themselves after 10 to 60 s.
const REQUEST_DEADLINE: Duration = Duration::from_secs(120);

/// This limit fits a hundred issues of the greatest length, or a long CI log.
const MAX_RESPONSE_BYTES: u64 = 64 << 20;

pub(super) struct HttpClient(Agent);

impl HttpClient {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and builds with no cmake")]
    pub(super) fn to(url: &Url) -> HttpClient {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(RootCerts::Specific(Arc::new(roots)));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(Proxy::try_from_env().filter(|_| !host::is_loopback(url)))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("ringwall/", env!("CARGO_PKG_VERSION")))
            .accept("application/json")
            .timeout_connect(Some(CONNECT_DEADLINE))
            .timeout_global(Some(REQUEST_DEADLINE));
        HttpClient(config.build().new_agent())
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
