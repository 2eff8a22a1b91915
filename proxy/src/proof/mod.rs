//! Plays the proxy's part in a proof. The proxy runs a canary, tries the allowed hosts, and keeps
//! its own account of what happened.
//!
//! The agent can start a proof too. That opens nothing, and every record is still written.

mod canary;
mod hosts;
mod identity;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ringwall_policy::reserved;
use ringwall_protocol::audit::{Fields, ProofFields};
use ringwall_protocol::page::{Canary, Reach, Report, Seen};
use tokio::task::JoinSet;

pub(crate) use self::hosts::HostProbe;
pub(crate) use self::identity::CanaryIdentity;
use crate::admission::{Nonce, RunningProofs};
use crate::lock::lock;
use crate::log::Log;
use crate::policy::PolicyInForce;
use crate::quota::Rate;

/// A proof that has not ended is dropped after this long. It takes a fraction of a second, or ten
/// seconds when a host is down.
const LIFETIME: Duration = Duration::from_secs(60);

/// This many proofs may begin at once, since each `docker compose run` makes one. The rate also
/// bounds how many canaries are alive.
const BURST: u32 = 20;
const PER_SECOND: u32 = 1;

pub(crate) struct Prover {
    hosts: HostProbe,
    identity: &'static CanaryIdentity,
    running: &'static RunningProofs,
    policy: &'static PolicyInForce,
    log: &'static Log,
    rate: Mutex<Rate>,
}

impl Prover {
    pub(crate) fn new(
        hosts: HostProbe,
        identity: &'static CanaryIdentity,
        running: &'static RunningProofs,
        policy: &'static PolicyInForce,
        log: &'static Log,
    ) -> Self {
        Self {
            hosts,
            identity,
            running,
            policy,
            log,
            rate: Mutex::new(Rate::new(BURST, PER_SECOND)),
        }
    }

    /// Starts a canary for a new proof. `ca_certificate` is that of the sandbox's CA.
    pub(crate) fn begin(&self, nonce: Nonce, ca_certificate: &str) -> anyhow::Result<Canary> {
        if self.running.contains(&nonce) || !lock(&self.rate).try_take(Instant::now()) {
            bail!("this proof has begun already, or too many have");
        }
        let seen = Arc::default();
        let mut tasks = JoinSet::new();
        let (address, address_v6) =
            canary::start(self.identity, &seen, &mut tasks).context("cannot start the canary")?;
        let running = self.running;
        let expiring = nonce.clone();
        tasks.spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            running.remove(&expiring);
        });
        let name = |zone: &str| format!("{}.{zone}", nonce.as_str());
        let canary = Canary {
            allowed: name(reserved::CANARY_ALLOWED),
            inspected: name(reserved::CANARY_INSPECTED),
            blocked: name(&format!("blocked.canary.{}", reserved::ZONE)),
            unlisted: name(&format!("unlisted.canary.{}", reserved::ZONE)),
            address,
            address_v6,
            certificate: self.identity.authority.certificate.clone(),
            ca: ca_certificate.to_owned(),
        };
        let blocked = self.policy.get().policy.proof.blocked.clone();
        self.running.insert(nonce, address, blocked, seen, tasks);
        Ok(canary)
    }

    /// Returns what the proxy and the canary have seen of a running proof.
    pub(crate) fn seen(&self, nonce: &Nonce) -> anyhow::Result<Seen> {
        self.running.seen(nonce)
    }

    /// Tries the allowed hosts. Each proof may do that once.
    pub(crate) async fn try_hosts(&self, nonce: &Nonce) -> anyhow::Result<Vec<Reach>> {
        if self.running.mark_hosts_tried(nonce)? {
            bail!("this proof has tried the hosts already");
        }
        Ok(self.hosts.try_all().await)
    }

    /// Ends a proof, and records what init reported beside what the proxy saw.
    pub(crate) fn end(&self, nonce: &Nonce, reported: Report) -> anyhow::Result<()> {
        let seen = Box::new(self.seen(nonce)?);
        self.running.remove(nonce);
        let digest = self.policy.get().digest.clone();
        self.log.write(Fields::Proof(ProofFields { digest, reported, seen }))?;
        Ok(())
    }
}
