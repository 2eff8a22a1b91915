//! This module says which credentials a sandbox can have when Compose starts it. Its proxy then finds
//! out by itself which of them the user has.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::user::User;
use ringwall_policy::without_runner::{PresetKey, add_keys};

use super::additions::presets_without_key;
use super::store::CredentialStore;
use super::value::SecretValue;
use super::{AgentHome, preset};
use crate::accept::Snapshot;

/// Returns the policy of the user's own Compose file. A login that only the runner can lend is refused,
/// with a warning.
pub fn without_runner(accepted: &Snapshot) -> Result<Snapshot> {
    let mut refused = Vec::new();
    for (name, _) in presets_without_key(accepted)? {
        if CredentialStore::of(name)?.login()?.is_some() {
            refused.push(format!(
                "your {name} login is refused here, since only the runner can look after it; use \
                 `ringwall run`, or export a key"
            ));
        }
    }
    if refused.is_empty() {
        return accepted.bound();
    }
    let warning = toml_edit::value(refused.join("; "));
    accepted.edit(|text| text["snapshot"]["warnings"]["login"] = warning)?.bound()
}

/// These are the keys that the presets of one policy would take.
pub struct PresetKeys(pub Vec<PresetKey>);

impl PresetKeys {
    pub fn of(policy: &Snapshot) -> Result<PresetKeys> {
        let keys = presets_without_key(policy)?.into_iter().flat_map(|(name, preset)| {
            preset.keys.iter().map(move |key| PresetKey {
                preset: name.to_owned(),
                name: key.name.clone(),
                host: key.host.clone(),
            })
        });
        Ok(PresetKeys(keys.collect()))
    }

    /// Returns `policy` as it would be if the user had each preset's first key.
    pub fn with_usual(&self, policy: &Snapshot) -> Result<Snapshot> {
        Ok(Snapshot::parse(add_keys(policy.text(), self.by_preset().map(|keys| &keys[0]))?)?)
    }

    /// Does the same with the keys that this user has now. Where they have none, the first is expected,
    /// unless that would displace a login of theirs.
    pub fn with_users(&self, policy: &Snapshot, home: &Path, user: User) -> Result<Snapshot> {
        let home = AgentHome::open(home, user)?;
        let mut expected = Vec::new();
        for keys in self.by_preset() {
            let store = CredentialStore::of(&keys[0].preset)?;
            let is_set =
                |key: &&PresetKey| matches!(SecretValue::of_variable(&key.name), Ok(Some(_)));
            let is_stored = |key: &&PresetKey| store.folder.join(&key.name).exists();
            let all = preset::all().flat_map(|(_, preset)| &preset.keys);
            let mut files =
                all.filter(|key| key.name == keys[0].name).flat_map(|key| key.files.keys());
            let has_login = store.login()?.is_some() || files.any(|file| home.has_own(file));
            let had = keys.iter().find(is_set).or(keys.iter().find(is_stored));
            expected.extend(had.or(keys.first().filter(|_| !has_login)));
        }
        Ok(Snapshot::parse(add_keys(policy.text(), expected)?)?)
    }

    /// Gives each preset's name, with a folder that has the key from `ringwall login`, if there is one.
    pub fn stores(&self) -> Result<Vec<(&str, PathBuf)>> {
        let presets = self.by_preset().map(|keys| keys[0].preset.as_str());
        presets.map(|preset| Ok((preset, CredentialStore::of(preset)?.offer()?))).collect()
    }

    fn by_preset(&self) -> impl Iterator<Item = &[PresetKey]> {
        self.0.chunk_by(|one, other| one.preset == other.preset)
    }
}
