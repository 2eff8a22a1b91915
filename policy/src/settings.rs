//! This module gathers the tables of a policy into one value.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringwall_rules::{HostName, Pattern, Rules, Service};

use crate::tables::forge::Forge;
use crate::tables::harness::HarnessKind;
use crate::tables::models::Models;
use crate::tables::network::Network;
use crate::tables::proof::Proof;
use crate::tables::sandbox::Sandbox;
use crate::tables::secret::Secret;
use crate::tables::setup::Setup;
use crate::tables::snapshot::Snapshot;
use crate::work::Work;

/// These are the settings of a policy file, with defaults filled in and presets expanded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub network: Network,
    pub services: Vec<Arc<Service>>,
    /// This sandbox's role does not get these services, and is refused at their names and ports.
    pub withheld_services: Vec<Arc<Service>>,
    /// A secret's name is also the name of the agent's variable.
    pub secrets: BTreeMap<String, Secret>,
    /// This sandbox's role does not get these secrets. Their hosts stay inspected, and still
    /// refuse other credentials.
    pub withheld: Vec<Secret>,
    /// These hosts are inspected, and take no credential but the policy's own, even where there is
    /// no secret for them. `snapshot.any_account` has the exceptions.
    pub account_hosts: Vec<HostName>,
    pub models: Option<Models>,
    pub sandbox: Sandbox,
    pub setup: Option<Setup>,
    pub proof: Proof,
    pub work: Work,
    pub forge: Forge,
    pub snapshot: Snapshot,
}

impl Settings {
    /// Gives the harnesses to install in the agent's image, each with its pinned version. Presets add
    /// none to a project's own image, which may have them already or lack what installs them.
    pub fn image_harnesses(&self) -> BTreeMap<String, Option<String>> {
        let is_ours = self.sandbox.image.is_none() && self.sandbox.dockerfile.is_none();
        self.sandbox.harnesses.clone().unwrap_or_else(|| {
            let presets = self.network.presets.iter();
            let names = presets.filter(|name| is_ours && HarnessKind::named(name).is_some());
            names.map(|name| (name.clone(), None)).collect()
        })
    }

    /// Gathers the network rules from the tables in which they are written.
    pub(crate) fn rules(&self) -> Rules {
        let secrets = self.secrets.values().chain(&self.withheld);
        let secret_hosts = secrets.flat_map(|secret| &secret.hosts).cloned();
        let account_hosts = self.account_hosts.iter().cloned().map(Pattern::Exact);
        Rules {
            allow: self.network.allow.clone(),
            deny: self.network.deny.clone(),
            services: self.services.clone(),
            withheld_services: self.withheld_services.clone(),
            secret_hosts: secret_hosts.chain(account_hosts).collect(),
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
            withheld_services: self.withheld_services,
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
