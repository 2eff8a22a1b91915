//! Prints all that an administrator applies to a cluster.

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use ringwall_base::state::read_if_present;
use serde_json::{Value, json};

use crate::examine::RIGHTS;
use crate::images::not_pushed;
use crate::{Kubernetes, job, pushed};

const INSTALL: &str = include_str!("manifests/install.yaml");
const WATCH: &str = include_str!("manifests/watch.yaml");

/// Beside those that have a pod, each runner has one Job that waits, and some have ended.
const SPARE_JOBS: u64 = 100;

/// Holds an administrator's choices.
pub struct Installation {
    /// These get the Role.
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// The quota allows this many pods.
    pub pods: u32,
    /// These images may be a wall too, such as those of another release.
    pub other_appliances: Vec<String>,
    pub watcher: Option<Watcher>,
}

/// Describes a `ringwall watch` that runs in the cluster.
pub struct Watcher {
    /// It clones this address at its first start.
    pub repository: String,
    pub parallel: u32,
    /// Its volume has this many bytes.
    pub storage: u64,
    /// This is the text of its `config.toml`.
    pub settings: String,
    /// There is one if the image has not been pushed, and has this name on the nodes.
    pub local_image: Option<String>,
}

impl Kubernetes {
    pub async fn manifests(&self, installation: &Installation) -> Result<String> {
        let Installation { users, groups, pods, other_appliances, watcher } = installation;
        let settings = self.settings()?;
        let namespace = &settings.namespace;
        let watch_namespace = format!("{namespace}-watch");
        let people = [("User", users), ("Group", groups)].into_iter().flat_map(|(kind, names)| {
            names.iter().map(move |name| json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name }))
        });
        let account =
            json!({ "kind": "ServiceAccount", "name": "watch", "namespace": watch_namespace });
        let appliances = [vec![self.appliance().await?], other_appliances.clone()].concat();
        let rule = |(group, resource, verbs)| json!({ "apiGroups": [group], "resources": [resource], "verbs": verbs });
        let mut text = render(
            INSTALL,
            json!({
                "namespace": namespace,
                "rules": RIGHTS.map(rule),
                "subjects": Value::from_iter(people.chain(watcher.as_ref().map(|_| account))),
                "pods": pods.to_string(),
            "jobs": (u64::from(*pods) + SPARE_JOBS).to_string(),
                "pod_policy": format!("{namespace}-pods"),
                "exec_policy": format!("{namespace}-exec"),
                // A JSON list of strings is one in CEL too.
                "appliances": serde_json::to_string(&appliances)?,
            }),
        )?;
        if let Some(watcher) = watcher {
            let image =
                watcher.local_image.clone().or(self.pushed()?.and_then(|pushed| pushed.runner()));
            let image = image
                .with_context(|| not_pushed("the runner's image").hint("it needs `--watch`"))?;
            let mut files = json!({ "config.toml": watcher.settings });
            if let Some(images) = read_if_present(&pushed::path()?)? {
                files[pushed::FILE] = images.into();
            }
            text += &render(
                WATCH,
                json!({
                    "namespace": watch_namespace,
                    "files": files,
                    "files_digest": ringwall_base::sha256::hex(files.to_string()),
                    "pull_policy": job::pull_policy(&image),
                    "image": image,
                    "pull_secrets": job::pull_secrets(settings),
                    "repository": job::literal(&watcher.repository),
                    "parallel": watcher.parallel.to_string(),
                    "storage": watcher.storage.to_string(),
                }),
            )?;
        }
        Ok(text)
    }
}

/// Each value is written as JSON, which YAML reads as the same value.
fn render(template: &str, values: Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|output, _, value| {
        let json = serde_json::to_string(value).map_err(|_| std::fmt::Error)?;
        Ok(output.write_str(&json)?)
    });
    Ok(environment.render_str(template, Serde(values))? + "\n")
}
