//! Makes each part of the proxy, from the lowest layer up, and gives it the parts that it needs.

use std::sync::Mutex;

use anyhow::Context;

use super::accept::Acceptor;
use super::cell::CellServer;
use super::control::ControlServer;
use super::health::Health;
use super::monitor::Monitor;
use super::sandbox::SandboxState;
use crate::admission::{
    Accounts, Admission, Decider, DecisionLog, HeldConnections, NearbyAddresses, Recorder,
    RunningProofs, Vetter,
};
use crate::connection::Router;
use crate::dial::{Dialler, RunnerTunnel};
use crate::dns::{DnsServer, SyntheticAddresses};
use crate::http::{Forwarder, HttpServer, Inspector, Meter, ModelGate, OriginOpener, RequestJudge};
use crate::log::Log;
use crate::metrics::Metrics;
use crate::page::Page;
use crate::policy::{Follower, Grants, LoadedPolicy, PolicyFile, PolicyInForce, Sources};
use crate::proof::{CanaryIdentity, HostProbe, Prover};
use crate::quota::{Slots, Spending, Uploads};
use crate::secrets::IssuedTokens;
use crate::state::StateFolder;
use crate::tls::CertificateAuthority;

/// Each of these parts has a task of its own.
pub(super) struct Parts {
    pub(super) cell: &'static CellServer,
    pub(super) control: &'static ControlServer,
    pub(super) monitor: &'static Monitor,
    pub(super) follower: &'static Mutex<Follower>,
    pub(super) log: &'static Log,
}

pub(super) fn assemble(
    state: StateFolder,
    sources: Sources,
    file: LoadedPolicy,
    nearby: NearbyAddresses,
) -> anyhow::Result<Parts> {
    // The log is opened first, since it refuses a state folder from a newer Ringwall.
    let state = leak(state);
    let log = leak(Log::open(state.path())?);
    log.write(file.applied_fields())?;
    let metrics = leak(Metrics::new()?);
    let slots = leak(Slots::new());
    let uploads = leak(Uploads::new(state));
    let (spending, unsettled) =
        Spending::open(state).context("cannot keep the account of spending")?;
    let spending = leak(spending);

    // These parts hold the policy in force, and what depends on the policy at the start.
    let grants = Grants::open(state)?;
    let first = grants.apply_to(&file);
    let authority = leak(CertificateAuthority::open(state, &first.policy)?);
    let range = first.policy.network.synthetic_range;
    let addresses = leak(Mutex::new(SyntheticAddresses::open(state, range)?));
    let policy = leak(PolicyInForce::new(first));
    let file = PolicyFile::new(sources, file, authority);
    let follower = leak(Mutex::new(Follower::new(file, grants, policy, uploads, log, metrics)));

    // These parts admit and dial.
    let proofs = leak(RunningProofs::default());
    let decisions = leak(DecisionLog::new(log, metrics, proofs));
    let held = leak(HeldConnections::new(policy, log));
    let admission = leak(Admission::new(
        Decider::new(policy, held, uploads, log, decisions),
        Vetter::new(policy, nearby, proofs, decisions),
        Recorder::new(decisions, leak(Accounts::new(policy, uploads, log, metrics, decisions))),
    ));
    let tunnel = leak(RunnerTunnel::default());
    let dialler = leak(Dialler::new(policy, tunnel, metrics));

    // These parts speak with the cell's programs.
    let canary = leak(CanaryIdentity::new()?);
    let prover =
        Prover::new(HostProbe::new(policy, admission, dialler), canary, proofs, policy, log);
    let page = Page::new(prover, policy, decisions, &authority.certificate);
    let http_slots = &slots.http_connections;
    let opener = OriginOpener::new(dialler, policy, &canary.connector);
    let tokens = leak(IssuedTokens::new()?);
    let meter = leak(Meter { spending, policy, log, metrics });
    meter.record_unsettled(unsettled);
    let models = leak(ModelGate { meter, admission, decisions, policy });
    let forwarder = Forwarder {
        opener,
        connection_slots: http_slots,
        admission,
        decisions,
        policy,
        uploads,
        tokens,
        log,
    };
    let judge = RequestJudge {
        forwarder,
        page,
        models,
        request_slots: &slots.requests,
        admission,
        decisions,
        policy,
        tokens,
        canary_secret: &canary.secret,
    };
    let http = leak(HttpServer::new(judge, http_slots, decisions));
    let inspector = Inspector::new(http, authority, http_slots, admission, decisions, policy);
    let router = Router::new(http, inspector, admission, dialler, decisions, policy);
    let connection_slots = &slots.connections;
    let dns = DnsServer::new(addresses, policy, decisions, connection_slots);

    // These parts listen.
    let health = leak(Health::new(log));
    let acceptor = Acceptor { router, addresses, connection_slots, decisions };
    let sandbox = SandboxState { state, uploads, spending, held, follower };
    let cell = leak(CellServer { acceptor, dns, sandbox, health, policy, log, metrics });
    let control = leak(ControlServer { follower, policy, held, tunnel, health, log });
    let monitor = leak(Monitor { metrics, connection_slots, held, health });
    Ok(Parts { cell, control, monitor, follower, log })
}

/// Keeps a part for as long as the process lives, so that tasks share it without counting
/// references.
fn leak<T>(part: T) -> &'static T {
    Box::leak(Box::new(part))
}
