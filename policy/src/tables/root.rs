//! This module defines the top of a file, and lists every table.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringwall_rules::Service;
use serde_json::json;

use super::forge::{Forge, ForgeKeys};
use super::gate::{GATES, Gate, GateKeys, SHORT_GATES};
use super::harness::{Harness, HarnessKeys, NAMED_HARNESS};
use super::history::{History, HistoryKeys};
use super::home::{Home, HomeKeys};
use super::kubernetes::{EngineKind, Kubernetes, KubernetesKeys};
use super::models::{Models, ModelsKeys, PriceKeys};
use super::network::{Network, NetworkKeys};
use super::pipeline::{Pipeline, PipelineKeys};
use super::proof::{Proof, ProofKeys};
use super::role::{NAMED_ROLE, Role, RoleKeys};
use super::rule::RuleKeys;
use super::sandbox::{Sandbox, SandboxKeys};
use super::secret::{NAMED_SECRET, Secret, SecretKeys};
use super::service::{SERVICES, ServiceKeys};
use super::snapshot::{PresetHostKeys, Snapshot, SnapshotKeys};
use crate::keys::shapes::defined;
use crate::keys::{Choice, Keys, Named, Plain, Referring, keys};
use crate::reader::VERSION;

keys! {
    RootKeys for "";

    part version: () {
        about: "The version of this file's format.",
        // `check_version` has read this value before any table is opened.
        form: Plain(|| json!({ "enum": [VERSION] }), |_| Ok(())),
        required: true,
    }
    part network: Network {
        about: "What may leave the sandbox. With no entries, nothing may.",
        form: Referring(NetworkKeys::shape, Network::read),
    }
    part service: Vec<Arc<Service>> {
        about: "Ports of the host or of other containers.",
        form: SERVICES,
    }
    part models: Option<Models> {
        about: "With this table, only inference passes to a model's API, and its cost is measured.",
        form: Referring(ModelsKeys::shape, Models::read),
    }
    part secret: BTreeMap<String, Secret> {
        about: "Credentials that the proxy puts in. The agent's variable of that name holds a placeholder.",
        form: Named(|| defined("variable"), NAMED_SECRET),
    }
    part sandbox: Sandbox {
        about: "The agent's container.",
        form: Referring(SandboxKeys::shape, Sandbox::read),
    }
    part proof: Proof {
        about: "What each start must show.",
        form: Referring(ProofKeys::shape, Proof::read),
    }
    part role: BTreeMap<String, Role> {
        about: "The pipeline's roles. A role can only narrow the project's policy.",
        form: Named(|| defined("name"), NAMED_ROLE),
    }
    part harness: BTreeMap<String, Harness> {
        about: "Harnesses of your own, or built-in ones with another provider.",
        form: Named(|| defined("name"), NAMED_HARNESS),
    }
    part gate: Vec<Gate> {
        about: "Commands that must pass on a clean checkout.",
        form: GATES,
    }
    part gates: Vec<Gate> {
        about: "Gates of one line each, as a name and a shell command.",
        form: SHORT_GATES,
    }
    part pipeline: Pipeline {
        about: "How `ringwall work` does a unit.",
        form: Referring(PipelineKeys::shape, Pipeline::read),
    }
    part forge: Forge {
        about: "Where work is pushed, and who merges it. With this table, every unit goes to a pull request.",
        form: Referring(ForgeKeys::shape, Forge::read),
    }
    part snapshot: Snapshot {
        about: "The runner adds this table to a policy that it has accepted.",
        form: Referring(SnapshotKeys::shape, Snapshot::read),
    }
}

keys! {
    UserOnlyKeys for "";

    part history: History {
        about: "Only a user's own file has this table, beside some of those above.",
        form: Referring(HistoryKeys::shape, History::read),
    }
    part home: Home {
        about: "What sandboxes get of your home.",
        form: Referring(HomeKeys::shape, Home::read),
    }
    part engine: EngineKind {
        about: "What runs the sandboxes.",
        form: Choice(&EngineKind::ALL),
        default: "docker",
    }
    part kubernetes: Kubernetes {
        about: "The cluster, for that engine.",
        form: Referring(KubernetesKeys::shape, Kubernetes::read),
    }
}

/// This lists every table of a policy by its path, with the names of its keys.
pub const KEYS: &[(&str, &[&str])] = &[
    RootKeys::LISTING,
    NetworkKeys::LISTING,
    RuleKeys::LISTING,
    ServiceKeys::LISTING,
    ModelsKeys::LISTING,
    PriceKeys::LISTING,
    SecretKeys::LISTING,
    SandboxKeys::LISTING,
    ProofKeys::LISTING,
    RoleKeys::LISTING,
    HarnessKeys::LISTING,
    GateKeys::LISTING,
    PipelineKeys::LISTING,
    ForgeKeys::LISTING,
    SnapshotKeys::LISTING,
    PresetHostKeys::LISTING,
];
