//! This module turns a project's policy into that of a role's sandbox, or of setup's.
//!
//! A sandbox's file holds the accepted policy and the name of its role. Whoever reads that file
//! narrows the rules here, so the runner and the proxy cannot narrow them differently.

use std::sync::Arc;

use ringwall_rules::{Pattern, RoleShare, Rule};

use crate::policy::Policy;
use crate::presets;
use crate::settings::Settings;
use crate::steps::GATES_ROLE;
use crate::tables::snapshot::Snapshot;

impl Policy {
    /// Returns the share of this policy that the role `name` gets.
    pub(crate) fn for_role(self, name: &str) -> Self {
        Self::new(self.into_share_of(name))
    }

    /// Drops the presets' rules for the hosts of `snapshot.closed`.
    pub(crate) fn without_closed_hosts(self) -> Self {
        if self.snapshot.closed.is_empty() {
            return self;
        }
        let mut settings = self.settings;
        let closed = &settings.snapshot.closed;
        let is_closed = |rule: &Rule| closed.contains(rule.entry.pattern.name());
        settings.network.allow.retain(|rule| rule.preset.is_none() || !is_closed(rule));
        Self::new(settings)
    }

    /// Returns the policy of the sandbox that runs setup.
    pub(crate) fn for_setup(self) -> Self {
        let mut settings = self.settings;
        let setup = settings.setup.clone().unwrap_or_default();
        settings.network.allow.extend(setup.allow.iter().cloned().map(Rule::plain).map(Arc::new));
        // Before a step, setup runs code that an agent wrote. So it gets the role's share of the
        // network and its own hosts, and no secrets but its own.
        if let Some(name) = settings.snapshot.role.clone() {
            let role = settings.work.roles.get_mut(&name);
            if let Some(hosts) = role.and_then(|role| role.allow.as_mut()) {
                hosts.extend(setup.allow);
            }
            settings = Self::new(settings).into_share_of(&name);
            keep_secrets(&mut settings, &[]);
        }
        settings.secrets.extend(setup.secrets);
        settings.sandbox.publish.clear();
        Self::new(settings)
    }

    fn into_share_of(self, name: &str) -> Settings {
        let Self { mut settings, index } = self;
        let role = settings.work.roles.get(name).cloned().unwrap_or_default();
        let is_gates = name == GATES_ROLE;
        let others = settings.snapshot.role_deny.clone().into_iter().map(Pattern::Exact);
        settings.set_rules(index.narrow(&RoleShare {
            allow: role.allow,
            deny: role.deny.into_iter().chain(others).collect(),
            services: role.services,
            presets: is_gates.then(presets::of_gates),
        }));
        if let Some(kept) = if is_gates { Some(Vec::new()) } else { role.secrets } {
            keep_secrets(&mut settings, &kept);
        }
        // A key is of use only at its hosts, so another harness's is not even read.
        let Snapshot { closed, role_deny, .. } = &settings.snapshot;
        let is_shut = |hosts: &Pattern| {
            let Pattern::Exact(host) = hosts else { return false };
            let is_listed =
                settings.network.allow.iter().any(|rule| rule.entry.pattern.matches(host));
            role_deny.contains(host) || closed.contains(host) && !is_listed
        };
        let in_use =
            settings.secrets.iter().filter(|(_, secret)| !secret.hosts.iter().all(is_shut));
        let in_use: Vec<_> = in_use.map(|(name, _)| name.clone()).collect();
        keep_secrets(&mut settings, &in_use);
        // Many steps run at once, and nobody is there to look at a published port.
        settings.sandbox.publish.clear();
        settings
    }
}

fn keep_secrets(settings: &mut Settings, kept: &[String]) {
    // A secret with no hosts is the upstream proxy's login, which no agent can use.
    let dropped = settings
        .secrets
        .extract_if(.., |name, secret| !kept.contains(name) && !secret.hosts.is_empty());
    settings.withheld.extend(dropped.map(|(_, secret)| secret));
}
