//! What a policy file says, with defaults filled in and presets expanded.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use ringwall_rules::{Entry, HostName, Mode, Pattern, Rule, Rules, Service};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub network: Network,
    pub services: Vec<Arc<Service>>,
    /// By name, which is also the agent's variable.
    pub secrets: BTreeMap<String, Secret>,
    /// Secrets that this sandbox's role does not get. Their hosts stay inspected, and still refuse
    /// other credentials.
    pub withheld: Vec<Secret>,
    pub sandbox: Sandbox,
    pub setup: Option<Setup>,
    pub proof: Proof,
    pub work: crate::Work,
    pub forge: crate::Forge,
    pub snapshot: Snapshot,
}

impl Settings {
    /// Gathers the network rules from the tables in which they are written.
    pub(crate) fn rules(&self) -> Rules {
        let secrets = self.secrets.values().chain(&self.withheld);
        Rules {
            allow: self.network.allow.clone(),
            deny: self.network.deny.clone(),
            services: self.services.clone(),
            secret_hosts: secrets.flat_map(|secret| &secret.hosts).cloned().collect(),
            ceiling: self.snapshot.ceiling.clone(),
            blocked: self.proof.blocked.clone(),
            mode: self.network.mode,
            learn: self.snapshot.learn,
            private_ranges: self.network.private_ranges.clone(),
            setup_allow: self.setup.iter().flat_map(|setup| &setup.allow).cloned().collect(),
        }
    }

    /// Puts narrowed rules back into their tables. Narrowing leaves the two skipped fields alone.
    pub(crate) fn set_rules(&mut self, rules: Rules) {
        Rules {
            allow: self.network.allow,
            deny: self.network.deny,
            services: self.services,
            secret_hosts: _,
            ceiling: self.snapshot.ceiling,
            blocked: self.proof.blocked,
            mode: self.network.mode,
            learn: self.snapshot.learn,
            private_ranges: self.network.private_ranges,
            setup_allow: _,
        } = rules;
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    /// The presets that were named. Their rules are in `allow`.
    pub presets: Vec<String>,
    /// From presets, `allow` and `[[network.rule]]`.
    pub allow: Vec<Arc<Rule>>,
    pub deny: Vec<Pattern>,
    pub mode: Mode,
    /// How long a connection is held for an answer.
    pub ask_timeout: Duration,
    /// Refuse a hello that has an ECH extension, dummy or not.
    pub refuse_ech: bool,
    pub private_ranges: Vec<IpNet>,
    /// Empty for the proxy's own `resolv.conf`.
    pub resolvers: Vec<SocketAddr>,
    /// PEM files, relative to the policy file.
    pub extra_roots: Vec<String>,
    pub upstream: Option<Upstream>,
    /// The most bytes that the whole sandbox may send.
    pub upload_limit: Option<u64>,
    /// Where the addresses that the cell's DNS gives out come from.
    pub synthetic_range: Ipv4Net,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            presets: Vec::new(),
            allow: Vec::new(),
            deny: Vec::new(),
            mode: Mode::Enforce,
            // Long enough to change windows and read, and within most clients' own patience.
            ask_timeout: Duration::from_secs(120),
            refuse_ech: false,
            private_ranges: Vec::new(),
            resolvers: Vec::new(),
            extra_roots: Vec::new(),
            upstream: None,
            upload_limit: None,
            // Set aside for benchmarks by RFC 2544, so no real host is there.
            synthetic_range: Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
        }
    }
}

/// An HTTP proxy through which connections leave, by CONNECT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    /// A name or an address.
    pub host: String,
    pub port: u16,
    /// The secret that holds `user:password`. The agent gets no placeholder for it.
    pub login: Option<String>,
    /// Names that are dialled directly.
    pub except: Vec<Pattern>,
    /// It is given names, so addresses are not vetted.
    pub resolves: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// Empty only for the upstream proxy's login.
    pub hosts: Vec<Pattern>,
    pub source: Source,
    /// A header that carries it, besides the usual ones. Lower case.
    pub header: Option<String>,
}

/// Where the runner finds a secret's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The runner's variable of the secret's name.
    Environment,
    File(String),
    /// A program and its arguments, run on the host. A string in the file becomes `sh -c STRING`.
    Command(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    pub image: Option<String>,
    pub dockerfile: Option<String>,
    /// Add Chromium to Ringwall's agent image.
    pub browser: bool,
    /// The harnesses to install, each with its pinned version if it has one. Without this key,
    /// those of the presets.
    pub harnesses: Option<BTreeMap<String, Option<String>>>,
    /// In bytes.
    pub memory: u64,
    /// To be clamped to what the engine has.
    pub cpus: f64,
    pub pids: u64,
    pub env: BTreeMap<String, String>,
    pub publish: Vec<u16>,
    pub landlock_optional: bool,
}

impl Default for Sandbox {
    /// Room for a compiler, a test suite and a browser at once.
    fn default() -> Self {
        Self {
            image: None,
            dockerfile: None,
            browser: false,
            harnesses: None,
            memory: 8 << 30,
            cpus: 4.0,
            pids: 4096,
            env: BTreeMap::new(),
            publish: Vec::new(),
            landlock_optional: false,
        }
    }
}

/// What readies a workspace, in a sandbox of its own, before the agent starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    pub command: Vec<String>,
    /// Hosts that the agent lacks, unless `[network]` allows them too.
    pub allow: Vec<Entry>,
    /// Secrets that the agent lacks.
    pub secrets: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proof {
    /// Names that the live proxy must refuse.
    pub blocked: Vec<HostName>,
    /// An allowed host that does not answer is a warning.
    pub hosts_warn: bool,
}

/// What the runner adds to an accepted policy. A project's own file cannot have it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// SHA-256 of the project's file, in hexadecimal.
    pub source: Option<String>,
    /// SHA-256 of the project's Dockerfile, whose steps run outside the wall and so count as policy.
    pub dockerfile_digest: Option<String>,
    /// The contents of `extra_roots` as they were accepted, used in place of the files.
    pub roots: Option<Vec<String>>,
    /// For each Compose service that is copied into the cell, what was taken from it, as JSON.
    pub copies: BTreeMap<String, String>,
    /// Hosts that no rule names are allowed, for `ringwall learn`.
    pub learn: bool,
    /// This is the sandbox that runs `setup`, so it has the hosts and secrets of [`Setup`] too.
    pub setup: bool,
    /// From the organisation's baseline: nothing outside these is allowed, granted or asked about.
    pub ceiling: Option<Vec<Entry>>,
    /// The role that this sandbox runs. The other settings are already narrowed to it.
    pub role: Option<String>,
    /// What the proof must warn of, by check.
    pub warnings: BTreeMap<String, String>,
}
