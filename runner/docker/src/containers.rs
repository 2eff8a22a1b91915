//! The three containers of a sandbox. The runner and the Compose file both take them from here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use ringwall_sandbox::engine::{Access, Description, Labels, Limits};
use ringwall_sandbox::etc::{CELL_RESOLVER, HOSTNAME, loopback_names};
use ringwall_sandbox::paths::{INIT, PROXY, SECRETS};

use crate::client::{Client, Container, ContainerId, Mount, NameResolution, Network, strings};
use crate::support_files::SupportFiles;
use crate::transfer::Transfers;
use crate::{Appliance, Platform, Product, labels, network};

pub(crate) const CONTROL_SOCKET: &str = "/run/control/control.sock";
/// The proxy has the folders of its policy and of its state here.
pub const POLICY: &str = "/policy";
pub const STATE: &str = "/state";
const WALL_FOLDER: &str = "/run/wall";
const WALL_SOCKET: &str = "/run/wall/wall.sock";

/// This is above what the proxy needs at its own limit on connections, so only a fault meets it.
const APPLIANCE_MEMORY: u64 = 1 << 30;
/// This allows a thread for each CPU of a large machine, with room to spare.
const APPLIANCE_PIDS: u64 = 1024;
/// Chromium crashes on large pages with the engine's default of 64 MiB.
const SHARED_MEMORY: u64 = 1 << 30;

pub struct Containers {
    /// The names of the containers and volumes start with this.
    pub name: String,
    pub wall: Container,
    pub proxy: Container,
    pub agent: Container,
    pub volumes: Vec<Volume>,
    /// These are present if Ringwall's own files are copied to the engine.
    pub(crate) transfers: Option<Arc<Transfers>>,
    proxy_folder: PathBuf,
}

/// A volume that lives as long as the sandbox.
#[derive(Clone)]
pub struct Volume {
    pub name: String,
    pub labels: Labels,
    /// These are options of the engine's local driver.
    pub options: Labels,
}

impl Containers {
    pub(crate) fn of(
        sandbox: &Description,
        appliance: &Appliance,
        support_files: &SupportFiles,
    ) -> Self {
        let name = format!("ringwall-{}-{}", sandbox.project.key(), sandbox.folder.id());
        let socket = Volume {
            name: format!("{name}-socket"),
            labels: labels::of_part(&sandbox.labels, "socket"),
            options: appliance.platform.options_of_roots_volume(),
        };
        let mut containers = Containers {
            wall: wall(sandbox, appliance, &socket),
            proxy: proxy(sandbox, appliance, &socket),
            agent: agent(sandbox, appliance, support_files, format!("{name}-wall")),
            volumes: vec![socket],
            transfers: None,
            proxy_folder: sandbox.folder.proxy_folder(),
            name,
        };
        if !sandbox.policy.policy().secrets.is_empty() {
            containers.add_secrets(sandbox, appliance);
        }
        containers
    }

    /// The engine's name for one part, such as `wall`.
    pub fn name_of(&self, part: &str) -> String {
        format!("{}-{part}", self.name)
    }

    /// Makes sure that the engine has all that `container` mounts, and gives it with the paths that those
    /// files have there.
    pub(crate) async fn placed(&self, container: &Container) -> Result<Container> {
        match &self.transfers {
            Some(transfers) => transfers.place(container, Some(&self.proxy_folder)).await,
            None => Ok(container.clone()),
        }
    }

    /// Does that for containers that start later, with no runner. They may be of another sandbox too.
    pub async fn place_for_later(&self, all: impl Iterator<Item = &mut Container>) -> Result<()> {
        let Some(transfers) = &self.transfers else { return Ok(()) };
        for container in all {
            let log = container.mounts.iter().find_map(|mount| match mount {
                Mount::Bind { source, target, access: Access::Write } if target == STATE => {
                    Some(&**source)
                }
                _ => None,
            });
            *container = transfers.place(container, log).await?;
        }
        transfers.close().await
    }

    /// Creates the container for one part, such as `wall`.
    pub(crate) async fn create(
        &self,
        client: &Client,
        part: &str,
        container: &Container,
    ) -> Result<ContainerId> {
        client.create(&self.name_of(part), &self.placed(container).await?).await
    }

    /// `secrets.rs` says why the wall has this volume too.
    fn add_secrets(&mut self, sandbox: &Description, appliance: &Appliance) {
        let (uid, gid) = appliance.platform.owner(sandbox.user);
        let owner = format!("mode=0700,uid={uid},gid={gid}");
        let options = [("type", "tmpfs"), ("device", "tmpfs"), ("o", &owner)];
        let volume = Volume {
            name: self.name_of("secrets"),
            labels: labels::of_part(&sandbox.labels, "secrets"),
            options: options.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        };
        self.wall.mounts.push(volume.at(SECRETS, Access::Write));
        self.proxy.mounts.push(volume.at(SECRETS, Access::Read));
        self.proxy.entrypoint.get_or_insert_default().extend(strings(&["--secrets", SECRETS]));
        self.volumes.push(volume);
    }
}

impl Volume {
    pub fn at(&self, target: &str, access: Access) -> Mount {
        Mount::Volume { name: self.name.clone(), part: None, target: target.to_owned(), access }
    }
}

fn wall(sandbox: &Description, appliance: &Appliance, socket: &Volume) -> Container {
    Container {
        entrypoint: Some(strings(&[PROXY, "wall", "--socket", WALL_SOCKET])),
        user: Some("0:0".to_owned()),
        capabilities: vec!["NET_ADMIN"],
        network: Network::Disabled,
        sysctls: ipv6_loopback(&appliance.platform),
        // The agent shares these names. This machine's search list would only add refused look-ups.
        names: NameResolution {
            hostname: Some(HOSTNAME.to_owned()),
            loopback: loopback_names(sandbox.policy.policy()),
            servers: vec![CELL_RESOLVER],
            search: strings(&["."]),
            names_host: false,
        },
        mounts: vec![socket.at(WALL_FOLDER, Access::Write)],
        ..of_appliance(sandbox, appliance, "wall")
    }
}

/// Gives the cell `::1`, which its /etc/hosts lists. Docker does so by itself only from version 26.
/// A kernel without IPv6 lacks the setting, and a container that asks for it there cannot start. This
/// machine's kernel says nothing of another's.
fn ipv6_loopback(platform: &Platform) -> BTreeMap<String, String> {
    let setting = ("net.ipv6.conf.lo.disable_ipv6".to_owned(), "0".to_owned());
    let has_ipv6 = !platform.is_elsewhere && Path::new("/proc/sys/net/ipv6").exists();
    has_ipv6.then_some(setting).into_iter().collect()
}

fn proxy(sandbox: &Description, appliance: &Appliance, socket: &Volume) -> Container {
    let Description { user, options, policy, .. } = sandbox;
    let mut entrypoint = strings(&[PROXY, "serve", "--socket", WALL_SOCKET]);
    entrypoint.extend(strings(&["--policy", "/policy/ringwall.toml", "--state", STATE]));
    entrypoint.extend(strings(&["--control", CONTROL_SOCKET, "--never", "gateway"]));
    for address in appliance.platform.addresses_of_host() {
        entrypoint.extend(strings(&["--never", &address.to_string()]));
    }
    entrypoint.extend(strings(&["--metrics", &options.metrics.to_string()]));
    entrypoint.extend(strings(&["--log-format", &options.log_format]));
    // The engine sends on to these the look-ups of siblings that it does not know.
    let resolvers = policy.policy().network.resolvers.iter().filter(|server| server.port() == 53);
    Container {
        entrypoint: Some(entrypoint),
        user: Some(user.to_string()),
        network: Network::Named(network::name(sandbox)),
        names: NameResolution {
            servers: resolvers.map(|server| server.ip()).collect(),
            // The proxy closes the address that it finds under this name.
            names_host: appliance.platform.is_virtual()
                && appliance.platform.product == Product::Docker,
            ..NameResolution::default()
        },
        mounts: vec![
            socket.at(WALL_FOLDER, Access::Read),
            Mount::bind(sandbox.folder.policy_folder(), POLICY, Access::Read),
            Mount::bind(sandbox.folder.proxy_folder(), STATE, Access::Write),
            Mount::Tmpfs {
                target: "/run/control".to_owned(),
                options: "size=1m,mode=0700".to_owned(),
                is_owned: true,
            },
        ],
        health_check: Some(strings(&[PROXY, "health", "--socket", CONTROL_SOCKET])),
        restart: true,
        ..of_appliance(sandbox, appliance, "proxy")
    }
}

fn of_appliance(sandbox: &Description, appliance: &Appliance, part: &str) -> Container {
    let limits = Limits { memory: APPLIANCE_MEMORY, cpus: appliance.cpus(), pids: APPLIANCE_PIDS };
    Container {
        image: appliance.image.clone(),
        labels: labels::of_part(&sandbox.labels, part),
        limits: Some(limits),
        ..Container::default()
    }
}

/// Nothing that the image declares decides what runs first, or as whom.
fn agent(
    sandbox: &Description,
    appliance: &Appliance,
    support_files: &SupportFiles,
    wall: String,
) -> Container {
    let settings = &sandbox.policy.policy().sandbox;
    let mut mounts = support_files.mounts();
    mounts.extend(["/tmp", "/var/tmp"].map(|target| Mount::tmpfs(target, "exec,mode=1777")));
    mounts.extend(sandbox.shares.iter().map(Mount::from));
    Container {
        image: sandbox.image.clone(),
        entrypoint: Some([strings(&[INIT]), sandbox.init_arguments.clone()].concat()),
        user: Some(sandbox.user.to_string()),
        env: sandbox.env.clone(),
        working_dir: Some(sandbox.working_dir.clone()),
        labels: labels::of_part(&sandbox.labels, "agent"),
        mounts,
        network: Network::Inside(wall),
        limits: Some(Limits {
            memory: settings.memory,
            cpus: settings.cpus.min(appliance.cpus()),
            pids: settings.pids,
        }),
        shared_memory: Some(SHARED_MEMORY),
        stdio: sandbox.stdio,
        ..Container::default()
    }
}
