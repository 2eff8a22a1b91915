//! This module finds the models' hosts that an agent's harness has no need of.

use ringwall_policy::presets::OF_FORGES;
use ringwall_policy::{Harness, HarnessKind, HostName, Policy, Role, Work};

use super::Agent;

/// OpenCode's name for a model starts with its provider's, and each of these has a preset.
const OPENCODE_PROVIDERS: [(&str, &str); 4] = [
    ("anthropic/", "claude"),
    ("openai/", "codex"),
    ("google/", "gemini"),
    ("openrouter/", "openrouter"),
];

#[derive(Debug, Default, PartialEq)]
pub struct OtherProviders {
    /// These hosts come from other harnesses' presets.
    pub of_presets: Vec<HostName>,
    /// These are the hosts and services in other harnesses' `url`.
    pub gateways: Vec<HostName>,
}

impl Agent {
    /// Returns the hosts that only other harnesses need. There are none if nothing says which
    /// provider this harness calls, as for a plain command. A secret that `role` lists keeps its hosts.
    pub fn other_providers(
        &self,
        policy: &Policy,
        user: &Work,
        role: Option<&Role>,
    ) -> OtherProviders {
        let gateway = self.harness.host();
        let rules = policy.network.allow.iter();
        let rules =
            rules.filter_map(|rule| Some((rule.preset.as_deref()?, rule.entry.pattern.name())));
        let rules: Vec<_> = rules.filter(|(preset, _)| !OF_FORGES.contains(preset)).collect();
        let is_own = |&(preset, host): &(&str, &HostName)| match &gateway {
            Some(gateway) => gateway == host || preset == "opencode" && self.uses_preset(preset),
            None => self.uses_preset(preset),
        };
        let mut presets = OPENCODE_PROVIDERS.iter().map(|(_, preset)| *preset);
        let is_known = match self.kind() {
            Some(HarnessKind::OpenCode) => {
                presets.any(|preset| self.uses_preset(preset)) || rules.iter().any(is_own)
            }
            kind => kind.is_some(),
        };
        if gateway.is_none() && !is_known {
            return OtherProviders::default();
        }
        let listed = role.and_then(|role| role.secrets.as_ref()).into_iter().flatten();
        let asked: Vec<_> = listed
            .flat_map(|name| policy.secrets.get(name))
            .flat_map(|secret| &secret.hosts)
            .collect();
        let is_other = |host: &HostName| {
            !rules.iter().any(|rule| is_own(rule) && rule.1 == host)
                && gateway.as_ref() != Some(host)
                && !asked.iter().any(|hosts| hosts.matches(host))
        };
        let harnesses = policy.work.harnesses.values().chain(user.harnesses.values());
        let services = role.and_then(|role| role.services.as_deref()).unwrap_or_default();
        OtherProviders {
            of_presets: rules.iter().map(|(_, host)| (*host).clone()).filter(is_other).collect(),
            gateways: harnesses
                .filter_map(Harness::host)
                .filter(|host| is_other(host) && !services.contains(host))
                .collect(),
        }
    }

    fn uses_preset(&self, preset: &str) -> bool {
        let model = self.model.as_deref().unwrap_or_default();
        let is_providers = |&(start, own): &(&str, &str)| own == preset && model.starts_with(start);
        self.kind().is_some_and(|kind| {
            kind.name() == preset
                || kind == HarnessKind::OpenCode && OPENCODE_PROVIDERS.iter().any(is_providers)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn others(rest: &str) -> String {
        let text = format!(
            "version = 1\nnetwork.presets = ['claude', 'codex', 'openrouter', 'github']\n\
             secret.KEY.hosts = ['api.openai.com']\nharness.plain.command = ['x']\n\
             harness.routed = {{ base = 'claude', url = 'https://openrouter.ai/api' }}\n\
             harness.local = {{ base = 'codex', url = 'http://models:8080/v1' }}\nrole.reviewer = {{ {rest} }}"
        );
        let policy = Policy::parse(&text).unwrap();
        let agent = Agent::for_role("reviewer", &policy, &Work::default()).unwrap();
        let found =
            agent.other_providers(&policy, &Work::default(), policy.work.roles.get("reviewer"));
        let mut hosts: Vec<_> =
            found.of_presets.iter().chain(&found.gateways).map(HostName::as_str).collect();
        hosts.sort();
        hosts.dedup();
        hosts.join(" ")
    }

    #[test]
    fn a_harness_keeps_its_own_provider_and_what_its_role_asks_for() {
        for (role, closed) in [
            ("harness = 'claude'", "api.openai.com chatgpt.com models openrouter.ai"),
            ("harness = 'claude', secrets = ['KEY']", "chatgpt.com models openrouter.ai"),
            ("harness = 'codex'", "api.anthropic.com models openrouter.ai"),
            (
                "harness = 'opencode', model = 'openai/gpt-6'",
                "api.anthropic.com models openrouter.ai",
            ),
            ("harness = 'routed'", "api.anthropic.com api.openai.com chatgpt.com models"),
            ("harness = 'local'", "api.anthropic.com api.openai.com chatgpt.com openrouter.ai"),
            (
                "harness = 'gemini'",
                "api.anthropic.com api.openai.com chatgpt.com models openrouter.ai",
            ),
            ("harness = 'plain'", ""),
        ] {
            assert_eq!(others(role), closed, "{role}");
        }
    }
}
