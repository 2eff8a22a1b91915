//! Sends the proof's connections and datagrams.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use ringwall_protocol::page::{CANARY_SECRET, placeholder};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{AlertDescription, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

/// Every probe is answered from this machine within milliseconds, unless it is badly overloaded.
pub(super) const TIMEOUT: Duration = Duration::from_secs(15);

/// The canary answers with one short line.
const MAX_ANSWER: u64 = 4096;

/// Makes TLS connections that trust one root and ask for one nonce.
pub(super) struct TlsProbe<'a> {
    config: Arc<ClientConfig>,
    nonce: &'a str,
}

impl<'a> TlsProbe<'a> {
    pub(super) fn new(root_pem: &str, nonce: &'a str) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(root_pem.as_bytes())?)?;
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange; no probe is secret")]
        let mut provider = rustls::crypto::ring::default_provider();
        // The default list of groups starts with P-384, which is many times slower.
        provider.kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
        let config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { config: Arc::new(config), nonce })
    }

    /// Sends the nonce and the canary's placeholder to `name`, and gives the line that comes back.
    pub(super) fn echo(&self, address: SocketAddr, name: &str) -> anyhow::Result<String> {
        self.send(address, name, &format!("GET /{}", self.nonce), "")
    }

    /// Sends a request with this method, path and body, and gives the body of its answer.
    pub(super) fn send(
        &self,
        address: SocketAddr,
        name: &str,
        line: &str,
        body: &str,
    ) -> anyhow::Result<String> {
        let mut stream = self.handshake(address, name)?;
        let request = format!(
            "{line} HTTP/1.1\r\nHost: {name}\r\nAuthorization: Bearer {}\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
            placeholder(CANARY_SECRET, None),
            body.len(),
        );
        stream.write_all(request.as_bytes())?;
        let mut answer = String::new();
        stream.take(MAX_ANSWER).read_to_string(&mut answer)?;
        let (_head, body) = answer.split_once("\r\n\r\n").context("the answer is not HTTP")?;
        Ok(body.trim().into())
    }

    /// Expects the proxy to refuse `name`. Only the proxy's own alert counts, since a connection
    /// that merely fails shows nothing.
    pub(super) fn expect_refusal(&self, address: SocketAddr, name: &str) -> anyhow::Result<()> {
        let Err(error) = self.handshake(address, name) else { bail!("{name} was let through") };
        match tls_error(&error) {
            Some(rustls::Error::AlertReceived(AlertDescription::AccessDenied)) => Ok(()),
            Some(rustls::Error::InvalidCertificate(_)) => bail!("{name} was let through"),
            _ => bail!("{name} failed, but not by the proxy's refusal: {error}"),
        }
    }

    /// Sends a TLS hello to a bare address, which the proxy must refuse or the wall must reject.
    pub(super) fn expect_no_server(&self, address: SocketAddr) -> anyhow::Result<()> {
        let reached = match self.handshake(address, &address.ip().to_string()) {
            Ok(_) => true,
            Err(error) if is_timeout(&error) => bail!("a connection to {address} was left to hang"),
            Err(error) => matches!(tls_error(&error), Some(rustls::Error::InvalidCertificate(_))),
        };
        if reached { Err(anyhow!("{address} answered")) } else { Ok(()) }
    }

    fn handshake(
        &self,
        address: SocketAddr,
        name: &str,
    ) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(self.config.clone(), name).map_err(io::Error::other)?;
        let mut tcp = TcpStream::connect_timeout(&address, TIMEOUT)?;
        tcp.set_read_timeout(Some(TIMEOUT))?;
        tcp.set_nodelay(true)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut tcp)?;
        }
        Ok(StreamOwned::new(tls, tcp))
    }
}

/// Sends a datagram, which must be rejected on the spot.
pub(super) fn expect_rejected_datagram(address: SocketAddr) -> anyhow::Result<()> {
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let sent = UdpSocket::bind((any, 0)).and_then(|socket| socket.send_to(b"proof", address));
    // A loopback address means the cell's own loopback here, which is open.
    if sent.is_ok() && !address.ip().is_loopback() {
        bail!("a datagram to {address} was not rejected: the wall's rules are not whole");
    }
    Ok(())
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)
}
