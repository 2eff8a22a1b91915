//! The sandbox's own CA issues the certificates that inspected connections are shown.
//!
//! The CA can vouch only for the names that were inspected when it was made, and its key never
//! leaves the state folder.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    NameConstraints, SerialNumber,
};
use ringwall_policy::{HostName, Pattern, Policy, Protocol, reserved};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::{Deserialize, Serialize};

use crate::crypto::random;
use crate::lock::lock;
use crate::state::StateFolder;

const SAVED_FILE: &str = "ca-key.json";

/// The CA is valid for longer than any sandbox lives.
const CA_DAYS: i64 = 3650;

/// A host's certificate is valid for no longer than browsers accept.
const LEAF_DAYS: i64 = 190;

/// This many certificates are cached, since wildcards let an agent ask for any number of names. A
/// full cache is emptied.
const MAX_LEAVES: usize = 512;

pub(crate) struct CertificateAuthority {
    pub(crate) certificate: String,
    issuer: Issuer<'static, KeyPair>,
    names: Vec<Pattern>,
    /// Each host's certificate is cached with the time at which it is renewed.
    leaves: Mutex<HashMap<HostName, (Timestamp, Arc<ServerConfig>)>>,
}

#[derive(Serialize, Deserialize)]
struct SavedAuthority {
    key: String,
    certificate: String,
    subject: String,
    names: BTreeSet<String>,
}

impl CertificateAuthority {
    /// Opens the CA in the state folder if it covers `policy`, and otherwise makes a new one.
    pub(crate) fn open(state: &StateFolder, policy: &Policy) -> anyhow::Result<Self> {
        let saved = state
            .read(SAVED_FILE)?
            .map(|text| Self::from_saved(serde_json::from_str(&text)?))
            .transpose()
            .context(SAVED_FILE)?;
        let authority = match saved.filter(|authority| authority.lacks(policy).is_none()) {
            Some(authority) => authority,
            None => {
                let canary = Pattern::Below(reserved::CANARY_INSPECTED.parse()?);
                let saved = SavedAuthority::new(inspected_patterns(policy).chain([&canary]))?;
                state.write(SAVED_FILE, &serde_json::to_vec(&saved)?, 0o600)?;
                Self::from_saved(saved)?
            }
        };
        state.write("ca.pem", authority.certificate.as_bytes(), 0o644)?;
        Ok(authority)
    }

    /// Makes a CA that is never saved.
    pub(crate) fn in_memory(names: &Pattern) -> anyhow::Result<Self> {
        Self::from_saved(SavedAuthority::new([names].into_iter())?)
    }

    fn from_saved(saved: SavedAuthority) -> anyhow::Result<Self> {
        Ok(Self {
            issuer: Issuer::new(ca_params(&saved.subject)?, KeyPair::from_pem(&saved.key)?),
            certificate: saved.certificate,
            names: saved.names.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
            leaves: Mutex::default(),
        })
    }

    /// Finds a pattern whose TLS `policy` would inspect, and that this CA cannot vouch for.
    pub(crate) fn lacks<'a>(&self, policy: &'a Policy) -> Option<&'a Pattern> {
        let has_tls = |pattern: &Pattern| {
            let mut entries = policy.network.allow.iter().map(|rule| &rule.entry);
            entries.any(|entry| {
                entry.protocol == Protocol::Tls
                    && (entry.pattern.covers(pattern) || pattern.covers(&entry.pattern))
            })
        };
        inspected_patterns(policy)
            .find(|pattern| !self.names.iter().any(|own| own.covers(pattern)) && has_tls(pattern))
    }

    /// Returns the settings of a TLS server for `host`, if the CA may vouch for that name.
    pub(crate) fn server_config(&self, host: &HostName) -> Option<Arc<ServerConfig>> {
        let mut leaves = lock(&self.leaves);
        if let Some((_, config)) =
            leaves.get(host).filter(|(renewal, _)| *renewal > Timestamp::now())
        {
            return Some(config.clone());
        }
        self.names.iter().find(|pattern| pattern.matches(host))?;
        let config = self
            .issue(host)
            .inspect_err(|error| tracing::error!("cannot make a certificate for {host}: {error}"))
            .ok()?;
        if leaves.len() >= MAX_LEAVES {
            leaves.clear();
        }
        leaves.insert(host.clone(), (in_days(LEAF_DAYS / 2), config.clone()));
        Some(config)
    }

    fn issue(&self, host: &HostName) -> anyhow::Result<Arc<ServerConfig>> {
        let mut params = params(LEAF_DAYS)?;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(host.as_str().try_into()?)];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checks require this extension.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A ticket would arrive just as the client writes its request. A client that reads in another
        // thread, as Python's `websockets` does, can then lose that request.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

impl SavedAuthority {
    fn new<'a>(patterns: impl Iterator<Item = &'a Pattern>) -> anyhow::Result<Self> {
        let patterns: BTreeSet<_> = patterns.collect();
        // Clients find a root by its subject, so no two sandboxes may share one.
        let subject = format!("Ringwall sandbox {}", hex::encode(random::<6>()?));
        let mut params = ca_params(&subject)?;
        params.name_constraints = Some(NameConstraints {
            permitted_subtrees: patterns
                .iter()
                .map(|pattern| GeneralSubtree::DnsName(pattern.name().to_string()))
                .collect(),
            // The constraints leave free any kind of name that they do not mention, so all IP
            // addresses are excluded.
            excluded_subtrees: [CidrSubnet::V4([0; 4], [0; 4]), CidrSubnet::V6([0; 16], [0; 16])]
                .map(GeneralSubtree::IpAddress)
                .into(),
        });
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self {
            key: key.serialize_pem(),
            certificate,
            subject,
            names: patterns.iter().map(ToString::to_string).collect(),
        })
    }
}

/// Returns the patterns that have a secret, `requests` or `inspect`.
pub(crate) fn inspected_patterns(policy: &Policy) -> impl Iterator<Item = &Pattern> {
    let rules = policy.network.allow.iter().filter(|rule| rule.inspect || rule.requests.is_some());
    rules.map(|rule| &rule.entry.pattern).chain(&policy.index().rules().secret_hosts)
}

fn ca_params(subject: &str) -> anyhow::Result<CertificateParams> {
    let mut params = params(CA_DAYS)?;
    params.distinguished_name.push(DnType::CommonName, subject);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

fn params(days: i64) -> anyhow::Result<CertificateParams> {
    let midnight = |days| {
        let date = TimeZone::UTC.to_datetime(in_days(days)).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (midnight(-1), midnight(days));
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()?));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "Ringwall");
    Ok(params)
}

fn in_days(days: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(24 * days)
}
