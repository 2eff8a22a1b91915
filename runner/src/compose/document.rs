//! This module describes a sandbox's containers with the keys that Compose 1.29 and later versions
//! all know.

use std::path::Path;

use anyhow::Result;
use ringwall_base::project::POLICY_FILE;
use ringwall_base::state::write_whole;
use ringwall_base::user::User;
use ringwall_docker::containers::Containers;
use ringwall_docker::{Container, Mount, Network, Platform, seccomp_profile};
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::engine::{Access, utf8};
use serde_json::{Map, Value, json};

/// Unless the file sets these variables, Compose copies them into containers from the user's Docker
/// settings, with any login in them.
const PROXY_VARIABLES: [&str; 5] =
    ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];

/// The Compose file uses this name for a network that the user picked.
const PICKED_NETWORK: &str = "ringwall";

pub(super) struct ComposeLayout<'a> {
    pub(super) project: Option<&'a str>,
    /// The prefix keeps the names of Ringwall's Compose services apart from the project's own.
    pub(super) prefix: &'a str,
    /// If no network is named, the proxy joins the Compose project's default network, where its
    /// siblings are.
    pub(super) network: Option<&'a str>,
    pub(super) platform: &'a Platform,
    /// Compose reads a seccomp profile from a file, which is written here if a container needs it.
    pub(super) seccomp_file: &'a Path,
}

impl ComposeLayout<'_> {
    pub(super) fn service(&self, part: &str) -> String {
        format!("{}{part}", self.prefix)
    }

    pub(super) fn sandbox(&self, containers: &Containers) -> Result<Value> {
        let mut agent = self.container(&containers.agent)?;
        agent["depends_on"] = json!([self.service("wall"), self.service("proxy")]);
        let env = &mut agent["environment"];
        env["RINGWALL_POLICY_FILE"] = json!(format!("{WORKSPACE}/{POLICY_FILE}"));
        env["RINGWALL_SERVICE"] = json!(self.service("agent"));
        env["RINGWALL_COMPOSE"] = json!(self.platform.compose_command());
        let mut document = self.document(json!({
            self.service("wall"): self.container(&containers.wall)?,
            self.service("proxy"): self.container(&containers.proxy)?,
            self.service("agent"): agent,
        }));
        for volume in &containers.volumes {
            document["volumes"][&volume.name] = without_empty(
                json!({ "name": volume.name, "labels": volume.labels, "driver_opts": volume.options }),
            );
        }
        for mount in containers.proxy.mounts.iter().chain(&containers.agent.mounts) {
            // This volume outlasts `down --volumes`, as the state folder would.
            if let Mount::Volume { name, part: Some(_), .. } = mount {
                document["volumes"][name] = json!({ "name": name, "external": true });
            }
        }
        if let Some(name) = self.network {
            document["networks"][PICKED_NETWORK] = json!({ "name": name, "external": true });
        }
        Ok(document)
    }

    /// Returns a Compose file whose agent only prints why it cannot start. The project's own
    /// Compose services can still start.
    pub(super) fn refusal(&self, containers: &Containers, reason: &str) -> Value {
        self.document(json!({ self.service("agent"): {
            "image": containers.proxy.image,
            "pull_policy": "never",
            "entrypoint": ["sh", "-c", "echo \"ringwall: $0\" >&2; exit 125", reason],
            "user": self.platform.fit(&containers.proxy, User::current()).user,
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "read_only": true,
        }}))
    }

    fn document(&self, services: Value) -> Value {
        without_empty(json!({ "name": self.project, "services": services }))
    }

    fn container(&self, container: &Container) -> Result<Value> {
        let container = &self.platform.fit(container, User::current());
        let mut security_options = json!(container.security_options);
        if container.has_own_seccomp_profile {
            write_whole(self.seccomp_file, seccomp_profile())?;
            let option = format!("seccomp={}", utf8(self.seccomp_file)?);
            security_options =
                container.security_options.iter().copied().chain([&*option]).collect();
        }
        let mut volumes = Vec::new();
        let mut tmpfs = Vec::new();
        for mount in &container.mounts {
            let (kind, source, access) = match mount {
                Mount::Bind { source, access, .. } => ("bind", utf8(source)?, access),
                Mount::Volume { name, access, .. } => ("volume", name.as_str(), access),
                Mount::Tmpfs { target, options, .. } => {
                    tmpfs.push(format!("{target}:{options}"));
                    continue;
                }
            };
            volumes.push(without_empty(json!({
                "type": kind,
                "source": source,
                "target": mount.target(),
                "read_only": *access == Access::Read,
                // This propagation is the default, but naming it keeps Compose from using the old
                // call that makes a missing source as root. Compose 1 rejects `create_host_path`.
                // Docker refuses it for the copies in its own volumes.
                "bind": (kind == "bind" && !self.platform.copies_shares).then(|| json!({ "propagation": "rprivate" })),
                "volume": mount.part().map(|part| json!({ "subpath": part, "nocopy": true })),
            })));
        }
        let (mode, networks) = match &container.network {
            Network::None | Network::Disabled => (Some("none".to_owned()), None),
            Network::Inside(_) => (Some(format!("service:{}", self.service("wall"))), None),
            Network::Named(_) => (None, self.network.map(|_| [PICKED_NETWORK])),
        };
        let log_options: Map<_, _> = Container::LOG_OPTIONS
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect();
        let limits = container.limits;
        let interval = Container::HEALTH_INTERVAL.as_secs();
        let mut env = container.env.clone();
        let names = PROXY_VARIABLES.iter().flat_map(|&name| [name.to_owned(), name.to_uppercase()]);
        env.extend(names.map(|name| (name, String::new())));
        Ok(without_empty(json!({
            "image": container.image,
            "pull_policy": "never",
            "entrypoint": container.entrypoint,
            "user": container.user,
            "working_dir": container.working_dir,
            "environment": env,
            "network_mode": mode,
            "networks": networks,
            "hostname": container.names.hostname,
            "extra_hosts": container.names.extra_hosts(),
            "dns": container.names.servers,
            "dns_search": container.names.search,
            "cap_drop": ["ALL"],
            "cap_add": container.capabilities,
            "sysctls": container.sysctls,
            "security_opt": security_options,
            "read_only": !container.writable_root,
            "init": false,
            "ipc": "private",
            "mem_limit": limits.map(|limits| limits.memory),
            "memswap_limit": limits.map(|limits| limits.memory),
            "cpus": limits.map(|limits| limits.cpus),
            "pids_limit": limits.map(|limits| limits.pids),
            "shm_size": container.shared_memory,
            "volumes": volumes,
            "tmpfs": tmpfs,
            "stop_signal": "SIGTERM",
            "restart": if container.restart { "on-failure" } else { "no" },
            // Compose 1 refuses an interval on a check that is switched off.
            "healthcheck": without_empty(json!({
                "test": container.health_test(),
                "interval": container.health_check.as_ref().map(|_| format!("{interval}s")),
            })),
            "logging": { "driver": "json-file", "options": log_options },
            "labels": container.labels,
        })))
    }
}

fn without_empty(mut value: Value) -> Value {
    if let Value::Object(map) = &mut value {
        map.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    value
}
