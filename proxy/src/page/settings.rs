//! Gathers the part of the policy in force that init needs.

use ringwall_policy::Decision;
use ringwall_protocol::page::{self, Blocked, Settings};

use crate::policy::LoadedPolicy;
use crate::tls::inspected_patterns;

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
        secrets: policy
            .secrets
            .iter()
            .filter(|(_, secret)| !secret.hosts.is_empty())
            .map(|(name, _)| name.clone())
            .collect(),
        roots: own_root
            .into_iter()
            .chain(loaded.extra_roots.iter().map(|root| page::pem(root)))
            .collect(),
        blocked: blocked.collect(),
        warnings,
    }
}
