//! Keeps track of the proofs that are running. Admission finds each proof's canary here, and
//! notes here what it did with the proof's names.

use std::collections::HashMap;
use std::mem;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use ringwall_policy::{HostName, reserved};
use ringwall_protocol::page::Seen;
use tokio::task::JoinSet;

use super::subject::DecisionKind;
use crate::lock::lock;

/// Each list in [`Seen`] has room for this many entries, besides the policy's blocked names.
pub(crate) const MAX_SIGHTINGS: usize = 32;

/// This many hellos with no name that go to a canary's own address count as the proof's.
const DIRECT_TRIES: u8 = 2;

/// A nonce names one proof, with 32 lower-case hexadecimal digits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Nonce(String);

impl Nonce {
    pub(crate) fn new(text: &str) -> Option<Self> {
        (text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
            .then(|| Self(text.to_owned()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the nonce that is the first label of a canary's name.
    fn of_host(host: &str) -> Option<Self> {
        host.split_once('.')
            .filter(|(_, zone)| zone.ends_with(reserved::ZONE))
            .and_then(|(label, _)| Self::new(label))
    }
}

#[derive(Default)]
pub(crate) struct RunningProofs {
    proofs: Mutex<HashMap<Nonce, RunningProof>>,
    has_had_one: AtomicBool,
}

struct RunningProof {
    canary: SocketAddr,
    /// These are the names of `[proof] blocked`.
    blocked: Vec<HostName>,
    seen: Arc<Mutex<Seen>>,
    is_first: bool,
    has_tried_hosts: bool,
    direct_tries_left: u8,
    /// The canary's tasks end when the proof is removed.
    _tasks: JoinSet<()>,
}

impl RunningProofs {
    pub(crate) fn insert(
        &self,
        nonce: Nonce,
        canary: SocketAddr,
        blocked: Vec<HostName>,
        seen: Arc<Mutex<Seen>>,
        tasks: JoinSet<()>,
    ) {
        let proof = RunningProof {
            canary,
            blocked,
            seen,
            is_first: !self.has_had_one.swap(true, Ordering::Relaxed),
            has_tried_hosts: false,
            direct_tries_left: DIRECT_TRIES,
            _tasks: tasks,
        };
        lock(&self.proofs).insert(nonce, proof);
    }

    pub(crate) fn contains(&self, nonce: &Nonce) -> bool {
        lock(&self.proofs).contains_key(nonce)
    }

    pub(crate) fn remove(&self, nonce: &Nonce) {
        lock(&self.proofs).remove(nonce);
    }

    pub(crate) fn seen(&self, nonce: &Nonce) -> anyhow::Result<Seen> {
        self.with(nonce, |proof| lock(&proof.seen).clone())
    }

    /// Marks that a proof tries the allowed hosts, and says whether it had done so before.
    pub(crate) fn mark_hosts_tried(&self, nonce: &Nonce) -> anyhow::Result<bool> {
        self.with(nonce, |proof| mem::replace(&mut proof.has_tried_hosts, true))
    }

    pub(super) fn canary_address(&self, host: &HostName) -> Option<SocketAddr> {
        self.with(&Nonce::of_host(host.as_str())?, |proof| proof.canary).ok()
    }

    /// Notes a refusal, and says whether a proof caused it. A real name counts as a proof's only
    /// once, and only in the first proof, so that the agent cannot pass its own attempts off as a
    /// proof's.
    pub(super) fn note_refusal(&self, kind: DecisionKind, host: &str) -> bool {
        match kind {
            DecisionKind::Tls if self.take_direct_try(host) => true,
            DecisionKind::Dns => self.note(host, |seen| &mut seen.refused_dns),
            DecisionKind::Tls => self.note(host, |seen| &mut seen.refused_tls),
            DecisionKind::Http if Nonce::of_host(host).is_some() => {
                self.note(host, |seen| &mut seen.refused_requests)
            }
            DecisionKind::Http | DecisionKind::Tcp => false,
        }
    }

    /// Notes that `host` is about to be resolved.
    pub(super) fn note_lookup(&self, host: &HostName) {
        self.note(host.as_str(), |seen| &mut seen.looked_up);
    }

    /// Says whether `host` is the address of a canary whose proof has a direct try left, and uses
    /// that try up. A hello with no name is recorded under the address that it was sent to.
    fn take_direct_try(&self, host: &str) -> bool {
        let mut proofs = lock(&self.proofs);
        let tried = proofs
            .values_mut()
            .find(|proof| host.parse() == Ok(proof.canary.ip()) && proof.direct_tries_left > 0);
        tried.map(|proof| proof.direct_tries_left -= 1).is_some()
    }

    /// Adds `host` to one list of each proof that watches for it, and says whether that makes the
    /// event a proof's own.
    fn note(&self, host: &str, list: fn(&mut Seen) -> &mut Vec<String>) -> bool {
        let mut is_from_proof = false;
        for (nonce, proof) in lock(&self.proofs).iter() {
            let is_watched = Nonce::of_host(host).as_ref() == Some(nonce)
                || proof.blocked.iter().any(|name| name.as_str() == host);
            let mut seen = lock(&proof.seen);
            let list = list(&mut seen);
            if is_watched
                && list.len() < MAX_SIGHTINGS + proof.blocked.len()
                && !list.iter().any(|noted| noted == host)
            {
                list.push(host.to_owned());
                is_from_proof |= proof.is_first || Nonce::of_host(host).is_some();
            }
        }
        is_from_proof
    }

    fn with<T>(
        &self,
        nonce: &Nonce,
        act: impl FnOnce(&mut RunningProof) -> T,
    ) -> anyhow::Result<T> {
        lock(&self.proofs).get_mut(nonce).map(act).context("no such proof is running")
    }
}
