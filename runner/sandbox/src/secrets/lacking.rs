//! This module finds the credentials that a policy calls for and the user lacks, for
//! `ringwall doctor`.

use std::path::Path;

use anyhow::Result;
use ringwall_policy::Source;

use super::{PresetAdditions, Secrets, additions, locate};
use crate::accept::Snapshot;

pub struct MissingCredentials {
    /// Each error says why a secret has no value, which would stop a sandbox from starting.
    pub secrets: Vec<anyhow::Error>,
    /// These presets have no key or login. Each is paired with the variable that would give it one.
    pub presets: Vec<(&'static str, &'static str)>,
}

impl MissingCredentials {
    /// Finds what `snapshot` lacks. The policy need not have been accepted.
    pub async fn find(root: &Path, snapshot: &Snapshot) -> Result<MissingCredentials> {
        let policy = snapshot.policy();
        let mut found = Secrets::default();
        let mut secrets = Vec::new();
        let for_setup = policy.setup.iter().flat_map(|setup| &setup.secrets);
        for (name, secret) in policy.secrets.iter().chain(for_setup) {
            if is_safe_to_try(root, &secret.source) {
                secrets.extend(found.add(root, name, secret).await.err());
            }
        }
        found.add_presets(snapshot)?;
        let PresetAdditions { keys, logins } = found.additions;
        let has = |name| {
            keys.iter().any(|(preset, _)| *preset == name)
                || logins.iter().any(|(preset, _)| *preset == name)
        };
        let open =
            additions::presets_without_key(snapshot)?.into_iter().filter(|(name, _)| !has(*name));
        let presets = open.filter_map(|(name, preset)| Some((name, &*preset.keys.first()?.name)));
        Ok(MissingCredentials { secrets, presets: presets.collect() })
    }
}

/// Says whether `source` can be read before the policy is accepted. An agent may have written a
/// command, and a pipe or a device may never end, or give its value only once.
fn is_safe_to_try(root: &Path, source: &Source) -> bool {
    match source {
        Source::Environment => true,
        Source::File(file) => locate(root, file).ok().is_none_or(|path| path.is_file()),
        Source::Command(_) => false,
    }
}
