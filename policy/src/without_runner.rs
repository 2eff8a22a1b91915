//! This module does to a policy what the runner would, for a sandbox that Compose starts.

use std::str::FromStr;

use ring::digest::{SHA256, digest};
use ringwall_rules::{Decision, Destination, HostName, Question, Target};
use serde_json::json;
use toml_edit::Array;

use crate::diff::Diff;
use crate::edit::Editor;
use crate::presets::account_hosts;
use crate::{Error, Policy, Sandbox, Secret, Settings, Source};

/// A preset takes this key, if the user has it.
#[derive(Clone, Debug, PartialEq)]
pub struct PresetKey {
    pub preset: String,
    pub name: String,
    pub host: String,
}

impl FromStr for PresetKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Vec<_> = text.split(':').map(str::to_owned).collect();
        let [preset, name, host] = parts.try_into().or(Err("it is not PRESET:NAME:HOST"))?;
        Ok(PresetKey { preset, name, host })
    }
}

/// Says whether `policy` leaves it to a preset to give `host` the key called `name`.
pub fn takes_key(policy: &Policy, name: &str, host: &str) -> bool {
    let Ok(target) = host.parse::<Target>() else { return false };
    let serves = |secret: &Secret| secret.hosts.iter().any(|hosts| hosts.matches(&target.host));
    matches!(policy.decide(Question::Connection(&target)), Decision::Allow(_))
        && !all_secrets(policy).any(|(declared, secret)| declared == name || serves(secret))
        && !policy.sandbox.env.contains_key(name)
}

/// Makes a secret of each of `keys` that the snapshot `text` takes, and then closes the presets' hosts
/// that have no credential.
pub fn add_keys<'a>(
    text: &str,
    keys: impl IntoIterator<Item = &'a PresetKey>,
) -> Result<String, Error> {
    let mut editor = Editor::open(Some(text))?;
    for PresetKey { preset, name, host } in keys {
        let policy = editor.policy();
        if policy.network.presets.contains(preset) && takes_key(policy, name, host) {
            editor.set(&format!("secret.{name}.hosts"), Array::from_iter([host]))?;
        }
    }
    close_unneeded_hosts(&editor.finish()?, |_| false)
}

/// Closes the presets' account hosts for which the snapshot `text` has no credential. A preset with
/// none at all keeps its main host, whose refusal tells the user how to give it one.
pub fn close_unneeded_hosts(text: &str, has_login: impl Fn(&str) -> bool) -> Result<String, Error> {
    let mut editor = Editor::open(Some(text))?;
    let policy = editor.policy();
    let has_credential = |host: &HostName| {
        let mut hosts = policy.secrets.values().flat_map(|secret| &secret.hosts);
        policy.snapshot.any_account.contains(host) || hosts.any(|hosts| hosts.matches(host))
    };
    let spare = (policy.network.allow.iter()).filter(|rule| {
        rule.preset.as_ref().is_some_and(|preset| rule.optional || has_login(preset))
    });
    let hosts = spare.map(|rule| rule.entry.pattern.name());
    let unneeded =
        hosts.filter(|host| account_hosts().contains_key(*host) && !has_credential(host));
    editor.append("snapshot.closed", unneeded.cloned().collect::<Vec<_>>())?;
    editor.finish()
}

/// Returns what a sandbox under `accepted` would have that the edited `file` no longer gives it. The
/// pipeline's tables do not count, and nor do the files that a policy names.
pub fn taken_back(accepted: &Policy, file: &Policy) -> Diff {
    let of_sandbox = |policy: &Policy| {
        Policy::new(Settings {
            work: Default::default(),
            forge: Default::default(),
            snapshot: accepted.snapshot.clone(),
            ..Settings::clone(policy)
        })
    };
    Diff::between(&of_sandbox(file), &of_sandbox(accepted))
}

/// Returns a digest of those settings that go into a Compose file or its images. A running proxy
/// follows all the others by itself.
pub fn containers_digest(policy: &Policy) -> String {
    let Sandbox {
        image,
        dockerfile,
        browser,
        packages,
        harnesses: _,
        memory,
        cpus,
        pids,
        env,
        publish,
        compose_files,
        landlock_optional: _,
        covers_optional: _,
    } = &policy.sandbox;
    let secrets = all_secrets(policy).map(|(name, secret)| {
        let is_setups = !policy.secrets.contains_key(name);
        json!([name, secret.placeholder, secret.source == Source::Environment, is_setups])
    });
    let services = policy.services.iter().filter_map(|service| match &service.to {
        Destination::Compose(copied) => Some(json!([service.name.as_str(), service.port, copied])),
        Destination::Host(port) => Some(json!([service.name.as_str(), service.port, port])),
        Destination::Sibling(..) => None,
    });
    let setup = policy.setup.as_ref().map(|setup| {
        let inputs = setup.inputs.iter().flatten().map(ToString::to_string);
        json!([setup.command, setup.inputs.is_some(), inputs.collect::<Vec<_>>()])
    });
    let resolvers = policy.network.resolvers.iter().map(ToString::to_string);
    let facts = json!([
        [image, dockerfile],
        [browser, packages, policy.image_harnesses()],
        [memory, cpus, pids, env, publish, compose_files, setup],
        [policy.network.presets, policy.network.extra_roots, resolvers.collect::<Vec<_>>()],
        [secrets.collect::<Vec<_>>(), services.collect::<Vec<_>>()],
        policy.models.as_ref().map(|models| models.web.name()),
    ]);
    hex::encode(&digest(&SHA256, facts.to_string().as_bytes()).as_ref()[..16])
}

fn all_secrets(policy: &Policy) -> impl Iterator<Item = (&String, &Secret)> {
    policy.secrets.iter().chain(policy.setup.iter().flat_map(|setup| &setup.secrets))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "version = 1\nnetwork.allow = ['a.test', 'b.test']\n";

    fn parse(text: &str) -> Policy {
        Policy::parse_snapshot(&crate::snapshot(Some(text)).unwrap()).unwrap()
    }

    #[test]
    fn only_an_edit_that_takes_something_from_the_sandbox_counts() {
        for (edited, counts) in [
            ("# A comment.\nversion = 1\n[network]\nallow = [\"b.test\", \"a.test\"]", false),
            (&BASE.replace("'a.test'", "'a.test', 'c.test'"), false),
            (&format!("{BASE}gate = [{{ name = 'test', run = 'make' }}]"), false),
            (&BASE.replace("'a.test', ", ""), true),
            (&format!("{BASE}network.deny = ['a.test']"), true),
            (&format!("{BASE}sandbox.pids = 100"), true),
        ] {
            assert_eq!(taken_back(&parse(BASE), &parse(edited)).widens(), counts, "{edited}");
        }
    }

    #[test]
    fn the_digest_changes_only_with_what_a_container_is_made_from() {
        let is_same = |more| {
            containers_digest(&parse(&format!("{BASE}{more}"))) == containers_digest(&parse(BASE))
        };
        assert!(["# A comment.", "network.deny = ['c.test']"].into_iter().all(is_same));
        for more in [
            "sandbox.publish = [3000]",
            "sandbox.setup = 'make'",
            "network.presets = ['claude']",
            "secret.KEY.hosts = ['a.test']",
            "service = [{ name = 'db', port = 5432, compose = 'db' }]",
        ] {
            assert!(!is_same(more), "{more}");
        }
    }

    #[test]
    fn a_key_is_added_only_where_the_policy_leaves_that_to_its_preset() {
        let key = "claude:ANTHROPIC_API_KEY:api.anthropic.com".parse().unwrap();
        let secrets = |rest: &str| {
            let text = crate::snapshot(Some(&format!("version = 1\n{rest}"))).unwrap();
            let added = Policy::parse_snapshot(&add_keys(&text, [&key]).unwrap()).unwrap();
            added.secrets.keys().cloned().collect::<String>()
        };
        let claude = "network.presets = ['claude']\n";
        assert_eq!(secrets(claude), "ANTHROPIC_API_KEY");
        assert_eq!(secrets(&format!("{claude}secret.TEAM.hosts = ['api.anthropic.com']")), "TEAM");
        assert_eq!(secrets("network.allow = ['api.anthropic.com']"), "");
    }
}
