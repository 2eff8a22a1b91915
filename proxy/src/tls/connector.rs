//! Starts TLS with an origin, on a connection that has been dialled already.

use std::io;
use std::sync::Arc;

use hyper::Version;
use ringwall_policy::HostName;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{Connect, TlsConnector};

/// A connector always verifies the origin's certificate. No setting turns that off.
#[derive(Clone)]
pub(crate) struct Connector {
    http1_only: Arc<ClientConfig>,
    http1_or_http2: Arc<ClientConfig>,
}

impl Connector {
    pub(crate) fn new(roots: RootCertStore) -> Self {
        let config = ClientConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has suites for TLS 1.2 and 1.3")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            Arc::new(config)
        };
        Self {
            http1_only: offering(&[b"http/1.1"]),
            http1_or_http2: offering(&[b"h2", b"http/1.1"]),
        }
    }

    /// Begins a handshake with `host`. It offers HTTP/2 only if the client in the cell speaks that
    /// too, so that an HTTP/1.1 client's upgrade to a WebSocket works.
    pub(crate) fn handshake<T: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &HostName,
        client_version: Version,
        stream: T,
    ) -> io::Result<Connect<T>> {
        let config =
            if client_version == Version::HTTP_2 { &self.http1_or_http2 } else { &self.http1_only };
        Ok(TlsConnector::from(config.clone()).connect(server_name(host)?, stream))
    }

    /// Returns the first bytes that a TLS client sends to `host`.
    pub(crate) fn hello(&self, host: &HostName) -> io::Result<Vec<u8>> {
        let mut hello = Vec::new();
        ClientConnection::new(self.http1_or_http2.clone(), server_name(host)?)
            .map_err(io::Error::other)?
            .write_tls(&mut hello)?;
        Ok(hello)
    }
}

fn server_name(host: &HostName) -> io::Result<ServerName<'static>> {
    ServerName::try_from(host.to_string()).map_err(io::Error::other)
}
