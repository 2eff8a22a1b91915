//! This module gives the proxy its secrets without the runner. Each becomes a Compose secret: a
//! file of the user's that only the proxy mounts.
//!
//! Compose could pass a variable on, but then `docker inspect` would show it.

use std::collections::BTreeMap;
use std::path::Path;

use ringwall_docker::Mount;
use ringwall_docker::containers::Containers;
use ringwall_policy::{Policy, Source};
use ringwall_sandbox::engine::utf8;
use ringwall_sandbox::paths::SECRETS;
use ringwall_sandbox::secrets::locate;
use serde_json::{Value, json};

/// Returns each secret's file by the secret's name, or the reason why Compose cannot supply one of
/// them.
pub(super) fn files(root: &Path, policy: &Policy) -> Result<BTreeMap<String, String>, String> {
    let mut files = BTreeMap::new();
    for (name, secret) in &policy.secrets {
        let Source::File(file) = &secret.source else {
            return Err(format!(
                "the secret {name} has no `file`; give it one, or use `ringwall run`"
            ));
        };
        let path = locate(root, file).and_then(|path| Ok(utf8(&path)?.to_owned()));
        let unusable = |error| {
            format!(
                "the secret {name} has no value ({error:#}); mend that, and run `ringwall init`"
            )
        };
        files.insert(name.clone(), path.map_err(unusable)?);
    }
    Ok(files)
}

/// Removes the volume that the runner would fill with secrets.
pub(super) fn remove_volume(containers: &mut Containers) {
    for container in [&mut containers.wall, &mut containers.proxy] {
        for mount in container.mounts.extract_if(.., |mount| mount.target() == SECRETS) {
            if let Mount::Volume { name, .. } = mount {
                containers.volumes.retain(|volume| volume.name != name);
            }
        }
    }
}

/// Gives `files` to the service `proxy`, under names that the project's own secrets do not have.
pub(super) fn add(document: &mut Value, proxy: &str, files: &BTreeMap<String, String>) {
    let mut mounted = Vec::new();
    for (name, file) in files {
        let source = format!("ringwall-{name}");
        document["secrets"][&source] = json!({ "file": file });
        mounted.push(json!({ "source": source, "target": name }));
    }
    if !mounted.is_empty() {
        document["services"][proxy]["secrets"] = mounted.into();
    }
}
