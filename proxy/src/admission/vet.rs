//! The second step of admission resolves an allowed name and vets its addresses. It yields a
//! [`Vetted`].

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_policy::{Destination, Permit, Route, Unfit, UpstreamProxy, VettedAddr};

use super::cause::Stopped;
use super::decide::Decided;
use super::decision_log::DecisionLog;
use super::nearby::NearbyAddresses;
use super::plan::{ConnectTo, Plan, UpstreamHop};
use super::proofs::RunningProofs;
use crate::policy::{LoadedPolicy, PolicyInForce};

/// This many addresses are tried for one name. Large sites give eight of each family.
const MAX_ADDRESSES: usize = 16;

/// A decision has a plan, and the plan's addresses may be dialled. Only this file can make one.
pub(super) struct Vetted {
    decided: Decided,
    plan: Plan,
}

impl Vetted {
    pub(super) fn into_parts(self) -> (Decided, Plan) {
        (self.decided, self.plan)
    }
}

enum NoPlan {
    /// The name resolves only to addresses that may not be dialled.
    Unfit(Unfit),
    Failed(String),
}

pub(crate) struct Vetter {
    policy: &'static PolicyInForce,
    nearby: NearbyAddresses,
    proofs: &'static RunningProofs,
    decisions: &'static DecisionLog,
}

impl Vetter {
    pub(crate) fn new(
        policy: &'static PolicyInForce,
        nearby: NearbyAddresses,
        proofs: &'static RunningProofs,
        decisions: &'static DecisionLog,
    ) -> Self {
        Self { policy, nearby, proofs, decisions }
    }

    /// Finds where `decided` leads. A failure is recorded here, and a success by the next step.
    pub(super) async fn vet(&self, decided: Decided) -> Result<Vetted, Stopped> {
        match self.plan(decided.permit()).await {
            Ok(plan) => Ok(Vetted { decided, plan }),
            Err(NoPlan::Unfit(unfit)) => {
                Err(self.decisions.refuse(decided.subject(), unfit).into())
            }
            Err(NoPlan::Failed(error)) => {
                self.decisions.allow(
                    decided.permit(),
                    decided.notes.clone(),
                    Some(error.clone()),
                )?;
                Err(Stopped::Failed(error))
            }
        }
    }

    async fn plan(&self, permit: &Permit) -> Result<Plan, NoPlan> {
        let loaded = self.policy.get();
        let host = &permit.target().host;
        match permit.route() {
            Route::Canary => {
                let address = self.proofs.canary_address(host);
                address
                    .map(Plan::Canary)
                    .ok_or_else(|| NoPlan::Failed("that proof is not running".into()))
            }
            Route::Service(service) => match &service.to {
                Destination::Host(port) => Ok(Plan::MachinePort(*port)),
                Destination::Sibling(..) => self.resolve(&loaded, permit).await.map(Plan::Direct),
                Destination::Compose(_) => {
                    Err(NoPlan::Failed(format!("{host} runs inside the cell, at localhost")))
                }
            },
            Route::Named => match &loaded.policy.network.upstream {
                Some(upstream) if !upstream.except.iter().any(|pattern| pattern.matches(host)) => {
                    let hop = Box::pin(self.plan_hop(&loaded, upstream, permit)).await?;
                    Ok(Plan::Upstream(Box::new(hop)))
                }
                _ => self.resolve(&loaded, permit).await.map(Plan::Direct),
            },
        }
    }

    async fn plan_hop(
        &self,
        loaded: &LoadedPolicy,
        upstream: &UpstreamProxy,
        permit: &Permit,
    ) -> Result<UpstreamHop, NoPlan> {
        let connect_to = if upstream.resolves {
            ConnectTo::Name(permit.target().clone())
        } else {
            let mut addresses = self.resolve(loaded, permit).await?;
            // IPv4 comes first, because attempts through a proxy cannot be raced, and many proxies
            // have no IPv6.
            addresses.sort_by_key(|address| address.get().is_ipv6());
            ConnectTo::Addresses(addresses)
        };
        let ips = loaded.resolver.resolve_upstream(upstream).await.map_err(NoPlan::Failed)?;
        let login = upstream.login.as_ref().and_then(|name| loaded.secrets.value(name));
        let header =
            |login| format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login));
        Ok(UpstreamHop {
            addresses: ips.iter().map(|&ip| SocketAddr::new(ip, upstream.port)).collect(),
            login: login.map(header).unwrap_or_default(),
            connect_to,
        })
    }

    /// Resolves the permit's name, and keeps the addresses that may be dialled. If there is none,
    /// the error says what is wrong with the first address.
    async fn resolve(
        &self,
        loaded: &LoadedPolicy,
        permit: &Permit,
    ) -> Result<Vec<VettedAddr>, NoPlan> {
        if *permit.route() == Route::Named {
            self.proofs.note_lookup(&permit.target().host);
        }
        let addresses = loaded.resolver.resolve(permit).await.map_err(NoPlan::Failed)?;
        let nearby = self.nearby.addresses().map_err(|error| {
            NoPlan::Failed(format!("cannot list the proxy's own addresses: {error}"))
        })?;
        let verdicts = addresses.iter().map(|&ip| loaded.policy.vet(permit, ip, &nearby));
        let fit: Vec<_> = verdicts.clone().flatten().take(MAX_ADDRESSES).collect();
        match verdicts.filter(|_| fit.is_empty()).find_map(Result::err) {
            Some(unfit) => Err(NoPlan::Unfit(unfit)),
            None => Ok(fit),
        }
    }
}
