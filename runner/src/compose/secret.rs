//! This module gives a proxy its secrets without the runner. A file becomes a Compose secret that only
//! the proxy mounts, and a variable is passed to the proxy alone.
//!
//! Compose's own secrets from variables would not do: they refuse a read-only container, and stop all
//! services if the variable is not set.

use std::path::Path;

use ringwall_docker::Mount;
use ringwall_policy::{Policy, Source};
use ringwall_protocol::compose::SECRET_PREFIX;
use ringwall_sandbox::engine::utf8;
use ringwall_sandbox::paths::SECRETS;
use ringwall_sandbox::secrets::{PresetKeys, locate};

use super::sandboxes::{Described, Sandboxes};
use super::service::Service;

/// Gives each proxy the secrets of its own policy, or returns the reason why Compose cannot supply one.
/// Files are looked for from `root`, and a committed Compose file has none.
pub(super) fn add_all(
    all: &mut Sandboxes,
    agent: &Described,
    setup: Option<&Described>,
    root: Option<&Path>,
) -> Result<(), String> {
    let mut each = [(&mut all.agent, agent)].into_iter().chain(all.setup.as_mut().zip(setup));
    each.try_for_each(|(trio, one)| add(&mut trio.proxy, one.description.policy.policy(), root))
}

fn add(proxy: &mut Service, policy: &Policy, root: Option<&Path>) -> Result<(), String> {
    for (name, secret) in &policy.secrets {
        let refusal = |what| {
            let file = if root.is_some() { "give it a `file`" } else { "take it from a variable" };
            Err(format!(
                "{what} of the secret {name} needs the runner; {file}, or use `ringwall run`"
            ))
        };
        match (&secret.source, root) {
            (Source::Command(_), _) => return refusal("the `command`"),
            (Source::Environment, Some(_)) if secret.is_aws() => {
                return refusal("reading the variables");
            }
            (_, None) if secret.is_aws() => {
                return Err(format!(
                    "the AWS secret {name} needs the runner, or a file of your own"
                ));
            }
            (Source::Environment, _) => pass(proxy, name),
            (Source::File(_), None) => {
                return Err(format!(
                    "the `file` of the secret {name} is on your machine alone; take it from a variable"
                ));
            }
            (Source::File(file), Some(root)) => {
                let path = locate(root, file).and_then(|path| Ok(utf8(&path)?.to_owned()));
                let unusable = |error| {
                    format!(
                        "the secret {name} has no value ({error:#}); mend that, and run `ringwall init`"
                    )
                };
                proxy.secret_files.insert(name.clone(), path.map_err(unusable)?);
            }
        }
    }
    Ok(())
}

/// Lets `proxy` use whichever of `keys` the user has exported.
pub(super) fn offer(proxy: &mut Service, keys: &PresetKeys) {
    for key in &keys.0 {
        proxy.add_arguments([format!("--preset-key={}:{}:{}", key.preset, key.name, key.host)]);
        pass(proxy, &key.name);
    }
}

fn pass(proxy: &mut Service, name: &str) {
    proxy.passed.insert(format!("{SECRET_PREFIX}{name}"), format!("${{{name}:-}}"));
}

/// Removes the volumes that the runner would fill with secrets.
pub(super) fn remove_volumes(all: &mut Sandboxes) {
    let mut removed = Vec::new();
    for Service { container, .. } in all.services() {
        for mount in container.mounts.extract_if(.., |mount| mount.target() == SECRETS) {
            if let Mount::Volume { name, .. } = mount {
                removed.push(name);
            }
        }
    }
    all.volumes.retain(|volume| !removed.contains(&volume.name));
}
