//! This module reads the `setup` keys of `[sandbox]`.

use std::collections::BTreeMap;

use ringwall_rules::Entry;

use super::sandbox::SandboxKeys;
use super::secret::Secret;
use crate::error::Error;
use crate::paths::PathPattern;

/// Setup readies a workspace before the agent starts, in a sandbox of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    pub command: Vec<String>,
    /// Setup depends on these files. If they are not given, it runs every time.
    pub inputs: Option<Vec<PathPattern>>,
    /// The agent lacks these hosts, unless `[network]` allows them too.
    pub allow: Vec<Entry>,
    /// The agent lacks these secrets.
    pub secrets: BTreeMap<String, Secret>,
}

/// Reads the keys, and takes setup's own secrets out of `agents_secrets`.
pub(crate) fn read(
    keys: SandboxKeys,
    agents_secrets: &mut BTreeMap<String, Secret>,
) -> Result<Option<Setup>, Error> {
    let Some(command) = keys.setup().read()? else {
        let stray = keys.setup_allow().written().or(keys.setup_secrets().written());
        let stray = stray.or(keys.setup_inputs().written());
        return stray.map_or(Ok(None), |stray| {
            let cause = format!("`{}` has no command to apply to", stray.key);
            Err(stray.error(cause, "add setup = \"npm ci\""))
        });
    };
    let mut secrets = BTreeMap::new();
    for value in keys.setup_secrets().members()? {
        let name = value.line()?;
        let secret = agents_secrets.remove(&name).filter(|secret| !secret.hosts.is_empty());
        let secret = secret.ok_or_else(|| {
            let fix = "list it once, and add a [secret.NAME] table with its hosts";
            value.error(format!("there is no secret {name:?} for setup to have"), fix)
        })?;
        secrets.insert(name, secret);
    }
    let inputs = keys.setup_inputs().read()?;
    Ok(Some(Setup { command, inputs, allow: keys.setup_allow().read()?, secrets }))
}
