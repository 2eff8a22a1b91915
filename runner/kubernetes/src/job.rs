//! Writes the Job of one pod. `manifests/install.yaml` has the admission policies that allow this shape.
//!
//! `load` runs first, and takes the files, since a file must exist before it can be mounted. Then the wall,
//! the keeper, the agent and any copies of services start side by side, and wait for their orders.

use std::collections::BTreeMap;

use ringwall_policy::{Kubernetes, Toleration};
use ringwall_protocol::pod::{self, NODE_VARIABLE, PIDS_VARIABLE};
use ringwall_sandbox::engine::{Access, Limits};
use ringwall_sandbox::etc::HOSTNAME;
use ringwall_sandbox::labels;
use ringwall_sandbox::paths::{INIT, PROXY};
use serde_json::{Value, json};

use crate::record::Record;

pub(crate) const LOAD: &str = "load";
pub(crate) const WALL: &str = "wall";
pub(crate) const KEEPER: &str = "keeper";
pub(crate) const AGENT: &str = "agent";

/// Every Job and pod has the Job's name in this label.
pub(crate) const JOB_LABEL: &str = "ringwall.job";

/// An evicted pod's files can be fetched for this long.
pub(crate) const GRACE_SECONDS: u64 = 30;

/// The cluster deletes a Job this long after it has ended, if no runner does.
const KEPT_SECONDS: u64 = 60;

/// The lease ends a pod. This ends a Job that never got one, and whose runner is gone.
const DEADLINE_SECONDS: u64 = 14 * 24 * 60 * 60;

/// These limits are above what the proxy and the ferry need at their own limits.
const OWN_LIMITS: Limits = Limits { memory: 2 << 30, cpus: 2.0, pids: 0 };
const OWN_REQUESTS: (f64, u64) = (0.01, 32 << 20);

/// Chromium crashes on large pages with the usual 64 MiB.
const SHARED_MEMORY: &str = "1Gi";

/// This volume has the copies of this machine's files.
const FILES: &str = "files";

/// Describes the agent's container, or that of a copy of a service.
#[derive(Clone)]
pub(crate) struct CellContainer {
    pub(crate) name: String,
    pub(crate) image: String,
    /// These are the arguments of `ringwall-init pod attend`.
    pub(crate) arguments: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) working_dir: Option<String>,
    pub(crate) user: (u32, u32),
    pub(crate) limits: Limits,
    /// Each target has a path among the copies.
    pub(crate) mounts: BTreeMap<String, (String, Access)>,
}

pub(crate) fn describe(
    record: &Record,
    settings: &Kubernetes,
    appliance: &str,
    cell: &[CellContainer],
) -> Value {
    let mut labels = json!({ "app.kubernetes.io/name": "ringwall", JOB_LABEL: record.job });
    if let Some(project) = record.label(labels::PROJECT) {
        labels[labels::PROJECT] = json!(project_label(project));
    }
    // The agent has no link, so a mesh's proxy could do nothing for it.
    labels["sidecar.istio.io/inject"] = json!("false");
    let metadata = json!({ "labels": labels, "annotations": record.labels });

    let in_memory = |name: &str| json!({ "name": name, "emptyDir": { "medium": "Memory" } });
    let mut volumes = vec![
        json!({ "name": FILES, "emptyDir": {} }),
        json!({ "name": pod::STATE, "emptyDir": {} }),
    ];
    volumes.extend([pod::ORDERS, pod::PRIVATE, WALL, "tmp", "var-tmp"].map(in_memory));
    volumes.push(
        json!({ "name": "shm", "emptyDir": { "medium": "Memory", "sizeLimit": SHARED_MEMORY } }),
    );

    let own = [wall(appliance), with_files(KEEPER, appliance)];
    let containers: Vec<_> =
        own.into_iter().chain(cell.iter().map(|one| in_cell(one, settings))).collect();
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": record.job, "labels": metadata["labels"] },
        "spec": {
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "activeDeadlineSeconds": DEADLINE_SECONDS,
            "template": { "metadata": metadata, "spec": {
                "hostUsers": false,
                "hostname": HOSTNAME,
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": GRACE_SECONDS,
                "securityContext": { "seccompProfile": { "type": "RuntimeDefault" } },
                "imagePullSecrets": pull_secrets(settings),
                "nodeSelector": settings.node_selector,
                "tolerations": tolerations(settings),
                "volumes": volumes,
                "initContainers": [with_files(LOAD, appliance)],
                "containers": containers,
            } },
        },
    })
}

/// A label's value is short and plain, and a project's key need not be.
pub(crate) fn project_label(key: &str) -> String {
    ringwall_base::sha256::short(key, 32)
}

pub(crate) fn pull_secrets(settings: &Kubernetes) -> Value {
    settings.pull_secret.iter().map(|name| json!({ "name": name })).collect()
}

fn tolerations(settings: &Kubernetes) -> Value {
    let describe = |Toleration { key, value, effect, time }: &Toleration| {
        json!({
            "key": key,
            "operator": if value.is_some() { "Equal" } else { "Exists" },
            "value": value,
            "effect": effect,
            "tolerationSeconds": time.map(|time| time.as_secs()),
        })
    };
    settings.tolerations.iter().map(describe).collect()
}

fn wall(appliance: &str) -> Value {
    let mut wall = own(WALL, appliance);
    wall["securityContext"] = security((0, 0), true);
    wall["securityContext"]["capabilities"]["add"] =
        json!(["NET_ADMIN", "SETGID", "SETPCAP", "SETUID", "SYS_ADMIN"]);
    let node = json!({ "fieldRef": { "fieldPath": "status.hostIPs" } });
    wall["env"] = json!([{ "name": NODE_VARIABLE, "valueFrom": node }]);
    let mut mounts = steering_mounts(true);
    mounts.push(json!({ "name": WALL, "mountPath": "/run/wall" }));
    wall["volumeMounts"] = mounts.into();
    wall
}

fn with_files(name: &str, appliance: &str) -> Value {
    let mut container = own(name, appliance);
    let files = json!({ "name": FILES, "mountPath": pod::TOP });
    container["volumeMounts"] = [files].into_iter().chain(steering_mounts(false)).collect();
    container
}

fn steering_mounts(only_reads_orders: bool) -> Vec<Value> {
    let mount = |name| {
        let only_reads = only_reads_orders && name == pod::ORDERS;
        json!({ "name": name, "mountPath": format!("{}/{name}", pod::TOP), "readOnly": only_reads })
    };
    [pod::ORDERS, pod::PRIVATE, pod::STATE].map(mount).into()
}

fn own(name: &str, appliance: &str) -> Value {
    json!({
        "name": name,
        "image": appliance,
        "imagePullPolicy": pull_policy(appliance),
        "command": [PROXY, "pod", name],
        "securityContext": security((pod::USER, pod::USER), true),
        "resources": resources(OWN_LIMITS, OWN_REQUESTS),
    })
}

fn in_cell(container: &CellContainer, settings: &Kubernetes) -> Value {
    let CellContainer { name, image, limits, .. } = container;
    let is_agent = name == AGENT;
    let mut mounts = vec![
        json!({ "name": FILES, "subPath": pod::INIT, "mountPath": INIT, "readOnly": true }),
        json!({ "name": pod::ORDERS, "mountPath": pod::ORDERS_IN_CELL, "readOnly": true }),
    ];
    if is_agent {
        let own = [("tmp", "/tmp"), ("var-tmp", "/var/tmp"), ("shm", "/dev/shm")];
        mounts.extend(own.map(|(name, target)| json!({ "name": name, "mountPath": target })));
    }
    mounts.extend(container.mounts.iter().map(|(target, (path, access))| {
        json!({ "name": FILES, "subPath": path, "mountPath": target, "readOnly": *access == Access::Read })
    }));
    let mut env = container.env.clone();
    env.insert(PIDS_VARIABLE.to_owned(), limits.pids.to_string());
    let env = env.iter().map(|(name, value)| json!({ "name": name, "value": literal(value) }));
    let mut resources = resources(*limits, (settings.resources.cpus, settings.resources.memory));
    if let Some(disk) = settings.resources.disk.filter(|_| is_agent) {
        resources["requests"]["ephemeral-storage"] = json!(disk.to_string());
    }
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": pull_policy(image),
        // Nothing that the image declares decides what runs first, or as whom.
        "command": [INIT, "pod", "attend"],
        "args": Value::from_iter(container.arguments.iter().map(|argument| literal(argument))),
        "env": Value::from_iter(env),
        "workingDir": container.working_dir,
        "securityContext": security(container.user, is_agent),
        "resources": resources,
        "volumeMounts": mounts,
    })
}

fn security((uid, gid): (u32, u32), has_read_only_root: bool) -> Value {
    json!({
        "runAsUser": uid,
        "runAsGroup": gid,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": has_read_only_root,
        "capabilities": { "drop": ["ALL"] },
    })
}

fn resources(limits: Limits, (cpus, memory): (f64, u64)) -> Value {
    let amounts = |cpus: f64, memory: u64| json!({ "cpu": format!("{}m", (cpus * 1000.0) as u64), "memory": memory.to_string() });
    json!({
        "limits": amounts(limits.cpus, limits.memory),
        "requests": amounts(cpus.min(limits.cpus), memory.min(limits.memory)),
    })
}

/// A name that Ringwall gave on this machine must not be looked for in a public registry.
pub(crate) fn pull_policy(image: &str) -> &'static str {
    if image.starts_with("ringwall-") && !image.contains('/') { "Never" } else { "IfNotPresent" }
}

/// The kubelet would put a variable's value in place of `$(NAME)`.
pub(crate) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
