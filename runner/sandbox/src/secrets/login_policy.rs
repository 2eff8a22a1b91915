//! This module makes the policy of the sandbox in which a harness logs in.

use std::collections::BTreeSet;

use anyhow::Result;
use ringwall_policy::presets;
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use super::login::names;
use super::preset;
use crate::accept::Snapshot;

/// Returns the policy of the sandbox that a harness logs in from. It keeps the project's image and
/// way to the network. Its only hosts are those of presets, and the harness gets no credential.
pub fn policy(harness: &str, accepted: &Snapshot) -> Result<Snapshot> {
    let project = accepted.policy();
    let presets = project.network.presets.iter().map(String::as_str).chain([harness]);
    let hosts = presets.filter(|name| names().contains(name)).flat_map(|name| {
        let rules = presets::rules(name).unwrap_or_default();
        rules.iter().map(|rule| &rule.entry).chain(presets::login_hosts(name))
    });
    let hosts: BTreeSet<_> = hosts.map(ToString::to_string).collect();
    let proxy_login =
        project.network.upstream.as_ref().and_then(|upstream| upstream.login.as_deref());
    let is_own_image = project.sandbox.image.is_some() || project.sandbox.dockerfile.is_some();
    let pin = project.sandbox.harnesses.as_ref().and_then(|pins| pins.get(harness).cloned()?);
    let login =
        preset::all().find(|(name, _)| *name == harness).and_then(|(_, own)| own.login.as_ref());
    let variables: InlineTable = (login.iter().flat_map(|login| &login.variables))
        .filter_map(|name| Some((name, project.sandbox.env.get(name)?)))
        .collect();

    accepted.edit(|document| {
        document.retain(|key, _| {
            ["version", "network", "sandbox", "secret", "snapshot"].contains(&key)
        });
        retain(document, "secret", |name| Some(name) == proxy_login);
        retain(document, "network", |key| !["presets", "allow", "rule", "mode"].contains(&key));
        retain(document, "snapshot", |key| key != "preset_hosts");
        retain(document, "sandbox", |key| {
            ["image", "dockerfile", "harnesses", "landlock"].contains(&key)
        });
        document["network"]["allow"] = value(Array::from_iter(hosts));
        document["snapshot"]["login"] = value(true);
        document["proof"]["hosts"] = value("warn");
        if !variables.is_empty() {
            document["sandbox"]["env"] = value(variables);
        }
        if !is_own_image {
            document["sandbox"]["harnesses"] = match pin {
                Some(version) => value(InlineTable::from_iter([(harness, version)])),
                None => value(Array::from_iter([harness])),
            };
        }
    })
}

fn retain(document: &mut DocumentMut, table: &str, keep: impl Fn(&str) -> bool) {
    let Some(table) = document.get_mut(table).and_then(Item::as_table_like_mut) else { return };
    let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
    for key in keys.iter().filter(|key| !keep(key)) {
        table.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_keeps_the_way_out_and_nothing_else_of_the_project() {
        let file = "version = 1\n[network]\npresets = ['github']\nallow = ['a.test']\n\
            upstream_proxy = 'http://proxy.test:3128'\nupstream_login = 'LOGIN'\n\
            [secret]\nLOGIN.file = '~/login'\nKEY.hosts = ['a.test']\n\
            [sandbox]\nharnesses = { codex = '1.2.3', claude = '4.5.6' }\nsetup = 'make'";
        let accepted = Snapshot::parse(ringwall_policy::snapshot(Some(file)).unwrap()).unwrap();
        let login = policy("codex", &accepted).unwrap();
        let login = login.policy();
        let hosts = login.network.allow.iter().map(|rule| rule.entry.to_string());
        assert_eq!(Vec::from_iter(hosts), ["api.openai.com", "auth.openai.com", "chatgpt.com"]);
        assert!(login.account_hosts.is_empty());
        assert_eq!(login.network.upstream, accepted.policy().network.upstream);
        assert_eq!(login.secrets.keys().collect::<Vec<_>>(), ["LOGIN"]);
        assert_eq!(login.sandbox.harnesses, Some([("codex".into(), Some("1.2.3".into()))].into()));
        assert!(login.setup.is_none() && login.network.presets.is_empty());
    }
}
