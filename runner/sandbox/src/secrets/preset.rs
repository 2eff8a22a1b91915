//! This module reads `presets.toml`, which describes each preset's keys, login and settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ringwall_policy::Policy;
use serde::Deserialize;

use super::on_host::OnHost;

static PRESETS: LazyLock<BTreeMap<String, Preset>> =
    LazyLock::new(|| toml_edit::de::from_str(include_str!("presets.toml")).expect("a valid table"));

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Preset {
    pub(super) keys: Vec<PresetKey>,
    pub(super) key_starts: Vec<String>,
    pub(super) login: Option<OwnLogin>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) settings: BTreeMap<String, String>,
    pub(super) answers: BTreeMap<String, String>,
    pub(super) answer_env: BTreeMap<String, String>,
    pub(super) web: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PresetKey {
    pub(super) name: String,
    pub(super) host: String,
    #[serde(default)]
    pub(super) prefix: String,
    pub(super) shape: Option<KeyShape>,
    #[serde(default)]
    pub(super) files: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyShape {
    pub(super) start: String,
    pub(super) length: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct OwnLogin {
    pub(super) command: Vec<String>,
    pub(super) advice: String,
    pub(super) check: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) file: Option<String>,
    pub(super) tokens: Vec<String>,
    pub(super) hosts: Vec<String>,
    pub(super) on_host: Option<OnHost>,
}

pub(super) fn all() -> impl Iterator<Item = (&'static str, &'static Preset)> {
    PRESETS.iter().map(|(name, preset)| (name.as_str(), preset))
}

/// Returns the presets that `policy` names, and those of the harnesses that it installs.
pub(super) fn in_use(policy: &Policy) -> impl Iterator<Item = (&'static str, &'static Preset)> {
    let installs = |name| policy.sandbox.harnesses.iter().any(|names| names.contains_key(name));
    all().filter(move |(name, _)| is_named(policy, name) || installs(*name))
}

pub(super) fn is_named(policy: &Policy, preset: &str) -> bool {
    policy.network.presets.iter().any(|name| name == preset)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_key_goes_to_a_host_of_its_own_preset() {
        for (name, preset) in super::all() {
            let rules = ringwall_policy::presets::rules(name).unwrap();
            for key in &preset.keys {
                assert!(
                    rules.iter().any(|rule| rule.entry.to_string() == key.host),
                    "{}",
                    key.name
                );
            }
        }
    }
}
