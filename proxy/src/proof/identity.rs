//! Makes the keys and the secret that all of one proxy's canaries share. They live only in memory.

use ringwall_policy::{Pattern, reserved};
use ringwall_protocol::page::CANARY_SECRET;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::crypto::random;
use crate::secrets::SecretValue;
use crate::tls::{CertificateAuthority, Connector};

pub(crate) struct CanaryIdentity {
    /// This CA vouches for the canary. It is not the sandbox's CA, so init can tell a connection
    /// that passed through from one that was inspected.
    pub(super) authority: CertificateAuthority,
    /// This connector trusts only the canary's CA.
    pub(crate) connector: Connector,
    /// The proof has the proxy put this secret into a request to the canary.
    pub(crate) secret: SecretValue,
}

impl CanaryIdentity {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let authority = CertificateAuthority::in_memory(&Pattern::Below(reserved::ZONE.parse()?))?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.certificate.as_bytes())?)?;
        Ok(Self {
            authority,
            connector: Connector::new(roots),
            secret: SecretValue::new(CANARY_SECRET, &hex::encode(random::<16>()?)),
        })
    }
}
