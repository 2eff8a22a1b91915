//! This module finds the risks that `risks.toml` describes.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use ringwall_policy::{
    Access, HostName, Index, Pattern, Policy, Protocol, Source, Web, receivers, wording,
};
use ringwall_protocol::page::{PLACEHOLDER_PREFIX, Status};
use ringwall_sandbox::baseline::CheckedPolicy;
use serde::Serialize;

use super::egress::{self, WayOut};
use super::known::KINDS;
use super::tally::LogSummary;

/// A value shorter than this is a switch or a test's password, not a key.
const LEAST_CREDENTIAL_BYTES: usize = 12;

const CREDENTIAL_WORDS: [&str; 8] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "APIKEY", "PAT", "CREDENTIALS"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RiskSeverity {
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, Serialize)]
pub struct Risk {
    pub id: &'static str,
    pub severity: RiskSeverity,
    title: &'static str,
    /// The risk is about these entries, variables or checks.
    pub subjects: Vec<String>,
    why: &'static str,
    fix: &'static str,
}

/// This maps the id of each risk that was found to its subjects.
#[derive(Default)]
pub(super) struct RiskSubjects(HashMap<&'static str, BTreeSet<String>>);

pub fn risk_ids() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|kind| kind.id.as_str())
}

impl RiskSubjects {
    pub(super) fn in_policy(
        CheckedPolicy { policy, violations, .. }: &CheckedPolicy,
        ways_out: &[WayOut],
    ) -> RiskSubjects {
        let mut found = RiskSubjects::default();
        for violation in violations {
            found.add("baseline", &violation.text);
        }
        for way in ways_out {
            match way.service {
                Some(_) if way.requests.is_none() => found.add("open-service", &way.entry),
                Some(_) => {}
                None => found.add_host(way, policy.index()),
            }
            if way.is_model_api {
                found.add_model_api(way, policy);
            }
        }
        found.add_settings(policy);
        found
    }

    /// Adds the risks that the logs show. `ways_out` is given only if there is traffic to judge
    /// their use by.
    pub(super) fn add_from_logs(&mut self, summary: &LogSummary, ways_out: Option<&[WayOut]>) {
        for verified in summary.logs.iter().filter(|log| !log.integrity.ok) {
            self.add("log-altered", &verified.log.id);
        }
        if let Some(proof) = summary.proof.as_ref().filter(|proof| !proof.reported.ok) {
            let failed = proof.reported.checks.iter().filter(|check| check.status == Status::Fail);
            let failed: Vec<_> = failed.map(|check| check.id.as_str()).collect();
            self.add("proof-failed", &format!("{}: {}", proof.sandbox, failed.join(", ")));
        }
        for readable in &summary.readable {
            self.add("readable-credential", readable);
        }
        // A preset's hosts are allowed together, so the preset is unused only if all of them are.
        let ways_out = ways_out.unwrap_or_default();
        let used: BTreeSet<_> =
            ways_out.iter().filter(|way| way.uses > Some(0)).map(|way| &way.preset).collect();
        for way in ways_out.iter().filter(|way| way.uses == Some(0)) {
            match &way.preset {
                None => self.add("unused-rule", &way.entry),
                Some(_) if used.contains(&way.preset) => {}
                Some(preset) => self.add("unused-rule", &format!("preset {preset}")),
            }
        }
    }

    pub(super) fn add(&mut self, id: &'static str, subject: &str) {
        debug_assert!(risk_ids().any(|known| known == id), "{id}");
        self.0.entry(id).or_default().insert(subject.to_owned());
    }

    /// Lists the risks, with the most severe first.
    pub(super) fn list(mut self) -> Vec<Risk> {
        let risks = KINDS.iter().filter_map(|kind| {
            Some(Risk {
                subjects: self.0.remove(kind.id.as_str())?.into_iter().collect(),
                id: &kind.id,
                severity: kind.severity,
                title: &kind.title,
                why: &kind.why,
                fix: &kind.fix,
            })
        });
        let mut risks: Vec<_> = risks.collect();
        risks.sort_by_key(|risk| Reverse(risk.severity));
        risks
    }

    fn add_host(&mut self, way: &WayOut, index: &Index) {
        let pattern = &way.parsed.pattern;
        let shared = KINDS
            .iter()
            .filter(|kind| kind.id == "uninspected-shared")
            .flat_map(|kind| &kind.hosts);
        let is_wide = |name: &HostName| {
            let parent = name.parents().next().and_then(|parent| parent.parse::<HostName>().ok());
            parent.is_none_or(|parent| parent.is_public_suffix())
        };
        let is_tls = way.parsed.protocol == Protocol::Tls;
        for (id, applies) in [
            ("open-receiver", receivers::is_open(pattern, index)),
            ("any-account", way.is_open_to_any_account()),
            (
                "uninspected-shared",
                is_tls
                    && !way.inspected
                    && receivers::reached(shared, pattern, index).next().is_some(),
            ),
            ("wide-wildcard", matches!(pattern, Pattern::Below(name) if is_wide(name))),
            ("wildcard", matches!(pattern, Pattern::Below(name) if !is_wide(name))),
            ("raw-tcp", way.parsed.protocol == Protocol::Tcp),
            ("plain-http", way.parsed.protocol == Protocol::Http),
        ] {
            if applies {
                self.add(id, &way.entry);
            }
        }
        for right in wording::pushes(way.rules.as_deref().unwrap_or_default()) {
            let id = if right.access == Access::PushAnywhere {
                "push-any-branch"
            } else {
                "direct-push"
            };
            self.add(id, &format!("{}: may {right}", way.entry));
        }
    }

    fn add_model_api(&mut self, way: &WayOut, policy: &Policy) {
        match way.web(policy) {
            Web::Any => self.add("provider-tools", &way.entry),
            Web::Search => self.add("provider-search", &way.entry),
            Web::None => {}
        }
        let models = policy.models.as_ref().filter(|_| way.is_read_by_models(policy));
        let is_limited =
            models.is_some_and(|models| models.budget.is_some() || models.tokens.is_some());
        if !is_limited && way.service.is_none() {
            self.add("no-budget", &way.entry);
        }
        for name in models.iter().flat_map(|models| &models.pass) {
            self.add("unread-by-models", &format!("models.pass: {name}"));
        }
        for rule in models.iter().flat_map(|models| &models.requests) {
            self.add("unread-by-models", &format!("models.requests: {rule}"));
        }
    }

    fn add_settings(&mut self, policy: &Policy) {
        for (name, _) in
            policy.sandbox.env.iter().filter(|(name, value)| is_credential(name, value))
        {
            self.add("readable-credential", &format!("sandbox.env.{name}"));
        }
        for (name, _) in egress::secrets(policy)
            .filter(|(_, secret)| matches!(secret.source, Source::Command(_)))
        {
            self.add("host-command", &format!("secret.{name}.command"));
        }
        for rule in policy.network.allow.iter().filter(|rule| rule.srv) {
            self.add("dns-records", &rule.entry.to_string());
        }
        let resolves = policy.network.upstream.as_ref().is_some_and(|proxy| proxy.resolves);
        for (id, key, applies) in [
            ("learning", "ringwall learn", policy.snapshot.learn),
            ("unvetted-addresses", "network.upstream_resolves", resolves),
            ("landlock-optional", "sandbox.landlock", policy.sandbox.landlock_optional),
            ("covers-optional", "sandbox.covers", policy.sandbox.covers_optional),
            ("host-command", "pipeline.notify", policy.work.pipeline.notify.is_some()),
        ] {
            if applies {
                self.add(id, key);
            }
        }
    }
}

/// Guesses whether a variable holds a credential, from its name or from a long password in a URL.
fn is_credential(name: &str, value: &str) -> bool {
    let is_named = name.to_uppercase().split('_').any(|word| CREDENTIAL_WORDS.contains(&word));
    let login =
        value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    let secret = match login {
        Some((login, _)) => login.rsplit(':').next(),
        None => Some(value)
            .filter(|value| is_named && !value.starts_with('/') && !value.contains("://")),
    };
    secret.is_some_and(|secret| {
        secret.len() >= LEAST_CREDENTIAL_BYTES && !secret.starts_with(PLACEHOLDER_PREFIX)
    })
}

#[cfg(test)]
mod tests {
    use super::super::LogTally;
    use super::*;

    fn ids(body: &str) -> Vec<&'static str> {
        let policy = Policy::parse(&format!("version = 1\n{body}")).unwrap();
        let ways_out = egress::list(&policy, &LogTally::default());
        let held = CheckedPolicy { policy, baseline: None, violations: Vec::new() };
        RiskSubjects::in_policy(&held, &ways_out).list().iter().map(|risk| risk.id).collect()
    }

    #[test]
    fn each_risk_is_found_and_its_fix_removes_it() {
        let allow = |entry| format!("network.allow = ['{entry}']");
        let rule = |host, rest| format!("network.rule = [{{ host = '{host}', {rest} }}]");
        let service = |rest| format!("service = [{{ name = 'm', port = 1, to = 'host:1'{rest} }}]");
        let models = |keys| format!("network.presets = ['claude']\n[models]\n{keys}");
        let gateway = |keys| {
            let harness = "harness.own = { base = 'codex', url = 'https://llm.test/v1' }";
            format!("network.allow = ['llm.test']\n{harness}\n[models]\n{keys}")
        };
        let push = |rest| {
            format!(
                "network.rule = [{{ host = 'a.test', repositories = ['a/*'], access = 'push'{rest} }}]"
            )
        };
        let env = |pair| format!("sandbox.env = {{ {pair} }}");
        for (id, risky, mended) in [
            (
                "open-receiver",
                allow("github.com"),
                rule("github.com", "repositories = ['a/b'], access = 'push'"),
            ),
            (
                "open-receiver",
                rule("pastebin.com", "requests = ['* /**']"),
                rule("pastebin.com", "requests = ['GET /**']"),
            ),
            (
                "open-receiver",
                allow("*.slack.com"),
                allow("*.slack.com") + "\nnetwork.deny = ['hooks.slack.com']",
            ),
            ("wide-wildcard", allow("*.example.co.uk"), allow("*.cdn.example.co.uk")),
            ("wildcard", allow("*.cdn.example.com"), allow("cdn.example.com")),
            ("dns-records", rule("a.test", "srv = true"), rule("a.test", "srv = false")),
            ("raw-tcp", allow("tcp://a.test:22"), allow("a.test")),
            ("plain-http", allow("http://a.test"), allow("a.test")),
            (
                "uninspected-shared",
                allow("d1.cloudfront.net"),
                rule("d1.cloudfront.net", "inspect = true"),
            ),
            ("provider-tools", "network.presets = ['claude']".into(), models("")),
            ("provider-tools", models("web = 'any'"), models("web = 'search'")),
            ("provider-tools", gateway(""), gateway("hosts = { 'llm.test' = 'openai' }")),
            ("provider-search", models(""), models("web = 'none'")),
            ("no-budget", models(""), models("budget = 5")),
            ("unread-by-models", models("pass = ['x']"), models("")),
            ("any-account", allow("api.openai.com"), "network.presets = ['codex']".into()),
            ("any-account", allow("api.openai.com"), allow("api.openai.com") + "\n[models]"),
            ("push-any-branch", push(""), push(", branches = ['agent/*']")),
            (
                "direct-push",
                push(", branches = ['agent/*']"),
                rule("a.test", "repositories = ['a/b']"),
            ),
            ("open-service", service(""), service(", requests = ['POST /api/chat']")),
            (
                "readable-credential",
                env("API_TOKEN = '0123456789abcdef'"),
                "secret.API_TOKEN.hosts = ['a.test']".into(),
            ),
            (
                "readable-credential",
                env("DB = 'db://u:0123456789abc@a.test/'"),
                env("DB = 'db://u:test@localhost/', KEY_FILE = '/workspace/test.key'"),
            ),
            (
                "readable-credential",
                env("INDEX = 'https://u:0123456789abc@a.test/'"),
                env("INDEX = 'https://u:ringwall-placeholder-TOKEN@a.test/'"),
            ),
            ("landlock-optional", "sandbox.landlock = 'optional'".into(), String::new()),
            ("covers-optional", "sandbox.covers = 'optional'".into(), String::new()),
            ("host-command", "pipeline.notify = 'id'".into(), String::new()),
        ] {
            assert!(ids(&risky).contains(&id), "{risky}");
            assert!(!ids(&mended).contains(&id), "{mended}");
        }
        assert_eq!(ids(&allow("docs.example.com")), [""; 0]);
    }
}
