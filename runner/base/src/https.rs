//! This module makes the runner's HTTP client, which has the machine's own trust roots and proxy
//! settings, and follows no redirect.

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::Url;

use crate::host;

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);

/// Makes a client for requests to the server at `url`, each of which may take `deadline`.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, and builds with no cmake")]
pub fn client(url: &Url, deadline: Duration) -> Agent {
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
        .timeout_global(Some(deadline));
    config.build().new_agent()
}

/// Says whether what is sent to `url` stays between this machine and that server.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || host::is_loopback(url)
}
