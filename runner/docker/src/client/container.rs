//! This module describes a container. Both engine calls and Compose files are made from the
//! description.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bollard::models as api;
use ringwall_sandbox::engine::{Access, Labels, Limits, Share, Stdio, utf8};

use super::strings;
use crate::platform::seccomp_profile;

/// Every container drops all capabilities but those named here. It is made only after
/// [`Platform::fit`](crate::Platform::fit).
#[derive(Clone, Debug, Default)]
pub struct Container {
    pub image: String,
    /// This replaces the image's ENTRYPOINT and CMD. `None` keeps both.
    pub entrypoint: Option<Vec<String>>,
    /// This replaces the image's CMD, unless it is empty.
    pub command: Vec<String>,
    /// The container runs as this user. `None` keeps the image's USER.
    pub user: Option<String>,
    pub env: BTreeMap<String, String>,
    pub working_dir: Option<String>,
    pub labels: Labels,
    pub mounts: Vec<Mount>,
    pub network: Network,
    pub names: NameResolution,
    pub capabilities: Vec<&'static str>,
    pub security_options: Vec<&'static str>,
    /// The container gets [`seccomp_profile`] in place of the engine's.
    pub has_own_seccomp_profile: bool,
    /// These are settings of the container's own network namespace.
    pub sysctls: BTreeMap<String, String>,
    pub writable_root: bool,
    pub limits: Option<Limits>,
    /// This is the size of /dev/shm in bytes. `None` means the engine's default.
    pub shared_memory: Option<u64>,
    pub stdio: Stdio,
    /// This replaces the image's HEALTHCHECK, which otherwise is switched off.
    pub health_check: Option<Vec<String>>,
    /// If this is true, the engine starts the container again when it fails.
    pub restart: bool,
    /// The engine removes the container when it ends.
    pub removes_itself: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mount {
    /// This mounts a file or folder of this machine. It must exist, since the engine will not make
    /// it.
    Bind { source: PathBuf, target: String, access: Access },
    Volume {
        name: String,
        /// Only this file or folder of the volume is mounted.
        part: Option<String>,
        target: String,
        access: Access,
    },
    /// This mounts a file system in memory. `options` are those of mount(8).
    Tmpfs {
        target: String,
        options: String,
        /// It belongs to the container's user, and not to root.
        is_owned: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Network {
    /// The container gets a namespace with loopback alone.
    #[default]
    None,
    /// This is [`Network::None`] without a hosts file or a resolver. The engine then skips its own
    /// set-up of the namespace, which is a large part of a start.
    Disabled,
    /// The container shares the namespace of the container with this name.
    Inside(String),
    /// The container joins the engine's network with this name.
    Named(String),
}

/// This says how names resolve in a container. The engine chooses whatever is left empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameResolution {
    pub hostname: Option<String>,
    /// These names resolve to the container's own loopback.
    pub loopback: Vec<String>,
    pub servers: Vec<IpAddr>,
    /// This is the DNS search list. A single `.` means no search list at all.
    pub search: Vec<String>,
    /// The hosts file gets the engine's address for the runner's machine. Podman always adds it.
    pub names_host: bool,
}

impl Container {
    /// Each health check starts a process in the container, so it runs no more often than people
    /// look.
    const HEALTH_INTERVAL: Duration = Duration::from_secs(30);
    /// The container's log is bounded, since an agent can make the proxy print and must not fill
    /// the disk that way.
    pub const LOG_OPTIONS: [(&str, &str); 2] = [("max-size", "10m"), ("max-file", "2")];

    /// Says whether the container's first process is `program`.
    pub fn starts_with(&self, program: &str) -> bool {
        self.entrypoint.iter().flatten().next().is_some_and(|first| first == program)
    }

    /// Returns the health check in the form that both the engine and Compose take.
    pub fn health_test(&self) -> Vec<String> {
        match &self.health_check {
            Some(command) => ["CMD".to_owned()].into_iter().chain(command.clone()).collect(),
            None => vec!["NONE".to_owned()],
        }
    }

    pub(super) fn to_api(&self) -> Result<api::ContainerCreateBody> {
        let attached = Some(self.stdio != Stdio::Logged);
        Ok(api::ContainerCreateBody {
            image: Some(self.image.clone()),
            entrypoint: self.entrypoint.clone(),
            cmd: Some(self.command.clone()).filter(|command| !command.is_empty()),
            user: self.user.clone(),
            hostname: self.names.hostname.clone(),
            env: Some(assignments(&self.env)),
            working_dir: self.working_dir.clone(),
            labels: Some(self.labels.clone().into_iter().collect()),
            network_disabled: Some(self.network == Network::Disabled),
            tty: Some(self.stdio == Stdio::Terminal),
            open_stdin: attached,
            stdin_once: attached,
            attach_stdin: attached,
            attach_stdout: attached,
            attach_stderr: attached,
            // An image could name a signal that its first process ignores.
            stop_signal: self.entrypoint.is_some().then(|| "SIGTERM".to_owned()),
            healthcheck: Some(api::HealthConfig {
                test: Some(self.health_test()),
                interval: Some(Self::HEALTH_INTERVAL.as_nanos().try_into()?),
                ..Default::default()
            }),
            host_config: Some(self.host_config()?),
            ..Default::default()
        })
    }

    fn host_config(&self) -> Result<api::HostConfig> {
        let mut mounts = Vec::new();
        let mut tmpfs = HashMap::new();
        for mount in &self.mounts {
            let (typ, source, access) = match mount {
                Mount::Bind { source, access, .. } => (api::MountType::BIND, utf8(source)?, access),
                Mount::Volume { name, access, .. } => (api::MountType::VOLUME, &**name, access),
                Mount::Tmpfs { target, options, .. } => {
                    tmpfs.insert(target.clone(), options.clone());
                    continue;
                }
            };
            mounts.push(api::Mount {
                typ: Some(typ),
                source: Some(source.to_owned()),
                target: Some(mount.target().to_owned()),
                read_only: Some(*access == Access::Read),
                volume_options: mount.part().map(|part| api::MountVolumeOptions {
                    subpath: Some(part.to_owned()),
                    no_copy: Some(true),
                    ..Default::default()
                }),
                ..Default::default()
            });
        }
        let mut security_options = strings(&self.security_options);
        security_options.extend(
            self.has_own_seccomp_profile.then(|| format!("seccomp={}", seccomp_profile(true))),
        );
        let memory = self.limits.map(|limits| limits.memory.try_into()).transpose()?;
        Ok(api::HostConfig {
            mounts: Some(mounts),
            tmpfs: Some(tmpfs),
            network_mode: Some(match &self.network {
                Network::None | Network::Disabled => "none".to_owned(),
                Network::Inside(container) => format!("container:{container}"),
                Network::Named(network) => network.clone(),
            }),
            extra_hosts: Some(self.names.extra_hosts()),
            dns: Some(self.names.servers.iter().map(ToString::to_string).collect()),
            dns_search: Some(self.names.search.clone()),
            cap_drop: Some(vec!["ALL".to_owned()]),
            cap_add: Some(self.capabilities.iter().map(ToString::to_string).collect()),
            sysctls: Some(self.sysctls.clone().into_iter().collect()),
            security_opt: Some(security_options),
            readonly_rootfs: Some(!self.writable_root),
            // The engine can be set to put its own init first, which would run unconfined.
            init: Some(false),
            ipc_mode: Some("private".to_owned()),
            memory,
            memory_swap: memory,
            nano_cpus: self.limits.map(|limits| (limits.cpus * 1e9).round() as i64),
            pids_limit: self.limits.map(|limits| limits.pids.try_into()).transpose()?,
            shm_size: self.shared_memory.map(TryInto::try_into).transpose()?,
            restart_policy: self.restart.then_some(api::RestartPolicy {
                name: Some(api::RestartPolicyNameEnum::ON_FAILURE),
                maximum_retry_count: None,
            }),
            auto_remove: Some(self.removes_itself),
            log_config: Some(self.log_config()),
            ..Default::default()
        })
    }

    fn log_config(&self) -> api::HostConfigLogConfig {
        let options = Self::LOG_OPTIONS.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let (driver, config) = match self.stdio {
            Stdio::Logged => ("json-file", Some(options.into())),
            Stdio::Pipes | Stdio::Terminal => ("none", None),
        };
        api::HostConfigLogConfig { typ: Some(driver.to_owned()), config }
    }
}

impl NameResolution {
    pub fn extra_hosts(&self) -> Vec<String> {
        let host = self.names_host.then(|| "host.docker.internal:host-gateway".to_owned());
        self.loopback.iter().map(|name| format!("{name}:127.0.0.1")).chain(host).collect()
    }
}

impl Mount {
    pub fn bind(source: impl Into<PathBuf>, target: impl Into<String>, access: Access) -> Mount {
        Mount::Bind { source: source.into(), target: target.into(), access }
    }

    pub fn tmpfs(target: &str, options: impl Into<String>) -> Mount {
        Mount::Tmpfs { target: target.to_owned(), options: options.into(), is_owned: false }
    }

    /// Returns the part of a volume that is mounted, unless the whole is.
    pub fn part(&self) -> Option<&str> {
        match self {
            Mount::Volume { part, .. } => part.as_deref(),
            _ => None,
        }
    }

    /// Returns the path at which the mount appears in the container.
    pub fn target(&self) -> &str {
        let (Mount::Bind { target, .. }
        | Mount::Volume { target, .. }
        | Mount::Tmpfs { target, .. }) = self;
        target
    }
}

impl From<&Share> for Mount {
    fn from(share: &Share) -> Mount {
        Mount::bind(&share.source, &share.target, share.access)
    }
}

pub(super) fn assignments(env: &BTreeMap<String, String>) -> Vec<String> {
    env.iter().map(|(name, value)| format!("{name}={value}")).collect()
}
