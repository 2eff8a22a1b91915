//! Gathers the part of the policy in force that init needs.

use std::collections::BTreeMap;

use ringwall_policy::{Decision, Policy};
use ringwall_protocol::aws::KEY_VARIABLES;
use ringwall_protocol::page::{self, Blocked, Settings};

use crate::policy::LoadedPolicy;
use crate::tls::inspected_patterns;

/// GitHub's apps must give this user name, and the forges take any with other tokens.
const GIT_USER: &str = "x-access-token";

pub(super) fn settings(loaded: &LoadedPolicy, ca_certificate: &str) -> Settings {
    let policy = &loaded.policy;
    let own_root = inspected_patterns(policy).next().map(|_| ca_certificate.to_owned());
    let blocked = policy.proof.blocked.iter().map(|host| Blocked {
        host: host.to_string(),
        allowed_by: match policy.decide_lookup(host) {
            Decision::Deny(_) => None,
            Decision::Allow(permit) => {
                Some(permit.rule().map_or_else(|| permit.code().to_owned(), ToString::to_string))
            }
            Decision::Ask => Some("mode = \"ask\"".to_owned()),
        },
    });
    let mut warnings: Vec<_> = policy.snapshot.warnings.clone().into_iter().collect();
    if policy.network.upstream.as_ref().is_some_and(|upstream| upstream.resolves) {
        warnings.push((
            "hosts".to_owned(),
            "upstream_resolves = true: the upstream proxy looks names up, so no address is vetted"
                .to_owned(),
        ));
    }
    if policy.snapshot.learn {
        warnings.push((
            "hosts".to_owned(),
            "learning: every public host that is not denied is open".to_owned(),
        ));
    }
    Settings {
        policy_digest: loaded.digest.clone(),
        source_digest: policy.snapshot.source.clone(),
        landlock_optional: policy.sandbox.landlock_optional,
        memory: policy.sandbox.memory,
        cpus: policy.sandbox.cpus,
        pids: policy.sandbox.pids,
        env: policy.sandbox.env.clone(),
        secrets: placeholders(policy),
        roots: own_root
            .into_iter()
            .chain(loaded.extra_roots.iter().map(|root| page::pem(root)))
            .collect(),
        blocked: blocked.collect(),
        models_web: policy.models.as_ref().map(|models| models.web.name().to_owned()),
        warnings,
    }
}

/// Returns each variable that holds a placeholder. AWS's SDKs get that of the first set of AWS keys.
fn placeholders(policy: &Policy) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, secret) in policy.secrets.iter().filter(|(_, secret)| !secret.hosts.is_empty()) {
        let placeholder = page::placeholder(name, secret.placeholder.as_deref());
        for variable in KEY_VARIABLES.into_iter().filter(|_| secret.is_aws()) {
            variables.entry(variable.to_owned()).or_insert_with(|| placeholder.clone());
        }
        variables.insert(name.clone(), placeholder);
    }
    variables
}

/// Returns what a git credential helper says for `host`. A secret with a `user` is meant for a
/// login, so it comes before the host's others.
pub(super) fn git_login(loaded: &LoadedPolicy, host: &str) -> String {
    let mut secrets = host.parse().map(|host| loaded.secrets.for_host(&host)).unwrap_or_default();
    secrets.retain(|secret| secret.text().is_some());
    let secret = secrets.iter().min_by_key(|secret| secret.settings.user.is_none());
    secret.map_or(String::new(), |secret| {
        let user = secret.settings.user.as_deref().unwrap_or(GIT_USER);
        format!("username={user}\npassword={}", secret.placeholder)
    })
}
