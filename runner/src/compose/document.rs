//! This module describes services with Compose's keys. A file for this machine has only those that
//! Compose 1.29 and later versions all know.

use std::path::Path;

use anyhow::Result;
use ringwall_base::user::User;
use ringwall_docker::{Container, Mount, Network, Platform};
use ringwall_protocol::compose::exit;
use ringwall_sandbox::engine::{Access, utf8};
use ringwall_sandbox::paths::PROXY;
use serde_json::{Map, Value, json};

use super::sandboxes::{PUBLISH_NETWORK, Sandboxes, Trio};
use super::service::Service;
use super::yaml::interpolated;

/// Unless the file sets these variables, Compose copies them into containers from the user's Docker
/// settings, with any login in them.
const PROXY_VARIABLES: [&str; 5] =
    ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];

/// The Compose file uses this name for a network that the user picked.
const PICKED_NETWORK: &str = "ringwall";

/// Services that only `run` starts are in this profile.
const TOOLS: &str = "ringwall-tools";

/// `up --wait` returns only after a health check, so those run more often than under the runner.
const HEALTH_INTERVAL: &str = "5s";

/// For this long, a container that has not been healthy yet counts as starting. It is longer than the wait
/// for the proxy, the proof and the copies together.
const START_PERIOD: &str = "5m";

/// The engine counts a share of the CPUs in this many microseconds.
const CPU_PERIOD: f64 = 100_000.0;

pub(super) struct ComposeLayout<'a> {
    pub(super) project: Option<&'a str>,
    /// If no network is named, the proxy joins the Compose project's default network, where its
    /// siblings are.
    pub(super) network: Option<&'a str>,
    pub(super) platform: &'a Platform,
    pub(super) user: User,
    pub(super) machine: Machine<'a>,
    /// Compose reads the engine's seccomp profile from this file, if the engine takes one.
    pub(super) seccomp_file: Option<&'a str>,
}

/// A file is written for this machine or for any.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Machine<'a> {
    This { checkout: &'a Path },
    Any,
}

impl ComposeLayout<'_> {
    pub(super) fn document(&self, all: &mut Sandboxes) -> Result<Value> {
        let mut document = without_empty(json!({ "name": self.project }));
        let agent = all.agent.command.name.clone();
        for service in all.services() {
            document["services"][&service.name] = self.service(service, service.name == agent)?;
            for (name, file) in &service.secret_files {
                document["secrets"][format!("ringwall-{name}")] = json!({ "file": file });
            }
            for mount in &service.container.mounts {
                // This volume outlasts `down --volumes`, as the state folder would.
                if let Mount::Volume { name, part: Some(_), .. } = mount {
                    document["volumes"][name] = json!({ "name": name, "external": true });
                }
            }
            if !service.ports.is_empty() {
                document["networks"][PUBLISH_NETWORK] = json!({});
            }
        }
        for volume in &all.volumes {
            // With no name of its own, a volume belongs to the Compose project.
            let name = (self.machine != Machine::Any).then_some(&volume.name);
            let keys =
                json!({ "name": name, "labels": volume.labels, "driver_opts": volume.options });
            document["volumes"][&volume.name] = without_empty(keys);
        }
        if let Some(name) = self.network {
            document["networks"][PICKED_NETWORK] = json!({ "name": name, "external": true });
        }
        Ok(document)
    }

    /// Returns a Compose file whose agent only prints why it cannot start. The project's own
    /// Compose services can still start.
    pub(super) fn refusal(&self, Trio { proxy, command, .. }: &Trio, reason: &str) -> Value {
        let script = format!("echo \"ringwall: $0\" >&2; exit {}", exit::PROOF);
        without_empty(json!({ "name": self.project, "services": { &command.name: {
            "image": proxy.container.image,
            "pull_policy": "never",
            "entrypoint": ["sh", "-c", script, reason],
            "user": self.platform.fit(&proxy.container, self.user).user,
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "read_only": true,
            // Without a check, `up --wait` could find it running and succeed.
            "healthcheck": { "test": ["CMD", "false"] },
        }}}))
    }

    /// Processes may enter the agent's container without init, so the engine filters its system calls.
    fn service(&self, service: &Service, is_agent: bool) -> Result<Value> {
        let container = &self.platform.fit(&service.container, self.user);
        let is_portable = self.machine == Machine::Any;
        let seccomp = self.seccomp_file.filter(|_| is_agent || container.has_own_seccomp_profile);
        let options = container.security_options.iter().map(ToString::to_string);
        let options: Vec<_> =
            options.chain(seccomp.map(|file| format!("seccomp={file}"))).collect();
        let (tmpfs, volumes): (Vec<_>, Vec<_>) =
            container.mounts.iter().partition(|mount| matches!(mount, Mount::Tmpfs { .. }));
        let each = |mounts: Vec<_>| {
            mounts.into_iter().map(|mount| self.mount(mount)).collect::<Result<Vec<_>>>()
        };
        let (mode, network) = match &container.network {
            Network::None | Network::Disabled => (Some("none".to_owned()), None),
            Network::Inside(wall) => (Some(format!("service:{wall}")), None),
            Network::Named(name) if name == PUBLISH_NETWORK => (None, Some(PUBLISH_NETWORK)),
            Network::Named(_) => (None, self.network.map(|_| PICKED_NETWORK)),
        };
        let log_options: Map<_, _> = Container::LOG_OPTIONS
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect();
        let limits = container.limits;
        let cpus = limits.map(|limits| limits.cpus);
        // An empty port of the host is a free one, which can collide with no other service or checkout.
        let port = |port| interpolated(&format!("127.0.0.1:${{RINGWALL_PORT_{port}:-}}:{port}"));
        let secret = |name| json!({ "source": format!("ringwall-{name}"), "target": name });
        Ok(without_empty(json!({
            "profiles": service.is_tool.then_some([TOOLS]),
            "image": container.image,
            "pull_policy": (!is_portable).then_some("never"),
            "entrypoint": container.entrypoint,
            "command": container.command,
            "depends_on": dependencies(service),
            "user": service.user.map_or(json!(container.user), interpolated),
            "working_dir": container.working_dir,
            "environment": environment(container, service),
            "secrets": service.secret_files.keys().map(secret).collect::<Vec<_>>(),
            "network_mode": mode,
            "networks": network.map(|name| [name]),
            "ports": service.ports.iter().map(port).collect::<Vec<_>>(),
            "hostname": container.names.hostname,
            "extra_hosts": container.names.extra_hosts(),
            "dns": container.names.servers,
            "dns_search": container.names.search,
            "cap_drop": ["ALL"],
            "cap_add": container.capabilities,
            "sysctls": container.sysctls,
            "security_opt": options,
            "read_only": !container.writable_root,
            "init": false,
            "ipc": "private",
            "mem_limit": limits.map(|limits| limits.memory),
            "memswap_limit": limits.map(|limits| limits.memory),
            // An engine refuses `cpus` above its own, and takes any quota.
            "cpus": cpus.filter(|_| !is_portable),
            "cpu_quota": cpus.filter(|_| is_portable).map(|cpus| (cpus * CPU_PERIOD).round() as u64),
            "pids_limit": limits.map(|limits| limits.pids),
            "shm_size": container.shared_memory,
            "volumes": each(volumes)?,
            "tmpfs": each(tmpfs)?,
            "stop_signal": "SIGTERM",
            "restart": if container.restart { "on-failure" } else { "no" },
            "healthcheck": health_check(container),
            "logging": { "driver": "json-file", "options": log_options },
            "labels": container.labels,
        })))
    }

    fn mount(&self, mount: &Mount) -> Result<Value> {
        let target = mount.target();
        let (kind, source, access) = match mount {
            Mount::Bind { source, access, .. } => ("bind", utf8(source)?, *access),
            Mount::Volume { name, access, .. } => ("volume", name.as_str(), *access),
            Mount::Tmpfs { options, .. } => return Ok(json!(format!("{target}:{options}"))),
        };
        let is_local = matches!(self.machine, Machine::This { .. });
        // In the short form a source need not be there until its container starts. By then the first
        // step has made it.
        if let Machine::This { checkout } = self.machine
            && Path::new(source).starts_with(checkout)
            && !format!("{source}{target}").contains(':')
        {
            let mode = if access == Access::Read { "ro" } else { "rw" };
            return Ok(json!(format!("{source}:{target}:{mode}")));
        }
        // A new volume is filled from the image of a container that writes it.
        let takes_nothing = mount.part().is_some() || access == Access::Read;
        Ok(without_empty(json!({
            "type": kind,
            "source": source,
            "target": target,
            "read_only": access == Access::Read,
            // This propagation is the default, but naming it keeps Compose from using the old
            // call that makes a missing source as root. Compose 1 rejects `create_host_path`.
            // Docker refuses it for the copies in its own volumes.
            "bind": match kind {
                "bind" if !is_local => json!({ "create_host_path": false }),
                "bind" if !self.platform.copies_shares => json!({ "propagation": "rprivate" }),
                _ => Value::Null,
            },
            "volume": (kind == "volume" && takes_nothing).then(|| without_empty(json!({ "subpath": mount.part(), "nocopy": true }))),
        })))
    }
}

fn dependencies(service: &Service) -> Map<String, Value> {
    let started = service.needs.iter().map(|name| (name, "service_started"));
    let ended = service.after.iter().map(|name| (name, "service_completed_successfully"));
    started
        .chain(ended)
        .map(|(name, condition)| (name.clone(), json!({ "condition": condition })))
        .collect()
}

fn environment(container: &Container, service: &Service) -> Map<String, Value> {
    let proxies = PROXY_VARIABLES.iter().flat_map(|&name| [name.to_owned(), name.to_uppercase()]);
    let fixed = proxies.map(|name| (name, String::new())).chain(container.env.clone());
    let passed = service.passed.iter().map(|(name, text)| (name.clone(), interpolated(text)));
    fixed.map(|(name, value)| (name, value.into())).chain(passed).collect()
}

fn health_check(container: &Container) -> Value {
    let test = container.health_test();
    let is_appliance = container.starts_with(PROXY);
    match container.health_check {
        // That image has no check to switch off, and `up --wait` of Compose 2 fails on one that is.
        None if is_appliance => Value::Null,
        // Compose 1 refuses an interval on a check that is switched off.
        None => json!({ "test": test }),
        Some(_) => {
            json!({ "test": test, "interval": HEALTH_INTERVAL, "start_period": START_PERIOD })
        }
    }
}

fn without_empty(mut value: Value) -> Value {
    if let Value::Object(map) = &mut value {
        map.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    value
}
