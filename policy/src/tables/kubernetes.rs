//! This module defines `[kubernetes]`. A cluster is the user's and not the project's, so only the
//! user's own file has this table.

use std::collections::BTreeMap;
use std::time::Duration;

use super::sandbox::{CPUS, IMAGE};
use crate::error::Error;
use crate::keys::forms::{DURATION, LINE, SIZE};
use crate::keys::shapes::text;
use crate::keys::{Choice, Keys, List, Named, Plain, Referring, read_empty_table, table};
use crate::reader::Value;

/// A runner renews a lease five times in this span, and a shorter one would lapse on a busy machine.
const MIN_LEASE: Duration = Duration::from_secs(5);

const NAME: Plain<String> = Plain(text, read_name);

/// This names what runs a user's sandboxes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineKind {
    /// This stands for Podman too.
    #[default]
    Docker,
    Kubernetes,
}

impl EngineKind {
    pub const ALL: [(&str, Self); 2] = [("docker", Self::Docker), ("kubernetes", Self::Kubernetes)];
}

table! {
    /// These settings say where and how sandboxes run as Jobs.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Kubernetes;
    KubernetesKeys for "kubernetes";

    key context: Option<String> {
        about: "The context of the kubeconfig. By default, its current one.",
        form: LINE,
        examples: ["staging"],
    }
    key namespace: String {
        about: "The namespace of the Jobs.",
        form: NAME,
        default: "ringwall",
    }
    key registry: Option<String> {
        about: "Where `ringwall image push` has put the images.",
        form: IMAGE,
        examples: ["registry.example.com/team"],
    }
    key appliance: Option<String> {
        about: "A ready image of the wall and the proxy, of this release.",
        form: IMAGE,
        examples: ["registry.example.com/team/ringwall-appliance:1"],
    }
    key pull_secret: Option<String> {
        about: "The Secret of that namespace with which nodes log in to the registry.",
        form: NAME,
        examples: ["registry-login"],
    }
    key resources: Resources {
        about: "What is reserved on a node for each agent. Its limits are the policy's.",
        form: Referring(ResourcesKeys::shape, Resources::read),
    }
    key node_selector: BTreeMap<String, String> {
        about: "The labels that a node must have.",
        form: Named(text, Plain(text, |label| Ok((label.key.to_owned(), label.text()?.to_owned())))),
        examples: [{"pool": "agents"}],
    }
    key tolerations: Vec<Toleration> {
        about: "The taints that a node may have.",
        form: List(Referring(TolerationKeys::shape, Toleration::read)),
    }
    key offline_after: Duration {
        about: "A sandbox loses its network when its runner has been away for this long.",
        form: DURATION,
        default: "10m",
    }
    key end_after: Duration {
        about: "A sandbox ends when its runner has been away for this long.",
        form: DURATION,
        default: "2h",
    }
    check check_leases;
}

table! {
    /// These are the requests of the agent's container, and of each copy of a service.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Resources;
    ResourcesKeys for "kubernetes.resources";

    key cpus: f64 {
        about: "CPUs.",
        form: CPUS,
        default: 0.25,
    }
    key memory: u64 {
        about: "Memory.",
        form: SIZE,
        default: "1 GiB",
    }
    key disk: Option<u64> {
        about: "The node's disk, for the clone and the home.",
        form: SIZE,
        examples: ["10 GiB"],
    }
}

table! {
    /// A toleration lets a pod onto nodes that have one taint.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Toleration;
    TolerationKeys for "kubernetes.tolerations", about: "One toleration.";

    key key: String {
        about: "The taint's key.",
        form: LINE,
        required: true,
        examples: ["dedicated"],
    }
    key value: Option<String> {
        about: "Its value. By default, any.",
        form: LINE,
        examples: ["agents"],
    }
    key effect: Option<&'static str> {
        about: "Its effect. By default, any.",
        form: Choice(&[
            ("NoSchedule", "NoSchedule"),
            ("PreferNoSchedule", "PreferNoSchedule"),
            ("NoExecute", "NoExecute"),
        ]),
    }
    key time: Option<Duration> {
        about: "How long a pod stays on a node that gets this taint. It needs the effect NoExecute.",
        form: DURATION,
        examples: ["1m"],
    }
}

impl Default for Kubernetes {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

impl Default for Resources {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

/// Tells whether `name` is fit for a namespace or a Secret. It goes into the paths of requests.
pub fn is_cluster_name(name: &str) -> bool {
    let is_word = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    name.starts_with(is_word)
        && name.ends_with(is_word)
        && name.chars().all(|character| is_word(character) || "-.".contains(character))
}

fn read_name(value: Value) -> Result<String, Error> {
    Some(value.line()?).filter(|name| is_cluster_name(name)).ok_or_else(|| {
        value.expected("a name of small letters, digits and hyphens", "\"ringwall\"")
    })
}

fn check_leases(keys: KubernetesKeys) -> Result<(), Error> {
    let (offline, end) = (keys.offline_after().read()?, keys.end_after().read()?);
    match (keys.offline_after().written(), keys.end_after().written()) {
        (Some(value), _) if offline < MIN_LEASE => {
            Err(value.expected("5 seconds or more", "\"10m\""))
        }
        (_, Some(value)) | (Some(value), _) if end < offline => Err(value.error(
            "a sandbox would end before it loses its network",
            "make `end_after` at least as long as `offline_after`",
        )),
        _ => Ok(()),
    }
}
