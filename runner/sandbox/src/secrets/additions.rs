//! This module works out what presets add to one sandbox's policy, once it is known which
//! credentials the user has.

use std::slice;

use anyhow::Result;
use ringwall_policy::GATES_ROLE;
use ringwall_policy::edit::Editor;
use ringwall_policy::presets::OF_FORGES;
use ringwall_policy::without_runner::{close_unneeded_hosts, takes_key};
use toml_edit::Array;

use super::preset::{self, OwnLogin, Preset, PresetKey};
use crate::accept::Snapshot;

/// These are the secrets and logins that presets add to a policy. Only their names are here, and
/// never their values.
#[derive(Clone, Default)]
pub struct PresetAdditions {
    /// The proxy injects these keys. Each is paired with its preset's name.
    pub(super) keys: Vec<(&'static str, &'static PresetKey)>,
    /// The sandbox has these refreshing logins. Each is paired with its preset's name.
    pub(super) logins: Vec<(&'static str, &'static OwnLogin)>,
}

impl PresetAdditions {
    /// Adds the presets' secrets and warnings to `snapshot`, for the presets that it still allows
    /// and gives no credential. Then closes the presets' hosts that these credentials do not need.
    pub fn apply(&self, snapshot: Snapshot) -> Result<Snapshot> {
        if snapshot.policy().network.presets.iter().all(|name| OF_FORGES.contains(&name.as_str())) {
            return Ok(snapshot);
        }
        let open = presets_without_key(&snapshot)?;
        let is_open = |name: &str| open.iter().any(|(preset, _)| *preset == name);
        let logins: Vec<_> = self.logins.iter().filter(|(name, _)| is_open(name)).collect();
        let facts = &snapshot.policy().snapshot;
        let mut editor = Editor::open(Some(snapshot.text()))?;
        // A role's list can name only declared secrets, and its harness still needs its model.
        let role_list = facts.role.as_ref().map(|role| format!("role.{role}.secrets"));
        let role_list = role_list.filter(|list| editor.has(list));
        let add = |editor: &mut Editor, name: &String, hosts: &[String]| {
            editor.set(&format!("secret.{name}.hosts"), Array::from_iter(hosts))?;
            role_list.iter().try_for_each(|list| editor.append(list, [name]))
        };
        for (_, key) in self.keys.iter().filter(|(name, _)| is_open(name)) {
            add(&mut editor, &key.name, slice::from_ref(&key.host))?;
        }
        for (_, login) in &logins {
            if let Some(on_host) = &login.on_host {
                add(&mut editor, &on_host.secret, &login.hosts)?;
                editor.append("snapshot.login_secrets", [&on_host.secret])?;
                editor.set(
                    &format!("secret.{}.placeholder", on_host.secret),
                    on_host.placeholder(),
                )?;
            }
        }
        // A login that was lent stays in the home, whatever the policy has become.
        let readable: Vec<_> =
            self.logins.iter().filter(|(_, login)| login.on_host.is_none()).collect();
        editor
            .append("snapshot.any_account", readable.iter().flat_map(|(_, login)| &login.hosts))?;
        let warnings = readable.iter().map(|(name, login)| {
            let file = login.file.as_deref().unwrap_or_default();
            format!("the agent can read your {name} login in ~/{file}")
        });
        let warnings: Vec<_> =
            facts.warnings.get("secrets").cloned().into_iter().chain(warnings).collect();
        if !warnings.is_empty() {
            editor.set("snapshot.warnings.secrets", warnings.join("; "))?;
        }

        let has_login = |preset: &str| logins.iter().any(|(name, _)| *name == preset);
        Ok(Snapshot::parse(close_unneeded_hosts(&editor.finish()?, has_login)?)?)
    }
}

/// Returns the presets that a sandbox's policy names and allows, but for which it declares no
/// credential.
pub(super) fn presets_without_key(
    snapshot: &Snapshot,
) -> Result<Vec<(&'static str, &'static Preset)>> {
    let policy = snapshot.policy();
    // Setup and the gates run the project's code and no harness, so they get no key.
    if policy.snapshot.setup || policy.snapshot.role.as_deref() == Some(GATES_ROLE) {
        return Ok(Vec::new());
    }
    // A secret that was taken from a role must not come back through a preset.
    let whole = match policy.snapshot.role {
        Some(_) => &snapshot.edit(|text| drop(std::mem::take(&mut text["snapshot"]["role"])))?,
        None => snapshot,
    };
    let is_open = |key: &PresetKey| {
        [policy, whole.policy()].iter().all(|policy| takes_key(policy, &key.name, &key.host))
    };
    let named = preset::all().filter(|(name, _)| preset::is_named(policy, name));
    Ok(named.filter(|(_, preset)| preset.keys.iter().all(is_open)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the secrets of a sandbox with this policy, for a user who has every preset's first
    /// key.
    fn secrets(policy: &str, snapshot: &str) -> String {
        let text = ringwall_policy::snapshot(Some(&format!("version = 1\n{policy}\n"))).unwrap();
        let keys = preset::all().map(|(name, preset)| (name, &preset.keys[0])).collect();
        let snapshot = Snapshot::parse(format!("{text}{snapshot}")).unwrap();
        let added = PresetAdditions { keys, logins: Vec::new() }.apply(snapshot).unwrap();
        added.policy().secrets.keys().cloned().collect::<Vec<_>>().join(" ")
    }

    fn with_claude(rest: &str, snapshot: &str) -> String {
        secrets(&format!("network.presets = ['claude']\n{rest}"), snapshot)
    }

    #[test]
    fn a_preset_takes_the_users_key_only_where_the_policy_leaves_that_to_it() {
        assert_eq!(with_claude("", ""), "ANTHROPIC_API_KEY");
        assert_eq!(with_claude("network.deny = ['api.anthropic.com']", ""), "");
        assert_eq!(with_claude("secret.TEAM.hosts = ['api.anthropic.com']", ""), "TEAM");
        assert_eq!(with_claude("sandbox.env.ANTHROPIC_API_KEY = 'local'", ""), "");
        assert_eq!(secrets("network.allow = ['api.anthropic.com']", ""), "");
        assert_eq!(secrets("network.presets = ['github']", ""), "");
    }

    #[test]
    fn gates_setup_and_a_role_that_lost_the_secret_get_no_key() {
        let none = "role.reviewer.secrets = []";
        let reviewer = "role = 'reviewer'";
        assert_eq!(with_claude(none, reviewer), "ANTHROPIC_API_KEY");
        let declared = format!("{none}\nsecret.TEAM.hosts = ['api.anthropic.com']");
        assert_eq!(with_claude(&declared, reviewer), "");
        assert_eq!(with_claude("role.reviewer.allow = []", reviewer), "");
        assert_eq!(with_claude("", &format!("role = '{GATES_ROLE}'")), "");
        assert_eq!(with_claude("sandbox.setup = 'make'", "setup = true"), "");
    }
}
