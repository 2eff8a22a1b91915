//! This module restricts the hosts at which a stranger can have an account: those that a harness's
//! preset opens, and with `[models]` every model's host.

use std::collections::BTreeSet;
use std::sync::Arc;

use ringwall_rules::{Destination, Entry, HostName, Invalid, Rule};

use crate::presets;
use crate::settings::Settings;

impl Settings {
    /// Restricts the presets' hosts. A host that the entries of `allow` cover is left alone, since
    /// the policy then asks for all of it.
    pub(crate) fn restrict_preset_hosts(&mut self, allow: &[Entry]) {
        let (of_presets, own): (Vec<_>, Vec<_>) =
            self.network.allow.iter_mut().partition(|rule| rule.preset.is_some());
        for rule in of_presets {
            let name = rule.entry.pattern.name().clone();
            let Some(host) = presets::account_hosts().get(&name) else { continue };
            // A sandbox that loses the preset must lose no restriction on a host that it keeps.
            if host.is_site && !own.iter().any(|own| own.entry.pattern.matches(&name)) {
                Arc::make_mut(rule).requests = Some(host.requests.clone());
            }
            if !allow.iter().any(|entry| entry.pattern.matches(&name)) {
                self.account_hosts.push(name);
            }
        }
    }

    /// Has the proxy read the requests to every model's host, and to every service that is one.
    pub(crate) fn restrict_model_hosts(&mut self) -> Result<(), Invalid> {
        let Some(models) = &self.models else { return Ok(()) };
        let names: BTreeSet<HostName> = models.all_hosts().collect();
        for service in self.services.iter_mut().filter(|service| names.contains(&service.name)) {
            if matches!(service.to, Destination::Compose(_)) {
                return Err(Invalid::new(
                    format!(
                        "\"{}\" is a copy in the cell, which is reached without the proxy",
                        service.name
                    ),
                    "remove it from `hosts`, or give the service to = \"NAME:PORT\"",
                ));
            }
            if service.requests.is_none() {
                Arc::make_mut(service).requests = Some(vec!["* /**".parse()?]);
            }
        }
        self.account_hosts.extend(names);
        self.account_hosts.sort();
        self.account_hosts.dedup();
        Ok(())
    }

    /// Opens all of each host that a preset has, or needs for a login.
    pub(crate) fn open_for_login(&mut self) {
        let presets = self.network.presets.iter();
        let login = presets.flat_map(|name| presets::login_hosts(name)).cloned().map(Rule::plain);
        self.network.allow.extend(login.map(Arc::new));
        self.open_preset_hosts();
        self.models = None;
    }

    /// Makes each of the presets' hosts as open as one that `allow` lists.
    pub(crate) fn open_preset_hosts(&mut self) {
        for rule in self.network.allow.iter_mut().filter(|rule| rule.preset.is_some()) {
            Arc::make_mut(rule).requests = None;
        }
        self.account_hosts.clear();
    }

    /// Returns the account hosts that refuse a credential which is not the policy's.
    pub fn guarded_hosts(&self) -> impl Iterator<Item = &HostName> {
        self.account_hosts.iter().filter(|host| !self.snapshot.any_account.contains(host))
    }
}
