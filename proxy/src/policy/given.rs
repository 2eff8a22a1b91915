//! Reads the secrets that a Compose file gives the proxy, where no runner gathers them.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{env, fs};

use ringwall_policy::Error;
use ringwall_policy::without_runner::{PresetKey, add_keys};
use ringwall_protocol::compose::SECRET_PREFIX;

/// These are read once, before the proxy is confined. So it can read no other login afterwards.
pub(crate) struct GivenSecrets {
    pub(super) values: BTreeMap<String, Vec<u8>>,
    /// These of the presets' keys have a value.
    keys: Vec<PresetKey>,
}

impl GivenSecrets {
    /// Compose passes a variable that is not set as an empty one. A preset's stored key counts only
    /// if none of its variables is set.
    pub(crate) fn read(keys: &[PresetKey], logins: Option<&Path>) -> Self {
        let variables = env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str()?.strip_prefix(SECRET_PREFIX)?.to_owned();
            (!value.is_empty()).then(|| (name, value.into_vec()))
        });
        let mut values: BTreeMap<_, _> = variables.collect();
        for key in keys {
            let mut own = keys.iter().filter(|other| other.preset == key.preset);
            if !own.any(|other| values.contains_key(&other.name))
                && let Some(logins) = logins
                && let Ok(value) = fs::read(logins.join(&key.preset).join(&key.name))
            {
                values.insert(key.name.clone(), value);
            }
        }
        let keys = keys.iter().filter(|key| values.contains_key(&key.name)).cloned().collect();
        Self { values, keys }
    }

    /// Returns the policy `text` with those keys as secrets.
    pub(super) fn add_to(&self, text: &str) -> Result<String, Error> {
        add_keys(text, &self.keys)
    }
}
