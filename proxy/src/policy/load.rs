//! Reads a policy file with all that it refers to: secrets, roots and resolvers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ring::digest::{SHA256, digest};
use ringwall_policy::{MAX_FILE_BYTES, Policy};
use ringwall_protocol::audit::{Fields, PolicyEvent, PolicyFields};
use rustix::fs::{Access, access};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::given::GivenSecrets;
use crate::resolve::Resolver;
use crate::secrets::{MAX_SECRET_BYTES, SecretValues};
use crate::tls::Connector;

/// The policy, or something that it names, cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct BadPolicy(pub(super) String);

/// A policy is read from these places.
pub(crate) struct Sources {
    file: PathBuf,
    secrets: Option<PathBuf>,
    /// These are present if no runner is there to gather the secrets.
    given: Option<GivenSecrets>,
    system_roots: RootCertStore,
    /// These are the secrets as they were read before the proxy was confined.
    first_secrets: OnceLock<BTreeMap<String, Vec<u8>>>,
}

/// A policy is made from these bytes. They are kept to tell whether it has changed.
#[derive(Clone, PartialEq)]
pub(crate) struct Inputs {
    text: Arc<str>,
    secrets: BTreeMap<String, Vec<u8>>,
}

/// A loaded policy has all that the proxy needs in order to follow it.
#[derive(Clone)]
pub(crate) struct LoadedPolicy {
    pub(super) inputs: Inputs,
    /// This is the text that was parsed, which is the file with any keys that were given.
    pub(super) text: Arc<str>,
    pub(crate) policy: Arc<Policy>,
    /// That text has this SHA-256.
    pub(crate) digest: String,
    pub(crate) secrets: Arc<SecretValues>,
    pub(crate) extra_roots: Vec<CertificateDer<'static>>,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) connector: Connector,
}

impl Sources {
    /// Reads the system's roots at once, since the proxy cannot read them after it is confined.
    pub(crate) fn new(
        file: &Path,
        secrets: Option<&Path>,
        given: Option<GivenSecrets>,
    ) -> io::Result<Self> {
        let mut system_roots = RootCertStore::empty();
        system_roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Ok(Self {
            file: path::absolute(file)?,
            secrets: secrets.map(Path::to_owned),
            given,
            system_roots,
            first_secrets: OnceLock::new(),
        })
    }

    /// Returns the folders that later reloads will read.
    pub(crate) fn folders(&self, policy: &Policy) -> Vec<PathBuf> {
        let roots = policy.network.extra_roots.iter().map(|name| self.beside(name));
        let secrets = self
            .secrets
            .iter()
            .flat_map(|folder| policy.secrets.keys().map(|name| folder.join(name)));
        let files = [self.file.clone()].into_iter().chain(roots).chain(secrets);
        let with_targets = files.flat_map(|file| fs::canonicalize(&file).into_iter().chain([file]));
        with_targets
            .filter_map(|file| Some(file.parent()?.to_owned()))
            .chain(self.secrets.clone())
            .collect()
    }

    pub(crate) fn read(&self) -> Result<Inputs, BadPolicy> {
        let bytes = read_up_to(&self.file, MAX_FILE_BYTES).map_err(|error| self.fault(error))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| self.fault("it is not UTF-8 text; save it as UTF-8"))?;
        // A file that cannot be read is a secret with no value. That is an error only if the policy
        // names the secret.
        let files = self.secrets.iter().flat_map(fs::read_dir).flatten().flatten();
        let secrets = files.filter_map(|file| {
            let name = file.file_name().into_string().ok()?;
            Some((name.clone(), self.read_secret(&name, &file.path())?))
        });
        let given = self.given.iter().flat_map(|given| given.values.clone());
        let secrets: BTreeMap<_, _> = given.chain(secrets).collect();
        self.first_secrets.get_or_init(|| secrets.clone());
        Ok(Inputs { text: text.into(), secrets })
    }

    /// Under Compose, a secret's file may be on a virtual machine's shared folder, where Landlock refuses
    /// what it grants. That secret keeps its first value, or no new policy could ever be applied.
    fn read_secret(&self, name: &str, path: &Path) -> Option<Vec<u8>> {
        match read_up_to(path, MAX_SECRET_BYTES) {
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && access(path, Access::READ_OK).is_ok() =>
            {
                self.first_secrets.get()?.get(name).cloned()
            }
            read => read.ok(),
        }
    }

    /// `earlier` holds the secrets that are in force, if any are.
    pub(crate) fn load(
        &self,
        inputs: Inputs,
        earlier: &SecretValues,
    ) -> Result<LoadedPolicy, BadPolicy> {
        let text = match &self.given {
            Some(given) => given.add_to(&inputs.text).map_err(|error| self.fault(error))?.into(),
            None => inputs.text.clone(),
        };
        let policy = Policy::parse_snapshot(&text).map_err(|error| self.fault(error))?;
        let lacking = policy.secrets.keys().find(|name| !inputs.secrets.contains_key(*name));
        if let Some(name) = lacking.filter(|_| self.given.is_some()) {
            let remedy = "export it, and start the sandbox again";
            return Err(BadPolicy(format!("the secret {name} has no value: {remedy}")));
        }
        let extra_roots = self.extra_roots(&policy)?;
        let mut roots = self.system_roots.clone();
        for root in &extra_roots {
            roots.add(root.clone()).map_err(|error| {
                self.fault(format!("`extra_roots` has a bad certificate: {error}"))
            })?;
        }
        Ok(LoadedPolicy {
            digest: hex::encode(digest(&SHA256, text.as_bytes())),
            secrets: Arc::new(
                SecretValues::new(&policy, &inputs.secrets).map_err(BadPolicy)?.after(earlier),
            ),
            extra_roots,
            resolver: Arc::new(Resolver::new(&policy.network.resolvers)),
            connector: Connector::new(roots),
            policy: Arc::new(policy),
            inputs,
            text,
        })
    }

    fn extra_roots(&self, policy: &Policy) -> Result<Vec<CertificateDer<'static>>, BadPolicy> {
        let mut roots = Vec::new();
        let mut add = |name: &str, pem: &[u8]| {
            let found = CertificateDer::pem_slice_iter(pem)
                .collect::<Result<Vec<_>, _>>()
                .ok()
                .filter(|found| !found.is_empty());
            roots.extend(
                found.ok_or_else(|| self.fault(format!("{name} holds no PEM certificate")))?,
            );
            Ok(())
        };
        match &policy.snapshot.roots {
            Some(accepted) => accepted
                .iter()
                .try_for_each(|pem| add("a file of `extra_roots`", pem.as_bytes()))?,
            None => policy.network.extra_roots.iter().try_for_each(|name| {
                let pem = read_up_to(&self.beside(name), MAX_FILE_BYTES);
                add(
                    name,
                    &pem.map_err(|error| {
                        self.fault(format!("cannot read {name} of `extra_roots`: {error}"))
                    })?,
                )
            })?,
        }
        Ok(roots)
    }

    fn beside(&self, name: &str) -> PathBuf {
        self.file.parent().unwrap_or(&self.file).join(name)
    }

    fn fault(&self, cause: impl std::fmt::Display) -> BadPolicy {
        BadPolicy(format!("{}: {cause}", self.file.display()))
    }
}

/// Reads one byte past `limit`, so that a check of the length can see that the file is too long.
fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl LoadedPolicy {
    /// Takes the secrets' values from `inputs`, if they differ and suit this policy. Says whether it
    /// did.
    pub(super) fn renew_secrets(&mut self, inputs: &Inputs) -> bool {
        if inputs.secrets == self.inputs.secrets {
            return false;
        }
        let Ok(secrets) = SecretValues::new(&self.policy, &inputs.secrets) else { return false };
        self.secrets = Arc::new(secrets.after(&self.secrets));
        self.inputs.secrets = inputs.secrets.clone();
        true
    }

    /// Returns the fields of the record that says that this policy is in force.
    pub(crate) fn applied_fields(&self) -> Fields {
        Fields::Policy(PolicyFields {
            error: None,
            event: PolicyEvent::Applied,
            digest: Some(self.digest.clone()),
            policy: Some(self.text.to_string()),
        })
    }
}
